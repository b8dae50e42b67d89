//! Acks what is dropped, passes on what is rejected, and reports what became of each message.

use std::sync::Arc;

use opentelemetry::KeyValue;
use rowmill_rows::rejection::Rejection;
use tokio::sync::mpsc::UnboundedSender;

use crate::chunk::{Chunk, extract};
use crate::dead_letter::RejectedChunk;
use crate::mill::{Block, MilledChunk, Recipe};
use crate::telemetry::{Failures, Metrics, Outcome};

pub struct Verdicts {
    pub dead_letters: UnboundedSender<RejectedChunk>,
    pub metrics: Arc<Metrics>,
    pub failures: Arc<Failures>,
}

impl Verdicts {
    /// Reports what the transform counted, and acks the messages that it dropped.
    pub fn milled(&self, milled: &mut MilledChunk) {
        let (metrics, notes) = (&self.metrics, &mut milled.output.notes);
        metrics.unknown_fields.add(std::mem::take(&mut notes.unknown_fields), &[]);
        let labels = |key, label: String| {
            [KeyValue::new(key, label), KeyValue::new("module", milled.recipe.module_hash())]
        };
        for (name, amount) in std::mem::take(&mut notes.counters) {
            metrics.transform_counts.add(amount, &labels("name", name));
        }
        for (reason, amount) in std::mem::take(&mut notes.drop_reasons) {
            metrics.transform_drops.add(amount, &labels("reason", reason));
        }
        if let Some(dropped) = milled.take_dropped() {
            metrics.ended(Outcome::Dropped, dropped.messages.len());
            dropped.receipt.ack();
        }
    }

    /// For a chunk whose messages are all rejected.
    pub fn reject_all(&self, milled: Option<MilledChunk>) {
        if let Some(MilledChunk { chunk, output, recipe, .. }) = milled {
            self.reject(chunk, output.rejected.into_iter().map(|(_, it)| it).collect(), &recipe);
        }
    }

    /// A message that another table has rejected already gives no second dead letter.
    pub fn reject(&self, mut chunk: Chunk, mut rejections: Vec<Rejection>, recipe: &Recipe) {
        let again: Vec<_> = (0..rejections.len()).filter(|at| !chunk.receipt.reject(*at)).collect();
        if !again.is_empty() {
            extract(&mut rejections, &again);
            chunk.take(&again).receipt.ack();
        }
        if !rejections.is_empty() {
            rejections.iter().for_each(|rejection| self.failures.note(rejection));
            // They may wait a long time.
            chunk.detach();
            let module = recipe.module_hash();
            _ = self.dead_letters.send(RejectedChunk { chunk, rejections, module });
        }
    }

    /// The block's table has all the rows of these messages.
    pub fn stored(&self, block: Option<&Block>, chunk: &Chunk) {
        let (rows, held) = block.map_or((0, 0), |block| (block.rows, block.skipped));
        chunk.receipt.count_rows(rows, held);
        self.metrics.duplicates.add(held as u64, &[]);
        self.metrics.note_delay(&chunk.messages);
    }
}
