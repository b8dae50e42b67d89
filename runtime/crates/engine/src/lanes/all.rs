//! The lanes of all tables, and the pressure that the sources' windows put on them together.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::time::Instant;

use super::batch::Batch;
use super::lane::Lane;
use super::share::Share;
use crate::budget::Budget;
use crate::chunk::Origin;
use crate::flush::{Flush, FlushConfig};
use crate::mill::MilledChunk;
use crate::verdicts::Verdicts;

/// Within what a server allows one user to run at once.
const MAX_BATCHES_IN_FLIGHT: usize = 64;
/// Pub/Sub counts a message's bytes a little differently, so one stream's window is taken as full early.
const FULL_WINDOW: f64 = 0.75;
/// A batch takes this much of all windows, so that the rest flows while it is written.
const BATCH_OF_WINDOWS: f64 = 0.25;

pub struct Lanes {
    by_table: BTreeMap<Arc<str>, Lane>,
    flush: FlushConfig,
    budget: Budget,
}

impl Lanes {
    pub fn new(flush: FlushConfig, budget: Budget) -> Self {
        Self { by_table: BTreeMap::new(), flush, budget }
    }

    /// Every message must have rows.
    pub fn add(&mut self, milled: MilledChunk, verdicts: &Verdicts) {
        for (table, share) in Share::of(milled, &verdicts.metrics) {
            let behaviour = share.recipe.destinations.get(&table).map(|table| table.behaviour);
            let lane = self.by_table.entry(table.clone());
            let lane = lane.or_insert_with(|| Lane::new(table, self.flush));
            lane.order_matters = behaviour.is_some_and(|table| table.order_matters);
            lane.add(share);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_table.values().all(Lane::is_empty)
    }

    pub fn flowing_bytes(&self) -> usize {
        self.by_table.values().map(Lane::flowing_bytes).sum()
    }

    fn busy_batches(&self) -> usize {
        self.by_table.values().map(Lane::busy_batches).sum()
    }

    pub fn deadline(&self) -> Option<Instant> {
        let has_room = self.busy_batches() < MAX_BATCHES_IN_FLIGHT;
        self.by_table.values().filter(|_| has_room).filter_map(Lane::deadline).min()
    }

    /// The batches that are due. With `pressure`, all that can be sent is.
    pub fn due(&mut self, pressure: Option<Flush>) -> Vec<(Batch, Flush)> {
        let pressure = pressure.or_else(|| self.fills_windows().then_some(Flush::Window));
        let (now, busy, mut due) = (Instant::now(), self.busy_batches(), Vec::new());
        let mut lanes: Vec<_> = self.by_table.values_mut().collect();
        // The longest wait first, as there may not be room for all.
        lanes.sort_by_cached_key(|lane| lane.deadline());
        for lane in lanes {
            while busy + due.len() < MAX_BATCHES_IN_FLIGHT
                && let Some(batch) = lane.next_batch(now, pressure)
            {
                due.push(batch);
            }
        }
        due
    }

    fn fills_windows(&self) -> bool {
        let mut windows = Vec::<(&Arc<Origin>, f64)>::new();
        for Share { chunk, .. } in self.by_table.values().flat_map(Lane::sendable) {
            match windows.iter_mut().find(|(origin, _)| Arc::ptr_eq(origin, &chunk.origin)) {
                Some((_, taken)) => *taken += chunk.window_share(),
                None => windows.push((&chunk.origin, chunk.window_share())),
            }
        }
        let bytes = |(origin, taken): &(&Arc<Origin>, f64)| {
            origin.window.map_or(0.0, |window| window.bytes as f64 * taken)
        };
        windows.iter().any(|(_, taken)| *taken >= FULL_WINDOW)
            || windows.iter().map(bytes).sum::<f64>()
                >= self.budget.share() as f64 * BATCH_OF_WINDOWS
    }

    pub fn finish(&mut self, batch: Batch, verdicts: &Verdicts) {
        if let Some(lane) = self.by_table.get_mut(&batch.table) {
            lane.finish(batch, verdicts);
        }
    }

    /// Gives all that is not in a batch back to its source.
    pub fn hand_back(self) {
        let shares = self.by_table.into_values().flat_map(Lane::into_shares);
        shares.for_each(|share| share.chunk.receipt.hand_back());
    }
}
