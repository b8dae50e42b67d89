//! One table's share of a chunk: the messages that have rows for it, and those rows.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use rowmill_rows::message::Message;
use tokio::time::Instant;
use twox_hash::XxHash3_64;

use super::ledger::Ledger;
use crate::budget::Reservation;
use crate::chunk::{Chunk, Order, extract};
use crate::flood::HeldInLane;
use crate::mill::{Block, Destinations, MilledChunk, Recipe};
use crate::retry::Retry;
use crate::telemetry::Metrics;

pub struct Share {
    pub chunk: Chunk,
    /// What a claim lists for each message.
    pub hashes: Vec<u64>,
    pub recipe: Recipe,
    rows: Rows,
    pub suspicion: Option<Suspicion>,
    /// How often it was set aside for another replica's claim.
    pub contests: u32,
    /// Whether an insert of it may have reached the table and not the table's views.
    pub may_lack_in_views: bool,
    is_detached: bool,
}

enum Rows {
    /// No block means that the messages no longer give rows for the table.
    Milled { block: Option<Block>, _memory: Reservation },
    /// They no longer follow from the messages, which are about this many rows' worth.
    Stale(usize),
}

/// The messages were in an insert or a rehearsal that failed for its rows.
#[derive(Clone)]
pub struct Suspicion {
    /// Rows that are stored after this show that the table takes others.
    pub since: Instant,
    /// Whether it has failed with no other message, and so goes with none.
    pub is_alone: bool,
    pub flood: Option<Rc<HeldInLane>>,
    /// Reports the trouble for as long as any of the messages is held.
    pub retry: Rc<RefCell<Retry>>,
}

/// XXH3 of the message's id, seeded with XXH3 of the table's name. Every release must agree on it.
fn claim_hashes(table: &str, messages: &[Message]) -> Vec<u64> {
    let seed = XxHash3_64::oneshot(table.as_bytes());
    messages.iter().map(|message| XxHash3_64::oneshot_with_seed(seed, &message.id)).collect()
}

impl Share {
    /// One for each of its blocks. Every message must have rows.
    pub fn of(milled: MilledChunk, metrics: &Arc<Metrics>) -> Vec<(Arc<str>, Self)> {
        let MilledChunk { chunk, output, recipe, mut rows_memory } = milled;
        let lists: Vec<_> = output.blocks.iter().map(|block| block.messages.clone()).collect();
        let count = chunk.messages.len();
        let chunks = chunk.divide(&lists.clone(), |receipt| {
            Ledger::divide(receipt, count, lists, metrics.clone())
        });
        let share = |(chunk, block): (Chunk, Block)| {
            let (table, memory) = (block.table.clone(), rows_memory.split_off(block.frames.len()));
            let share = Self {
                hashes: claim_hashes(&table, &chunk.messages),
                chunk,
                recipe: recipe.clone(),
                rows: Rows::Milled { block: Some(block), _memory: memory },
                suspicion: None,
                contests: 0,
                may_lack_in_views: false,
                is_detached: false,
            };
            (table, share)
        };
        chunks.into_iter().zip(output.blocks).map(share).collect()
    }

    pub fn len(&self) -> usize {
        self.chunk.messages.len()
    }

    pub fn block(&self) -> Option<&Block> {
        match &self.rows {
            Rows::Milled { block, .. } => block.as_ref(),
            Rows::Stale(_) => None,
        }
    }

    pub fn is_milled_for(&self, table: &str, tables: &Destinations) -> bool {
        let plan = |tables: &Destinations| tables.get(table).map(|it| Arc::as_ptr(&it.plan));
        matches!(self.rows, Rows::Milled { .. }) && plan(&self.recipe.destinations) == plan(tables)
    }

    pub fn row_count(&self) -> usize {
        match self.rows {
            Rows::Stale(rows) => rows,
            Rows::Milled { .. } => self.block().map_or(0, |block| block.rows),
        }
    }

    /// The rows before compression, and the messages that are kept for them.
    pub fn bytes(&self) -> usize {
        self.chunk.bytes() + self.block().map_or(0, |block| block.bytes)
    }

    pub fn is_alone(&self) -> bool {
        self.suspicion.as_ref().is_some_and(|suspicion| suspicion.is_alone)
    }

    /// Messages with one key are stored in order. A file has one key, where its table cares.
    pub fn key(&self, position: usize, order_matters: bool) -> Option<u64> {
        match self.chunk.origin.order {
            Order::Any => None,
            Order::Whole => order_matters.then_some(0),
            Order::ByKey => Some(&self.chunk.messages[position].ordering_key)
                .filter(|key| !key.is_empty())
                .map(|key| XxHash3_64::oneshot(key)),
        }
    }

    pub fn make_stale(&mut self) {
        self.rows = Rows::Stale(self.row_count());
    }

    /// Moves the messages at these ascending positions to a share of their own. Unless that is all
    /// of them, both must be milled again.
    pub fn take(&mut self, positions: &[usize]) -> Self {
        let rows = if positions.len() == self.len() {
            std::mem::replace(&mut self.rows, Rows::Stale(0))
        } else {
            let taken = self.row_count() * positions.len() / self.len();
            self.rows = Rows::Stale(self.row_count() - taken);
            Rows::Stale(taken)
        };
        Self {
            chunk: self.chunk.take(positions),
            hashes: extract(&mut self.hashes, positions),
            recipe: self.recipe.clone(),
            suspicion: self.suspicion.clone(),
            rows,
            ..*self
        }
    }

    /// Mills the messages again with `mill`. They may come back as several shares.
    pub async fn mill_again(
        self,
        table: &str,
        mill: impl AsyncFnOnce(Chunk) -> Vec<MilledChunk>,
    ) -> Vec<Self> {
        let Self { chunk, suspicion, contests, may_lack_in_views, is_detached, rows, .. } = self;
        drop(rows);
        let share = |MilledChunk { chunk, output, recipe, mut rows_memory }| {
            let block = output.blocks.into_iter().find(|block| &*block.table == table);
            let memory = rows_memory.split_off(block.as_ref().map_or(0, |it| it.frames.len()));
            Self {
                hashes: claim_hashes(table, &chunk.messages),
                rows: Rows::Milled { block, _memory: memory },
                suspicion: suspicion.clone(),
                chunk,
                recipe,
                contests,
                may_lack_in_views,
                is_detached,
            }
        };
        mill(chunk).await.into_iter().map(share).collect()
    }

    /// For a share that may wait a long time, while the rest of its response goes on.
    pub fn detach(&mut self) {
        if !std::mem::replace(&mut self.is_detached, true) {
            self.chunk.detach();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number is from xxHash's reference library.
    #[test]
    fn a_claim_lists_the_hash_that_other_releases_do() {
        let message = Message { id: "12345678901234567".into(), ..Message::default() };
        assert_eq!(claim_hashes("events", &[message]), [0x4d0b2fcd5bb7dbb6]);
    }
}
