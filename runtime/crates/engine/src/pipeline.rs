//! Moves chunks through the workers into batches, and batches through the writer, in order.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use futures_util::future::{Fuse, FusedFuture};
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use opentelemetry::KeyValue;
use rowmill_sandbox::CurrentModule;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::batcher::{Batcher, Flush, FlushConfig};
use crate::budget::Budget;
use crate::chunk::Chunk;
use crate::dead_letter::RejectedChunk;
use crate::mill::{Limits, MilledChunk, Recipe, Workers};
use crate::store::Store;
use crate::telemetry::{Outcome, Telemetry, spans};
use crate::writer::Writer;

pub struct Pipeline<S> {
    writer: Writer<S>,
    module: CurrentModule,
    flush: FlushConfig,
    budget: Budget,
}

impl<S: Store> Pipeline<S> {
    /// Starts the workers. Also gives the queue of messages that must become dead letters.
    pub fn new(
        store: S,
        module: CurrentModule,
        flush: FlushConfig,
        budget: Budget,
        telemetry: Telemetry,
    ) -> Result<(Self, mpsc::UnboundedReceiver<RejectedChunk>)> {
        let max_bytes = flush.max_bytes.min(ByteSize(budget.share() as u64));
        let flush = FlushConfig { max_bytes, ..flush };
        let limits = Limits { rows: flush.max_rows, bytes: max_bytes.as_u64() as usize / 4 };
        let workers = Workers::start(limits, budget.clone(), &telemetry)
            .context("cannot start the workers")?;
        let (dead_letters, rejected) = mpsc::unbounded_channel();
        let writer = Writer { store, workers, dead_letters, telemetry };
        Ok((Self { writer, module, flush, budget }, rejected))
    }

    /// Runs until the input has ended and all of it is stored, or until `give_up`.
    pub async fn run(self, mut input: mpsc::Receiver<Chunk>, give_up: CancellationToken) {
        let Writer { workers, telemetry, .. } = &self.writer;
        let metrics = &telemetry.metrics;
        let mut batcher = Batcher::new(self.flush);
        // A chunk goes from `unmilled` through `milling` and `ready` into the batch.
        let mut unmilled: Option<Chunk> = None;
        let mut milling = FuturesOrdered::new();
        let mut ready = VecDeque::<MilledChunk>::new();
        let mut messages_milling = 0;
        let mut writing = std::pin::pin!(Fuse::terminated());
        let mut input_ended = false;
        loop {
            while let Some(milled) = ready.pop_front() {
                if let Some(too_much) = batcher.add(milled) {
                    ready.push_front(too_much);
                    break;
                }
            }
            let is_drained = input_ended && unmilled.is_none() && milling.is_empty();
            if writing.is_terminated() {
                let pressed =
                    (self.budget.is_full() && milling.is_empty()).then_some(Flush::Window);
                if let Some(cause) = batcher
                    .due()
                    .or(pressed)
                    .or(is_drained.then_some(Flush::Drain))
                    .filter(|_| !batcher.is_empty())
                {
                    metrics.flushes.add(1, &[KeyValue::new("cause", cause.name())]);
                    let chunks = batcher.take();
                    let span =
                        spans::flush(cause.name(), chunks.iter().map(|milled| &milled.chunk.span));
                    writing.set(self.writer.store(chunks).instrument(span).fuse());
                    continue;
                }
                if is_drained {
                    return;
                }
            }
            let has_room = ready.is_empty() && milling.len() < 2 * workers.count;
            if let Some(chunk) = unmilled.take_if(|_| has_room) {
                // Cut where the batch will be full if each message gives one row.
                let mut front;
                (front, unmilled) = chunk.split(
                    self.flush.max_rows - (batcher.rows() + messages_milling) % self.flush.max_rows,
                );
                front.span =
                    spans::chunk(&front.origin.name, &front.messages, telemetry.exports_spans);
                metrics.received(front.messages.len());
                messages_milling += front.messages.len();
                milling.push_back(workers.mill(front, self.recipe()));
                continue;
            }
            let deadline = batcher.deadline().filter(|_| writing.is_terminated());
            tokio::select! {
                () = &mut writing, if !writing.is_terminated() => {}
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
                chunk = input.recv(), if unmilled.is_none() && !input_ended => {
                    input_ended = chunk.is_none();
                    unmilled = chunk;
                }
                Some((chunks, rest)) = milling.next(), if ready.is_empty() => {
                    messages_milling -= chunks.iter().map(|milled| milled.chunk.messages.len()).sum::<usize>();
                    ready.extend(chunks);
                    if let Some(rest) = rest {
                        milling.push_front(workers.mill(rest, self.recipe()));
                    }
                }
                () = give_up.cancelled() => break,
            }
        }
        let mut rests = Vec::new();
        while let Some(Some((chunks, rest))) = milling.next().now_or_never() {
            ready.extend(chunks);
            rests.extend(rest);
        }
        // The batch that is being written keeps its leases, as its insert may still be running.
        for milled in batcher.take().into_iter().chain(ready) {
            metrics.ended(Outcome::Returned, milled.chunk.messages.len());
            milled.chunk.receipt.hand_back();
        }
        let queued = std::iter::from_fn(|| input.try_recv().ok());
        rests.into_iter().chain(unmilled).chain(queued).for_each(|chunk| chunk.receipt.hand_back());
    }

    fn recipe(&self) -> Recipe {
        let destinations = self.writer.store.destinations();
        Recipe::new(destinations, self.module.get())
    }
}
