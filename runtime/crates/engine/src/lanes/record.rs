//! What a lane has learned of its table. Its batches share this.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::Instant;

/// How long a rejected row has the table's batches rehearsed first, and a limit keeps them small.
const MEMORY: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Record {
    /// When the newest batch that is stored was cut.
    newest_stored: Cell<Option<Instant>>,
    /// When a message was last blamed with no other passing, as its successors could not be tried.
    blamed_alone: Cell<Option<Instant>>,
    /// The batches whose last attempt failed.
    pub failing_batches: Cell<usize>,
    /// How often the time for an insert to reach the fence was doubled.
    fenced: Cell<Option<(u32, Instant)>>,
    rejected_at: Cell<Option<Instant>>,
    /// The most messages in a batch, after one has failed for its size or for a row that is not found.
    limit: Cell<Option<usize>>,
    /// The limit stays below a size that was too big.
    ceiling: Cell<Option<(usize, Instant)>>,
}

impl Record {
    /// Whether a batch that began no earlier is stored.
    pub fn has_stored_since(&self, since: Instant) -> bool {
        self.newest_stored.get() >= Some(since)
    }

    /// Only once until another message is stored, so that a limit which is too low for all costs one.
    pub fn may_blame_alone(&self) -> bool {
        let may = self.blamed_alone.get().is_none_or(|at| self.has_stored_since(at));
        self.blamed_alone.update(|at| if may { Some(Instant::now()) } else { at });
        may
    }

    pub fn times_fenced(&self) -> u32 {
        self.fenced.get().filter(|(_, at)| at.elapsed() < MEMORY).map_or(0, |(count, _)| count)
    }

    pub fn note_fenced(&self) {
        self.fenced.set(Some((self.times_fenced() + 1, Instant::now())));
    }

    pub fn note_rejection(&self) {
        self.rejected_at.set(Some(Instant::now()));
    }

    pub fn has_rejected_lately(&self) -> bool {
        self.rejected_at.get().is_some_and(|at| at.elapsed() < MEMORY)
    }

    pub fn limit(&self) -> usize {
        self.limit.get().unwrap_or(usize::MAX)
    }

    pub fn halve(&self, messages: usize, is_too_big: bool) {
        self.limit.set(Some(self.limit().min(messages.div_ceil(2))));
        if is_too_big {
            self.ceiling.set(Some((messages * 3 / 4, Instant::now())));
        }
    }

    /// A message has failed alone, so the batches' size was not the cause.
    pub fn lift_ceiling(&self) {
        self.ceiling.set(None);
    }

    pub fn note_stored(&self, messages: usize, cut: Instant) {
        self.newest_stored.update(|newest| newest.max(Some(cut)));
        let ceiling = self.ceiling.get().filter(|(_, since)| since.elapsed() < MEMORY);
        let grown = (2 * messages).min(ceiling.map_or(usize::MAX, |(size, _)| size));
        self.limit.update(|limit| limit.map(|limit| limit.max(grown)));
    }
}
