//! Holds the messages that fail while too many do, until the cause is mended or the operator lets them go.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use rowmill_rows::message::Message;
use tokio::sync::Notify;

use super::tally::Tally;
use crate::mill::{MilledChunk, Recipe};

#[derive(Clone)]
pub struct FloodRule {
    /// The share of the latest messages that may fail. With 1, nothing is ever held.
    pub hold_above: f64,
    /// Notified by `rowmill dlq release`.
    pub release: Arc<Notify>,
}

impl Default for FloodRule {
    fn default() -> Self {
        Self { hold_above: 1.0, release: Arc::default() }
    }
}

#[derive(Default)]
pub struct Flood {
    pub rule: FloodRule,
    /// The mill and the lanes judge a message at different times, so each has a tally of its own.
    in_mill: RefCell<Tally>,
    in_lanes: RefCell<Tally>,
    /// Until this flood ends.
    is_released: Cell<bool>,
    /// Those that the mill rejected. A lane holds its own.
    held: RefCell<Vec<MilledChunk>>,
}

impl Flood {
    pub fn new(rule: FloodRule) -> Self {
        Self { rule, ..Self::default() }
    }

    /// For a chunk as it first leaves the mill.
    pub fn note_milled(&self, MilledChunk { chunk, output, .. }: &MilledChunk) {
        let failed = output.rejected.iter().filter(|(_, rejection)| rejection.wait.is_none());
        let passed = output.messages - output.dropped - output.rejected.len();
        self.note(&self.in_mill, passed, failed.map(|(at, _)| &chunk.messages[*at]));
    }

    /// For messages that had rows.
    pub fn note_judged<'a>(&self, passed: usize, failed: impl IntoIterator<Item = &'a Message>) {
        self.note(&self.in_lanes, passed, failed);
    }

    fn note<'a>(
        &self,
        tally: &RefCell<Tally>,
        passed: usize,
        failed: impl IntoIterator<Item = &'a Message>,
    ) {
        if self.rule.hold_above < 1.0 {
            tally.borrow_mut().note(passed, failed);
            self.is_released.update(|is_released| is_released && self.is_high());
        }
    }

    fn is_high(&self) -> bool {
        [&self.in_mill, &self.in_lanes]
            .iter()
            .any(|tally| tally.borrow().is_above(self.rule.hold_above))
    }

    pub fn holds(&self) -> bool {
        !self.is_released.get() && self.is_high()
    }

    pub fn hold(&self, mut rejected: MilledChunk) {
        rejected.chunk.detach();
        self.held.borrow_mut().push(rejected);
    }

    pub fn release(&self) {
        self.is_released.set(self.is_high());
    }

    pub fn held(&self) -> std::cell::Ref<'_, Vec<MilledChunk>> {
        self.held.borrow()
    }

    pub fn take_all(&self) -> Vec<MilledChunk> {
        self.held.take()
    }

    /// Those that were milled for other tables, or by another module.
    pub fn take_outdated(&self, now: &Recipe) -> Vec<MilledChunk> {
        let outdated: Vec<_> =
            self.held.borrow_mut().extract_if(.., |it| !it.recipe.is_as(now)).collect();
        if !outdated.is_empty() {
            self.in_mill.borrow_mut().forget();
        }
        outdated
    }
}
