//! The chunks that are written together, on their way into their tables.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashSet, HashSetExt};
use rowmill_rows::message::{Message, MessageKey};
use tokio::time::Instant;
use uuid::Uuid;

use crate::mill::{Block, Destinations, Held, MilledChunk, Recipe, Workers};
use crate::store::Unsettled;
use crate::telemetry::{Metrics, Outcome};

pub struct Batch {
    pub chunks: Vec<MilledChunk>,
    /// The chunks whose rows no longer follow from their messages.
    stale: BTreeSet<usize>,
    pub held: Arc<Held>,
    /// The tables that have all of their rows.
    stored: BTreeSet<Arc<str>>,
    /// The messages that were rejected when a table was stored, and so have no rows in it.
    passed_over: Arc<HashSet<MessageKey>>,
    /// Changes whenever the rows do: the server drops other rows under a token that it knows.
    pub token: Uuid,
    /// The token and the table of the last insert, and when those were first used.
    last_sent: Option<(Uuid, Arc<str>, Instant)>,
    pub unsettled: Option<Unsettled>,
    pub resend: Option<Resend>,
    /// How long to wait before the next attempt, on top of the usual.
    pub pause: Option<Duration>,
    metrics: Arc<Metrics>,
}

/// A failed insert that may have left a materialized view unfed, or fallen short of its quorum.
pub struct Resend {
    pub token: Uuid,
    pub since: Instant,
    /// Whether the server said that a view failed.
    pub is_certain: bool,
}

impl Batch {
    pub fn new(chunks: Vec<MilledChunk>, metrics: Arc<Metrics>) -> Self {
        Self {
            chunks,
            stale: BTreeSet::new(),
            held: Arc::default(),
            stored: BTreeSet::new(),
            passed_over: Arc::default(),
            token: Uuid::new_v4(),
            last_sent: None,
            unsettled: None,
            resend: None,
            pause: None,
            metrics,
        }
    }

    pub fn message_count(&self) -> usize {
        self.chunks.iter().map(|milled| milled.chunk.messages.len()).sum()
    }

    pub fn is_ordered(&self) -> bool {
        self.chunks.iter().any(|milled| milled.chunk.origin.ordered)
    }

    pub fn next_table(&self) -> Option<Arc<str>> {
        let blocks = self.chunks.iter().flat_map(|milled| &milled.output.blocks);
        blocks
            .filter(|block| block.rows > 0)
            .map(|block| &block.table)
            .find(|table| !self.stored.contains(*table))
            .cloned()
    }

    pub fn blocks_for(&self, table: &str) -> impl Iterator<Item = &Block> {
        self.chunks
            .iter()
            .flat_map(|milled| &milled.output.blocks)
            .filter(move |block| &*block.table == table)
    }

    pub fn rows_for(&self, table: &str) -> usize {
        self.blocks_for(table).map(|block| block.rows).sum()
    }

    /// The messages that have rows for `table`, each with its chunk's position.
    pub fn messages_for(&self, table: &str) -> impl Iterator<Item = (usize, &Message)> {
        self.chunks.iter().enumerate().flat_map(move |(index, milled)| {
            let blocks = milled.output.blocks.iter().filter(move |block| &*block.table == table);
            blocks
                .flat_map(|block| &block.messages)
                .map(move |position| (index, &milled.chunk.messages[*position]))
        })
    }

    /// When the table was first sent the present token, if it was.
    pub fn token_used_since(&self, table: &Arc<str>) -> Option<Instant> {
        let (token, sent_to, since) = self.last_sent.as_ref()?;
        (*token == self.token && sent_to == table).then_some(*since)
    }

    pub fn use_token(&mut self, table: &Arc<str>) {
        let since = self.token_used_since(table).unwrap_or_else(Instant::now);
        self.last_sent = Some((self.token, table.clone(), since));
    }

    pub fn renew_token(&mut self) {
        self.token = Uuid::new_v4();
    }

    pub fn mark_stored(&mut self, table: Arc<str>) {
        self.stored.insert(table);
        self.resend = None;
        for MilledChunk { chunk, output, .. } in &self.chunks {
            let rejected = output.rejected.iter().map(|(at, _)| chunk.messages[*at].key());
            Arc::make_mut(&mut self.passed_over).extend(rejected);
        }
    }

    pub fn mark_held(&mut self, chunk: usize, table: &Arc<str>, message: &Message, rows: Vec<u32>) {
        Arc::make_mut(&mut self.held).insert(table, message, rows);
        self.stale.insert(chunk);
    }

    /// Removes messages without a verdict. `positions` has a list for each chunk.
    pub fn give_up(&mut self, positions: Vec<Vec<usize>>) {
        for (index, positions) in positions.iter().enumerate().filter(|(_, list)| !list.is_empty())
        {
            drop(self.chunks[index].chunk.take(positions));
            self.metrics.ended(Outcome::Returned, positions.len());
            self.stale.insert(index);
        }
    }

    /// For each chunk, the messages that come again later, where the ack is the one that counts.
    pub fn earlier_copies(&self) -> Option<Vec<Vec<usize>>> {
        let mut seen = HashSet::with_capacity(self.message_count());
        let mut fingerprints = self.chunks.iter().flat_map(|milled| &milled.output.fingerprints);
        if self.stale.is_empty() && fingerprints.all(|print| seen.insert(*print)) {
            return None;
        }
        let (mut seen, mut copies) = (HashSet::new(), Vec::new());
        for milled in self.chunks.iter().rev() {
            let messages = &milled.chunk.messages;
            let newest_first = (0..messages.len()).rev();
            let mut repeated: Vec<_> =
                newest_first.filter(|at| !seen.insert(messages[*at].key())).collect();
            repeated.reverse();
            copies.push(repeated);
        }
        copies.reverse();
        copies.iter().any(|list| !list.is_empty()).then_some(copies)
    }

    pub async fn mill_again_where_stale(
        &mut self,
        workers: &Workers,
        destinations: &Arc<Destinations>,
    ) {
        while self.mill_stale(workers, destinations).await {
            self.hand_back_revived();
        }
    }

    /// Returns whether any chunk was stale.
    async fn mill_stale(&mut self, workers: &Workers, destinations: &Arc<Destinations>) -> bool {
        let stale = std::mem::take(&mut self.stale);
        let is_current = |index, milled: &MilledChunk| {
            !stale.contains(&index) && Arc::ptr_eq(&milled.recipe.destinations, destinations)
        };
        if self.chunks.iter().enumerate().all(|(index, milled)| is_current(index, milled)) {
            return false;
        }
        self.renew_token();
        for (index, milled) in std::mem::take(&mut self.chunks).into_iter().enumerate() {
            if is_current(index, &milled) {
                self.chunks.push(milled);
            } else {
                // With the same module, so that a message's rows in all its tables belong together.
                let recipe = Recipe {
                    destinations: destinations.clone(),
                    held: self.held.clone(),
                    ..milled.recipe
                };
                self.chunks.extend(workers.mill_all(milled.chunk, &recipe).await);
            }
        }
        true
    }

    /// A message that is no longer rejected, say as a column was widened, has missed the tables
    /// that are stored. Its next delivery reaches them all.
    fn hand_back_revived(&mut self) {
        if self.passed_over.is_empty() {
            return;
        }
        for (index, MilledChunk { chunk, output, .. }) in self.chunks.iter_mut().enumerate() {
            let is_revived = |at: &usize| {
                self.passed_over.contains(&chunk.messages[*at].key())
                    && output.rejected.binary_search_by_key(at, |(at, _)| *at).is_err()
            };
            let revived: Vec<_> = (0..chunk.messages.len()).filter(is_revived).collect();
            if !revived.is_empty() {
                chunk.take(&revived).receipt.hand_back();
                self.metrics.ended(Outcome::Returned, revived.len());
                self.stale.insert(index);
            }
        }
    }

    /// The second half and then the first, as they go onto a stack.
    pub fn halves(mut self) -> [Self; 2] {
        let mut second = Self {
            held: self.held.clone(),
            stored: self.stored.clone(),
            passed_over: self.passed_over.clone(),
            ..Self::new(Vec::new(), self.metrics.clone())
        };
        (self.token, self.resend) = (Uuid::new_v4(), None);
        if let [only] = self.chunks.as_mut_slice() {
            let count = only.chunk.messages.len();
            second.chunks.push(only.take_unmilled(&(count / 2..count).collect::<Vec<_>>()));
            (self.stale, second.stale) = ([0].into(), [0].into());
        } else {
            second.chunks = self.chunks.split_off(self.chunks.len() / 2);
        }
        [second, self]
    }
}
