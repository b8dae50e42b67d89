//! The streams' flow-control windows. Messages that are held, as for a failing table, keep their
//! place in a window until they crowd all others out. The stream then needs a new one.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rowmill_engine::budget::{Budget, MESSAGE_OVERHEAD};
use rowmill_engine::chunk::Window;
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

/// A window is crowded once the same messages have taken this share of it for this long.
/// Below that share, they may just be waiting for their batch.
const CROWDED: f64 = 0.75;
const PATIENCE: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Windows {
    /// Of each stream's.
    pub size: Window,
    streams: usize,
    budget: Budget,
    /// Has a token for each window that is crowded.
    crowded: TaskTracker,
}

/// What has gone through one window.
#[derive(Default)]
pub struct Traffic {
    pub given: Total,
    /// Acked, handed back or dropped.
    pub ended: Total,
}

/// Messages, and their bytes.
#[derive(Default)]
pub struct Total(Mutex<(u64, u64)>);

impl Total {
    pub fn add(&self, sizes: &[u32]) {
        let (messages, bytes) = &mut *self.0.lock().unwrap();
        *messages += sizes.len() as u64;
        *bytes += sizes.iter().copied().map(u64::from).sum::<u64>();
    }

    fn get(&self) -> (u64, u64) {
        *self.0.lock().unwrap()
    }
}

impl Windows {
    /// Divides `all` among the streams.
    pub fn new(all: Window, streams: usize, budget: Budget) -> Self {
        let size =
            Window { messages: all.messages.div_ceil(streams), bytes: all.bytes.div_ceil(streams) };
        Self { size, streams, budget, crowded: TaskTracker::new() }
    }

    /// Completes once this window should be replaced. While the subscription `has_queue`, more
    /// messages would only wait longer.
    pub async fn until_due(&self, traffic: &Traffic, has_queue: &AtomicBool) {
        loop {
            let (given, since, mut token) = (traffic.given.get(), Instant::now(), None);
            loop {
                sleep(TICK).await;
                if has_queue.load(Ordering::Relaxed) || self.share_left(given, traffic) < CROWDED {
                    break;
                }
                if since.elapsed() >= PATIENCE {
                    token.get_or_insert_with(|| self.crowded.token());
                    if self.has_room_for_another() {
                        return;
                    }
                }
            }
        }
    }

    /// The least share of a window that is still taken by what had been `given`.
    fn share_left(&self, (messages, bytes): (u64, u64), traffic: &Traffic) -> f64 {
        let ended = traffic.ended.get();
        let share = |given: u64, ended, size| given.saturating_sub(ended) as f64 / size as f64;
        share(messages, ended.0, self.size.messages).max(share(bytes, ended.1, self.size.bytes))
    }

    /// All that Pub/Sub may send must fit the budget, as a message that is not read loses its lease.
    fn has_room_for_another(&self) -> bool {
        let flowing = self.streams - self.crowded.len();
        let cost = self.size.bytes + self.size.messages * MESSAGE_OVERHEAD;
        self.budget.used() + (flowing + 1) * cost <= self.budget.limit()
    }
}
