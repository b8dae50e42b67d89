//! What is going wrong right now, and what an operator should look into.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::streak::Streak;

const MAX_WARNINGS: usize = 20;

#[derive(Default)]
pub struct Health {
    /// Of all the source's streams, and of all its acks. Without either, nothing moves.
    pub pulls: Streak,
    pub acks: Streak,
    troubles: Mutex<BTreeMap<u64, (Instant, String)>>,
    next_id: AtomicU64,
    warnings: Mutex<Vec<String>>,
}

/// An action that keeps failing. It is listed until this is dropped.
pub struct Trouble {
    health: Arc<Health>,
    id: u64,
    since: Instant,
}

impl Health {
    pub fn start_trouble(self: &Arc<Self>) -> Trouble {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        Trouble { health: self.clone(), id, since: Instant::now() }
    }

    /// Whether no stream has answered, or no ack has got through, for minutes of trying.
    pub fn is_cut_off(&self) -> bool {
        self.pulls.is_stalled() || self.acks.is_stalled()
    }

    /// The newest are listed until the process ends.
    pub fn warn(&self, warning: String) {
        let mut warnings = self.warnings.lock().unwrap();
        warnings.retain(|earlier| *earlier != warning);
        warnings.push(warning);
        if warnings.len() > MAX_WARNINGS {
            warnings.remove(0);
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        self.warnings.lock().unwrap().clone()
    }

    /// The descriptions of those that began at least this long ago, each once.
    pub fn troubles(&self, at_least: Duration) -> Vec<String> {
        let troubles = self.troubles.lock().unwrap();
        let lasting = troubles.values().filter(|(since, _)| since.elapsed() >= at_least);
        lasting.map(|(_, text)| text.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

impl Trouble {
    pub fn describe(&self, description: String) {
        self.health.troubles.lock().unwrap().insert(self.id, (self.since, description));
    }
}

impl Drop for Trouble {
    fn drop(&mut self) {
        self.health.troubles.lock().unwrap().remove(&self.id);
    }
}
