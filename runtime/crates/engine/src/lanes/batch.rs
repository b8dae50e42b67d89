//! The shares that go into a table by one insert, and what becomes of those that leave on the way.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashSet;
use rowmill_rows::message::Message;
use rowmill_rows::rejection::Wait;
use tokio::time::Instant;

use super::record::Record;
use super::share::Share;
use crate::mill::{Block, Destinations, Held, Notes, Recipe, Workers};
use crate::store::HeldRows;
use crate::verdicts::Verdicts;

pub struct Batch {
    pub table: Arc<str>,
    pub record: Rc<Record>,
    pub cut: Instant,
    /// When the batch comes back to its lane, these are stored.
    pub shares: Vec<Share>,
    /// Whether its messages were counted for a flood, as some of them failed.
    pub is_tallied: bool,
    /// To go again at once, in smaller batches.
    pub(super) put_back: Vec<Share>,
    /// To go again at that time.
    pub(super) aside: Vec<(Instant, Share)>,
    /// What the lane keeps from its other batches meanwhile.
    pub(super) booking: Booking,
    order_matters: bool,
    held: Arc<Held>,
}

/// What some messages wait for.
#[derive(Default)]
pub struct Waiting {
    pub hashes: HashSet<u64>,
    pub reason: String,
    pub notes: Vec<Notes>,
}

#[derive(Default)]
pub(super) struct Booking {
    pub hashes: Vec<u64>,
    pub keys: HashSet<u64>,
    pub bytes: usize,
}

impl Batch {
    pub(super) fn new(table: Arc<str>, record: Rc<Record>, order_matters: bool) -> Self {
        let (shares, put_back, aside, booking, held) = Default::default();
        Self {
            table,
            record,
            cut: Instant::now(),
            shares,
            is_tallied: false,
            put_back,
            aside,
            booking,
            order_matters,
            held,
        }
    }

    pub fn len(&self) -> usize {
        self.shares.iter().map(Share::len).sum()
    }

    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        self.shares.iter().flat_map(|share| &share.chunk.messages)
    }

    pub fn hashes(&self) -> Arc<[u64]> {
        self.shares.iter().flat_map(|share| &share.hashes).copied().collect()
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.shares.iter().filter_map(Share::block).filter(|block| block.rows > 0)
    }

    pub fn rows(&self) -> usize {
        self.blocks().map(|block| block.rows).sum()
    }

    pub fn frames(&self) -> Vec<Bytes> {
        self.blocks().map(|block| block.frames.clone()).collect()
    }

    /// Whether the lane has stored a batch since the share first failed.
    pub fn has_stored_others(&self, share: &Share) -> bool {
        share.suspicion.as_ref().is_some_and(|it| self.record.has_stored_since(it.since))
    }

    /// Whether no later message can be tried before the share's first is.
    pub fn holds_up_others(&self, share: &Share) -> bool {
        share.key(0, self.order_matters).is_some()
    }

    /// When its newest message came.
    pub fn received(&self) -> Instant {
        self.shares.iter().map(|share| share.chunk.received).max().unwrap_or_else(Instant::now)
    }

    /// In nanoseconds.
    pub fn published(&self) -> RangeInclusive<i64> {
        let times = || self.messages().map(|message| message.publish_time_nanos);
        times().min().unwrap_or(0)..=times().max().unwrap_or(0)
    }

    /// Has the rows that the table holds left out. Returns whether any were of a share that the
    /// table's views may lack.
    pub fn leave_out(&mut self, found: Vec<HeldRows>) -> bool {
        let (mut found, mut end) = (found.into_iter().peekable(), 0);
        let mut may_lack_in_views = false;
        for share in &mut self.shares {
            let start = end;
            end += share.len();
            while let Some((position, rows)) = found.next_if(|(position, _)| *position < end) {
                let message = &share.chunk.messages[position - start];
                if self.held.rows(&self.table, message) != rows {
                    Arc::make_mut(&mut self.held).insert(&self.table, message, rows);
                    share.make_stale();
                    may_lack_in_views |= share.may_lack_in_views;
                }
            }
        }
        may_lack_in_views
    }

    /// Whether the table holds every row, if it holds these.
    pub fn is_all_in(&self, found: &[HeldRows]) -> bool {
        let before: usize = self.messages().map(|it| self.held.rows(&self.table, it).len()).sum();
        found.iter().map(|(_, rows)| rows.len()).sum::<usize>() == before + self.rows()
    }

    /// The recipe for the share's rows as they should be now. It keeps the share's module, so
    /// that a message's rows in all its tables belong together.
    pub fn recipe(&self, share: &Share, tables: &Arc<Destinations>) -> Recipe {
        Recipe {
            held: self.held.clone(),
            ..Recipe::new(tables.clone(), share.recipe.module.clone())
        }
    }

    /// Whether any share was milled for another definition of the table.
    pub fn is_outdated(&self, tables: &Destinations) -> bool {
        self.shares.iter().any(|share| !share.is_milled_for(&self.table, tables))
    }

    /// Mills again the shares that are stale or outdated. Fails if a message has to wait.
    pub async fn mill_again(
        &mut self,
        tables: &Arc<Destinations>,
        workers: &Workers,
        verdicts: &Verdicts,
    ) -> Result<(), Waiting> {
        let mut waiting = Waiting::default();
        for share in std::mem::take(&mut self.shares) {
            if share.is_milled_for(&self.table, tables) {
                self.shares.push(share);
                continue;
            }
            let (recipe, mut positions) = (self.recipe(&share, tables), Vec::new());
            let mill = async |chunk| {
                let mut all = workers.mill_all(chunk, &recipe).await;
                for milled in &mut all {
                    if let Some(rejected) =
                        milled.take_rejected(|wait: Option<Wait>| wait.is_none())
                    {
                        verdicts.reject_after_change(
                            &self.table,
                            rejected,
                            milled.chunk.messages.len(),
                        );
                    }
                    if let Some((_, rejection)) = milled.output.rejected.first() {
                        waiting.reason.clone_from(&rejection.reason);
                        waiting.notes.push(milled.output.notes.clone());
                    }
                    positions
                        .push(Vec::from_iter(milled.output.rejected.iter().map(|(at, _)| *at)));
                }
                all
            };
            let mut shares = share.mill_again(&self.table, mill).await;
            for (share, positions) in
                shares.iter_mut().zip(positions).filter(|(_, at)| !at.is_empty())
            {
                waiting.hashes.extend(positions.iter().map(|at| share.hashes[*at]));
                share.make_stale();
            }
            self.shares.extend(shares.into_iter().filter(|share| share.len() > 0));
        }
        if waiting.notes.is_empty() { Ok(()) } else { Err(waiting) }
    }

    /// Takes out the messages whose hashes are chosen.
    pub fn take(&mut self, is_chosen: impl Fn(u64) -> bool) -> Vec<Share> {
        self.take_where(|share, at| is_chosen(share.hashes[at]))
    }

    /// Holds the chosen messages until then, and with them those that must follow them.
    pub fn set_aside(
        &mut self,
        until: Instant,
        is_chosen: impl Fn(u64) -> bool,
        mark: impl Fn(&mut Share),
    ) {
        let (order_matters, mut keys) = (self.order_matters, HashSet::default());
        let taken = self.take_where(|share, at| match share.key(at, order_matters) {
            Some(key) if is_chosen(share.hashes[at]) => {
                keys.insert(key);
                true
            }
            Some(key) => keys.contains(&key),
            None => is_chosen(share.hashes[at]),
        });
        let aside = taken.into_iter().map(|mut share| {
            mark(&mut share);
            share.detach();
            (until, share)
        });
        // Of a key, what was set aside before took all its successors along. So these come first.
        self.aside.splice(0..0, aside);
    }

    pub fn put_back(&mut self) {
        self.put_back.append(&mut self.shares);
    }

    fn take_where(&mut self, mut is_chosen: impl FnMut(&Share, usize) -> bool) -> Vec<Share> {
        let taken = self.shares.iter_mut().filter_map(|share| {
            let positions: Vec<_> = (0..share.len()).filter(|at| is_chosen(share, *at)).collect();
            (!positions.is_empty()).then(|| share.take(&positions))
        });
        let taken = taken.collect();
        self.shares.retain(|share| share.len() > 0);
        taken
    }
}
