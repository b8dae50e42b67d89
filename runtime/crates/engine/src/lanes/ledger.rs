//! One receipt for a chunk whose messages are in several lanes. A message is acked once every lane
//! has stored or rejected it.

use std::sync::{Arc, Mutex};

use crate::chunk::{Receipt, extract};
use crate::telemetry::{Metrics, Outcome};

pub struct Ledger {
    /// The source's, for the messages in `open`. `None` once those are all gone.
    receipt: Option<Box<dyn Receipt>>,
    /// The positions that have no verdict yet, in order.
    open: Vec<usize>,
    entries: Vec<Entry>,
    metrics: Arc<Metrics>,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    /// The lanes that have yet to answer.
    lanes: u32,
    is_rejected: bool,
    is_handed_back: bool,
}

/// One lane's right to a verdict on some of the ledger's messages.
struct LaneReceipt {
    ledger: Arc<Mutex<Ledger>>,
    positions: Vec<usize>,
}

impl Ledger {
    /// A receipt for each list of ascending positions. Every message must be in at least one.
    pub fn divide(
        receipt: Box<dyn Receipt>,
        messages: usize,
        lanes: Vec<Vec<usize>>,
        metrics: Arc<Metrics>,
    ) -> impl Iterator<Item = Box<dyn Receipt>> {
        let mut entries = vec![Entry::default(); messages];
        lanes.iter().flatten().for_each(|position| entries[*position].lanes += 1);
        let (receipt, open) = (Some(receipt), (0..messages).collect());
        let ledger = Arc::new(Mutex::new(Self { receipt, open, entries, metrics }));
        let receipt = move |positions| LaneReceipt { ledger: ledger.clone(), positions };
        lanes.into_iter().map(receipt).map(|receipt| Box::new(receipt) as _)
    }

    fn answer(&mut self, positions: &[usize], hands_back: bool) {
        for position in positions {
            let entry = &mut self.entries[*position];
            entry.lanes -= 1;
            entry.is_handed_back |= hands_back;
        }
        if let Some(receipt) = self.close(positions, Outcome::Stored) {
            receipt.ack();
        }
        if let Some(receipt) = self.close(positions, Outcome::Returned) {
            receipt.hand_back();
        }
    }

    /// Takes out those of `positions` that no lane has any more, and that end in this way.
    fn close(&mut self, positions: &[usize], outcome: Outcome) -> Option<Box<dyn Receipt>> {
        let is_returned = matches!(outcome, Outcome::Returned);
        let ends = |entry: Entry| entry.lanes == 0 && entry.is_handed_back == is_returned;
        let ending = || positions.iter().filter(|position| ends(self.entries[**position]));
        let count = ending().count();
        if count == 0 {
            return None;
        }
        // A dead letter is counted where it is kept.
        self.metrics.ended(outcome, ending().filter(|at| !self.entries[**at].is_rejected).count());
        if count == self.open.len() {
            self.open.clear();
            return self.receipt.take();
        }
        let in_receipt: Vec<_> = ending().flat_map(|at| self.open.binary_search(at)).collect();
        extract(&mut self.open, &in_receipt);
        Some(self.receipt.as_mut()?.take(&in_receipt))
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        let left = self.open.iter().filter(|at| !self.entries[**at].is_rejected).count();
        self.metrics.ended(Outcome::Returned, left);
    }
}

impl Receipt for LaneReceipt {
    fn take(&mut self, positions: &[usize]) -> Box<dyn Receipt> {
        let positions = extract(&mut self.positions, positions);
        Box::new(Self { ledger: self.ledger.clone(), positions })
    }

    fn ack(self: Box<Self>) {
        self.ledger.lock().unwrap().answer(&self.positions, false);
    }

    fn hand_back(self: Box<Self>) {
        self.ledger.lock().unwrap().answer(&self.positions, true);
    }

    fn count_rows(&self, stored: usize, held: usize) {
        self.ledger.lock().unwrap().receipt.iter().for_each(|it| it.count_rows(stored, held));
    }

    fn reject(&self, position: usize) -> bool {
        let entry = &mut self.ledger.lock().unwrap().entries[self.positions[position]];
        !std::mem::replace(&mut entry.is_rejected, true)
    }
}
