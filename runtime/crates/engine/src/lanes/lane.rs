//! One table's waiting shares, and the batches that are cut from them.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use tokio::time::Instant;

use super::batch::Batch;
use super::record::Record;
use super::share::Share;
use crate::chunk::Order;
use crate::flush::{Flush, FlushConfig};
use crate::verdicts::Verdicts;

const MAX_BATCHES_IN_FLIGHT: usize = 8;
/// An ordered subscription sends a key's next messages only after the last are acked.
const ORDERED_DELAY: Duration = Duration::from_millis(100);

pub struct Lane {
    table: Arc<str>,
    flush: FlushConfig,
    /// Whether the table cares which of two rows came last. Its batches then go one at a time.
    pub order_matters: bool,
    record: Rc<Record>,
    queue: VecDeque<Share>,
    queued: Totals,
    /// Behind a copy that is in flight, or behind an earlier message of their key.
    parked: Vec<Share>,
    /// Until then.
    aside: Vec<(Instant, Share)>,
    /// The keys of those two.
    waiting_keys: HashSet<u64>,
    in_flight: InFlight,
}

#[derive(Default)]
struct Totals {
    messages: usize,
    rows: usize,
    bytes: usize,
    deadline: Option<Instant>,
}

/// No message, and no key, is in two batches at once.
#[derive(Default)]
struct InFlight {
    batches: usize,
    bytes: usize,
    hashes: HashSet<u64>,
    keys: HashSet<u64>,
}

impl Lane {
    pub fn new(table: Arc<str>, flush: FlushConfig) -> Self {
        let (record, queue, queued, parked, aside, waiting_keys, in_flight) = Default::default();
        let order_matters = false;
        Self {
            table,
            flush,
            order_matters,
            record,
            queue,
            queued,
            parked,
            aside,
            waiting_keys,
            in_flight,
        }
    }

    pub fn add(&mut self, mut share: Share) {
        if self.is_failing() {
            share.detach();
        }
        self.queued.add(&share, self.flush.max_delay);
        self.queue.push_back(share);
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.aside.is_empty() && self.in_flight.batches == 0
    }

    fn is_failing(&self) -> bool {
        self.record.failing_batches.get() > 0
    }

    /// The bytes that will soon be stored, as far as anyone can tell.
    pub fn flowing_bytes(&self) -> usize {
        if self.is_failing() { 0 } else { self.queued.bytes + self.in_flight.bytes }
    }

    /// Those in flight that are not waiting to be tried again.
    pub fn busy_batches(&self) -> usize {
        self.in_flight.batches - self.record.failing_batches.get()
    }

    fn has_room(&self) -> bool {
        self.in_flight.batches < if self.order_matters { 1 } else { MAX_BATCHES_IN_FLIGHT }
    }

    /// The shares that a flush would send now.
    pub fn sendable(&self) -> impl Iterator<Item = &Share> {
        self.queue.iter().take(if self.has_room() { usize::MAX } else { 0 })
    }

    /// When time alone will give it something to do.
    pub fn deadline(&self) -> Option<Instant> {
        let flush = self.queued.deadline.filter(|_| self.has_room());
        self.aside.iter().map(|(until, _)| *until).chain(flush).min()
    }

    /// The next batch, if one is due or `pressure` calls for it.
    pub fn next_batch(&mut self, now: Instant, pressure: Option<Flush>) -> Option<(Batch, Flush)> {
        if self.aside.iter().any(|(until, _)| *until <= now) {
            let woken = self.aside.extract_if(.., |(until, _)| *until <= now);
            let woken = woken.map(|(_, share)| share).collect();
            self.requeue(woken);
        }
        while self.has_room() && !self.queue.is_empty() {
            let Totals { messages, rows, bytes, deadline } = self.queued;
            let cause = match () {
                () if rows >= self.flush.max_rows || messages >= self.record.limit() => Flush::Rows,
                () if bytes as u64 >= self.flush.max_bytes.as_u64() => Flush::Bytes,
                () if deadline.is_some_and(|deadline| deadline <= now) => Flush::Time,
                () => pressure?,
            };
            let batch = self.cut();
            self.recount();
            if !batch.shares.is_empty() {
                self.in_flight.batches += 1;
                self.in_flight.bytes += batch.booking.bytes;
                self.in_flight.keys.extend(&batch.booking.keys);
                return Some((batch, cause));
            }
        }
        None
    }

    /// Takes shares from the front of the queue, up to the limits.
    fn cut(&mut self) -> Batch {
        let mut batch = Batch::new(self.table.clone(), self.record.clone(), self.order_matters);
        let mut taken = Totals::default();
        while let Some(mut share) = self.queue.pop_front() {
            let is_first = batch.shares.is_empty();
            let rows_left = self.flush.max_rows.saturating_sub(taken.rows);
            let mut fits = if share.is_alone() { 1 } else { self.record.limit() - taken.messages };
            if share.row_count() == share.len() {
                fits = fits.min(rows_left);
            } else if share.row_count() > rows_left && !is_first {
                fits = 0;
            }
            let is_too_much = (taken.bytes + share.bytes()) as u64 > self.flush.max_bytes.as_u64();
            if fits == 0 || !is_first && (is_too_much || share.is_alone()) {
                self.queue.push_front(share);
                break;
            }
            if fits < share.len() {
                let front = share.take(&Vec::from_iter(0..fits));
                self.queue.push_front(std::mem::replace(&mut share, front));
            }
            self.book(&mut share, &mut batch);
            if share.len() > 0 {
                taken.add(&share, self.flush.max_delay);
                batch.shares.push(share);
            }
            if batch.shares.last().is_some_and(Share::is_alone) {
                break;
            }
        }
        batch.booking.bytes = taken.bytes;
        batch
    }

    /// Books the share's messages for the batch, and parks those that cannot go yet.
    fn book(&mut self, share: &mut Share, batch: &mut Batch) {
        let mut blocked = Vec::new();
        for (at, hash) in share.hashes.iter().enumerate() {
            let key = share.key(at, self.order_matters);
            let is_busy =
                |key| self.in_flight.keys.contains(&key) || self.waiting_keys.contains(&key);
            if key.is_some_and(is_busy) || !self.in_flight.hashes.insert(*hash) {
                self.waiting_keys.extend(key);
                blocked.push(at);
            } else {
                batch.booking.hashes.push(*hash);
                batch.booking.keys.extend(key);
            }
        }
        if !blocked.is_empty() {
            self.parked.push(share.take(&blocked));
        }
    }

    /// Takes a batch back, and acks what it stored.
    pub fn finish(&mut self, mut batch: Batch, verdicts: &Verdicts) {
        let InFlight { batches, bytes, hashes, keys } = &mut self.in_flight;
        (*batches, *bytes) = (*batches - 1, *bytes - batch.booking.bytes);
        batch.booking.hashes.iter().for_each(|hash| _ = hashes.remove(hash));
        batch.booking.keys.iter().for_each(|key| _ = keys.remove(key));
        let copies = self.take_copies(&batch);
        for share in batch.shares.into_iter().chain(copies) {
            verdicts.stored(share.block(), &share.chunk);
            share.chunk.receipt.ack();
        }
        // They wake together and in order, as they may have keys in common.
        if let Some(until) = batch.aside.iter().map(|(until, _)| *until).max() {
            batch.aside.splice(0..0, batch.put_back.drain(..).map(|share| (until, share)));
            batch.aside.iter_mut().for_each(|aside| aside.0 = until);
        }
        self.aside.append(&mut batch.aside);
        self.requeue(batch.put_back);
    }

    /// The parked messages that the batch has stored. One with a key goes again in its turn, as
    /// it may have to replace a row that came between.
    fn take_copies(&mut self, batch: &Batch) -> Vec<Share> {
        if self.parked.is_empty() {
            return Vec::new();
        }
        let stored: HashSet<_> =
            batch.messages().map(|it| (it.publish_time_nanos, &it.id)).collect();
        let copies = self.parked.iter_mut().filter_map(|share| {
            let is_copy = |at: &usize| {
                let message = &share.chunk.messages[*at];
                share.key(*at, self.order_matters).is_none()
                    && stored.contains(&(message.publish_time_nanos, &message.id))
            };
            let positions: Vec<_> = (0..share.len()).filter(is_copy).collect();
            let mut copy = (!positions.is_empty()).then(|| share.take(&positions))?;
            copy.make_stale();
            Some(copy)
        });
        copies.collect()
    }

    /// Puts these shares, and then the parked ones, at the front of the queue.
    fn requeue(&mut self, first: Vec<Share>) {
        if first.is_empty() && self.parked.is_empty() && self.aside.is_empty() {
            return self.waiting_keys.clear();
        }
        for share in first.into_iter().chain(self.parked.drain(..)).rev() {
            if share.len() > 0 {
                self.queue.push_front(share);
            }
        }
        let aside = self.aside.iter().map(|(_, share)| share);
        let order_matters = self.order_matters;
        let keys = aside
            .flat_map(|share| (0..share.len()).filter_map(move |at| share.key(at, order_matters)));
        self.waiting_keys = keys.collect();
        self.recount();
    }

    fn recount(&mut self) {
        self.queued = Totals::default();
        self.queue.iter().for_each(|share| self.queued.add(share, self.flush.max_delay));
    }

    /// All that is not in a batch.
    pub fn into_shares(self) -> impl Iterator<Item = Share> {
        let aside = self.aside.into_iter().map(|(_, share)| share);
        aside.chain(self.parked).chain(self.queue)
    }
}

impl Totals {
    fn add(&mut self, share: &Share, max_delay: Duration) {
        self.messages += share.len();
        self.rows += share.row_count();
        self.bytes += share.bytes();
        let is_ordered = share.chunk.origin.order == Order::ByKey;
        let due = share.chunk.received
            + if is_ordered { max_delay.min(ORDERED_DELAY) } else { max_delay };
        self.deadline = Some(self.deadline.map_or(due, |deadline| deadline.min(due)));
    }
}
