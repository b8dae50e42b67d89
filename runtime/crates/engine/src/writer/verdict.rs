//! Acks what is stored or dropped, passes on what is dead, and reports both.

use jiff::Timestamp;
use opentelemetry::KeyValue;
use rowmill_rows::rejection::{Rejection, Stage};
use tokio::sync::mpsc::UnboundedSender;

use super::batch::Batch;
use crate::dead_letter::RejectedChunk;
use crate::failure::Failure;
use crate::mill::MilledChunk;
use crate::telemetry::{Metrics, Outcome};

pub struct Verdicts<'a> {
    pub dead_letters: &'a UnboundedSender<RejectedChunk>,
    pub metrics: &'a Metrics,
}

impl Verdicts<'_> {
    /// The batch's rows are in.
    pub fn accept(&self, batch: Batch) {
        for mut milled in batch.chunks {
            self.dead_letter(&mut milled);
            self.report(&milled);
            milled.chunk.receipt.ack();
        }
    }

    /// The server rejects the rows of the batch's only message.
    pub fn reject(&self, batch: Batch, failure: &Failure) {
        for mut milled in batch.chunks {
            milled.output.rejected = vec![(0, *Rejection::new(Stage::Insert, failure))];
            self.dead_letter(&mut milled);
        }
    }

    fn dead_letter(&self, milled: &mut MilledChunk) {
        if milled.output.rejected.is_empty() {
            return;
        }
        let (positions, rejections): (Vec<_>, _) = milled.output.rejected.drain(..).unzip();
        let mut chunk = milled.chunk.take(&positions);
        // They may wait a long time.
        chunk.messages.iter_mut().for_each(|message| *message = message.detached());
        _ = self.dead_letters.send(RejectedChunk {
            chunk,
            rejections,
            module: milled.recipe.module_hash(),
        });
    }

    fn report(&self, MilledChunk { chunk, output, recipe, .. }: &MilledChunk) {
        let metrics = self.metrics;
        metrics.ended(Outcome::Dropped, output.dropped);
        metrics.ended(Outcome::Stored, chunk.messages.len() - output.dropped);
        let held = output.blocks.iter().map(|block| block.skipped).sum();
        chunk.receipt.count_rows(output.rows(), held);
        metrics.duplicates.add(held as u64, &[]);
        metrics.unknown_fields.add(output.notes.unknown_fields, &[]);
        let labels = |key, label: &String| {
            [KeyValue::new(key, label.clone()), KeyValue::new("module", recipe.module_hash())]
        };
        for (name, amount) in &output.notes.counters {
            metrics.transform_counts.add(*amount, &labels("name", name));
        }
        for (reason, amount) in &output.notes.drop_reasons {
            metrics.transform_drops.add(*amount, &labels("reason", reason));
        }
        if let Some(oldest) = chunk.messages.iter().map(|message| message.publish_time_nanos).min()
        {
            let nanos = Timestamp::now().as_nanosecond() - i128::from(oldest);
            metrics.delay.record(nanos.max(0) as f64 / 1e9, &[]);
        }
    }
}
