//! One byte budget for the messages and rows in flight, and the limits that derive from it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

/// What a message costs besides its own bytes: its ack id, its metadata and our bookkeeping.
pub const MESSAGE_OVERHEAD: usize = 448;

#[derive(Clone, Debug)]
pub struct Budget {
    limit: usize,
    usage: Arc<watch::Sender<Usage>>,
}

#[derive(Debug, Default)]
struct Usage {
    bytes: usize,
    /// How many reservations date from each moment.
    since: BTreeMap<Instant, usize>,
}

/// Bytes that count against the budget until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    budget: Budget,
    bytes: usize,
    since: Instant,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, usage: Arc::default() }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.usage.borrow().bytes
    }

    /// How long the oldest message has been held.
    pub fn oldest(&self) -> Duration {
        self.usage.borrow().since.keys().next().map(Instant::elapsed).unwrap_or_default()
    }

    /// The budget has four equal shares: the bytes of pulled messages, their overhead, their
    /// rows, and messages that are held up.
    pub fn share(&self) -> usize {
        self.limit / 4
    }

    pub fn is_full(&self) -> bool {
        self.used() >= self.limit
    }

    /// Sources wait here. What is already inside never does, so the budget always drains.
    pub async fn room(&self) {
        _ = self.usage.subscribe().wait_for(|usage| usage.bytes < self.limit).await;
    }

    pub fn reserve(&self, bytes: usize) -> Reservation {
        self.reserve_since(bytes, bytes, Instant::now())
    }

    fn reserve_since(&self, bytes: usize, newly_used: usize, since: Instant) -> Reservation {
        self.usage.send_modify(|usage| {
            usage.bytes += newly_used;
            *usage.since.entry(since).or_default() += 1;
        });
        Reservation { budget: self.clone(), bytes, since }
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn grow_to(&mut self, bytes: usize) {
        let more = bytes.saturating_sub(self.bytes);
        self.bytes += more;
        self.budget.usage.send_modify(|usage| usage.bytes += more);
    }

    pub fn split_off(&mut self, bytes: usize) -> Self {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        self.budget.reserve_since(bytes, 0, self.since)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.usage.send_modify(|usage| {
            usage.bytes -= self.bytes;
            match usage.since.get_mut(&self.since) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = usage.since.remove(&self.since),
            }
        });
    }
}
