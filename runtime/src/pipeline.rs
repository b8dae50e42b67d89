//! Moves chunks through the workers into batches, and batches through the writer, in order.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use futures_util::future::{Fuse, FusedFuture};
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use opentelemetry::KeyValue;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::batch::{Batch, Flush};
use crate::budget::Budget;
use crate::catalog::Catalog;
use crate::chunk::Chunk;
use crate::clickhouse::Client;
use crate::config::{Config, FlushConfig};
use crate::dead_letter::Rejected;
use crate::failure::patiently;
use crate::mill::{Limits, Piece, Recipe, Workers};
use crate::telemetry::{METRICS, Outcome, spans};
use crate::transform::Module;
use crate::writer::Writer;

pub struct Pipeline {
    writer: Writer,
    module: watch::Receiver<Option<Arc<Module>>>,
    flush: FlushConfig,
    budget: Budget,
}

impl Pipeline {
    /// Checks the tables, and waits for a server that cannot be reached.
    pub async fn open(
        config: &Config,
        client: Arc<Client>,
        catalog: Catalog,
        module: watch::Receiver<Option<Arc<Module>>>,
        budget: Budget,
    ) -> Result<(Self, mpsc::UnboundedReceiver<Rejected>)> {
        patiently("reach ClickHouse", || catalog.create_database(client.server())).await?;
        patiently("reach ClickHouse", || catalog.refresh(client.server())).await?;
        catalog.check_configured_columns()?;
        let flush = FlushConfig {
            max_bytes: config.flush.max_bytes.min(ByteSize(budget.share() as u64)),
            ..config.flush
        };
        let limits = Limits { rows: flush.max_rows, bytes: flush.max_bytes.as_u64() as usize / 4 };
        let workers = Workers::start(limits, budget.clone()).context("cannot start the workers")?;
        let (dead_letters, rejected) = mpsc::unbounded_channel();
        Ok((
            Self {
                writer: Writer { client, catalog, workers, dead_letters },
                module,
                flush,
                budget,
            },
            rejected,
        ))
    }

    /// Runs until the input has ended and all of it is stored, or until `give_up`.
    pub async fn run(self, mut input: mpsc::Receiver<Chunk>, give_up: CancellationToken) {
        let workers = &self.writer.workers;
        let mut batch = Batch::new(self.flush);
        // A chunk goes from `unmilled` through `milling` and `milled` into the batch.
        let mut unmilled: Option<Chunk> = None;
        let mut milling = FuturesOrdered::new();
        let mut milled = VecDeque::<Piece>::new();
        let mut messages_milling = 0;
        let mut writing = std::pin::pin!(Fuse::terminated());
        let mut input_ended = false;
        loop {
            while let Some(piece) = milled.pop_front() {
                if let Some(too_much) = batch.add(piece) {
                    milled.push_front(too_much);
                    break;
                }
            }
            let is_drained = input_ended && unmilled.is_none() && milling.is_empty();
            if writing.is_terminated() {
                let pressed =
                    (self.budget.is_full() && milling.is_empty()).then_some(Flush::Window);
                if let Some(cause) = batch
                    .due()
                    .or(pressed)
                    .or(is_drained.then_some(Flush::Drain))
                    .filter(|_| !batch.is_empty())
                {
                    METRICS.flushes.add(1, &[KeyValue::new("cause", cause.name())]);
                    let pieces = batch.take();
                    let span =
                        spans::flush(cause.name(), pieces.iter().map(|piece| &piece.chunk.span));
                    writing.set(self.writer.store(pieces).instrument(span).fuse());
                    continue;
                }
                if is_drained {
                    return;
                }
            }
            let has_room = milled.is_empty() && milling.len() < 2 * workers.count;
            if let Some(chunk) = unmilled.take_if(|_| has_room) {
                // Cut where the batch will be full if each message gives one row.
                let mut front;
                (front, unmilled) = chunk.split(
                    self.flush.max_rows - (batch.rows() + messages_milling) % self.flush.max_rows,
                );
                front.span = spans::chunk(&front.origin.name, &front.messages);
                METRICS.received(front.messages.len());
                messages_milling += front.messages.len();
                milling.push_back(workers.mill(front, self.recipe()));
                continue;
            }
            let deadline = batch.deadline().filter(|_| writing.is_terminated());
            tokio::select! {
                () = &mut writing, if !writing.is_terminated() => {}
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
                chunk = input.recv(), if unmilled.is_none() && !input_ended => {
                    input_ended = chunk.is_none();
                    unmilled = chunk;
                }
                Some((pieces, rest)) = milling.next(), if milled.is_empty() => {
                    messages_milling -= pieces.iter().map(|piece| piece.chunk.messages.len()).sum::<usize>();
                    milled.extend(pieces);
                    if let Some(rest) = rest {
                        milling.push_front(workers.mill(rest, self.recipe()));
                    }
                }
                () = give_up.cancelled() => break,
            }
        }
        let mut rests = Vec::new();
        while let Some(Some((pieces, rest))) = milling.next().now_or_never() {
            milled.extend(pieces);
            rests.extend(rest);
        }
        // The batch that is being written keeps its leases, as its insert may still be running.
        for piece in batch.take().into_iter().chain(milled) {
            METRICS.ended(Outcome::Returned, piece.chunk.messages.len());
            piece.chunk.receipt.hand_back();
        }
        let queued = std::iter::from_fn(|| input.try_recv().ok());
        rests.into_iter().chain(unmilled).chain(queued).for_each(|chunk| chunk.receipt.hand_back());
    }

    fn recipe(&self) -> Recipe {
        let destinations = self.writer.catalog.current().destinations.clone();
        Recipe { destinations, module: self.module.borrow().clone(), held: Arc::default() }
    }
}
