//! This process's slots in the table of claims. One write and one read serve all that wait.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep_until};

use crate::failure::Failure;
use crate::store::{Claim, ClaimsSeen, ServerTime, Store, Unsettled};

/// How far the servers' clocks may differ or step back, in seconds.
pub const CLOCK_MARGIN: u64 = 3;
/// Lanes that flush together all call within this time.
const GATHERING: Duration = Duration::from_millis(1);
/// A release waits this long for a write that it can join, or for a claim that takes its slot.
pub const AT_LEISURE: Duration = Duration::from_millis(1500);
const MAX_ROUNDS_IN_FLIGHT: usize = 4;

type Answer = Result<Rc<ClaimsSeen>, Failure>;

#[derive(Default)]
pub struct Claims {
    slots: RefCell<Vec<Slot>>,
    sequence: Cell<u64>,
    /// When the next round is due.
    due: Cell<Option<Instant>>,
    is_sooner: Notify,
    /// By their ids and deadlines.
    fenced: RefCell<HashMap<(String, ServerTime), Fenced>>,
}

/// An insert that the fence would refuse by now.
struct Fenced {
    since: Instant,
    is_over: bool,
}

#[derive(Default)]
struct Slot {
    is_taken: bool,
    claim: Option<Claim>,
    /// Whether the next round is to write it.
    is_due: bool,
    waiting: Vec<oneshot::Sender<Answer>>,
}

impl Claims {
    pub fn take_slot(&self) -> u32 {
        let mut slots = self.slots.borrow_mut();
        let free = slots.iter().position(|slot| !slot.is_taken).unwrap_or_else(|| {
            slots.push(Slot::default());
            slots.len() - 1
        });
        slots[free].is_taken = true;
        free as u32
    }

    /// The claim is written with the next round, which begins `within` this time.
    pub fn set(&self, slot: u32, claim: Claim, within: Duration) {
        self.slots.borrow_mut()[slot as usize].claim = Some(claim);
        self.schedule(slot, within);
    }

    pub fn release(&self, slot: u32, within: Duration) {
        self.slots.borrow_mut()[slot as usize] = Slot::default();
        self.schedule(slot, within);
    }

    /// Writes the slot's claim anew, and then reads.
    pub async fn write_and_read(&self, slot: u32) -> Answer {
        let (answer, answered) = oneshot::channel();
        self.slots.borrow_mut()[slot as usize].waiting.push(answer);
        self.schedule(slot, GATHERING);
        answered.await.expect("rounds go on for as long as batches do")
    }

    /// Whether the insert can write no more: the fence would refuse it, and it is not past the fence.
    pub async fn is_over(&self, store: &impl Store, insert: &Unsettled, now: ServerTime) -> bool {
        let key = (insert.query_id.clone(), insert.deadline);
        if now <= insert.deadline + CLOCK_MARGIN {
            return false;
        } else if self.fenced.borrow().get(&key).is_some_and(|known| known.is_over) {
            // Asked only once, as two who ask at the same moment each find the id taken.
            return true;
        }
        let is_running = store.is_running(&insert.server_name, &insert.query_id).await;
        let mut fenced = self.fenced.borrow_mut();
        fenced.retain(|_, known| known.since.elapsed() < 100 * insert.longest);
        let known =
            fenced.entry(key).or_insert_with(|| Fenced { since: Instant::now(), is_over: false });
        // By our own clock, as the server's may have jumped ahead while the insert ran.
        known.is_over |=
            is_running.map_or(known.since.elapsed() > insert.longest, |is_running| !is_running);
        known.is_over
    }

    fn schedule(&self, slot: u32, within: Duration) {
        self.slots.borrow_mut()[slot as usize].is_due = true;
        let due = Instant::now() + within;
        if self.due.get().is_none_or(|scheduled| due < scheduled) {
            self.due.set(Some(due));
            self.is_sooner.notify_one();
        }
    }

    /// Runs the rounds, and never ends.
    pub async fn keep_writing(&self, store: &impl Store) {
        let mut rounds = FuturesUnordered::new();
        loop {
            let due = self.due.get().filter(|_| rounds.len() < MAX_ROUNDS_IN_FLIGHT);
            tokio::select! {
                biased;
                Some(()) = rounds.next() => {}
                () = self.is_sooner.notified() => {}
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    self.due.set(None);
                    rounds.push(self.round(store));
                }
            }
        }
    }

    /// Once no batch is written any more. Some releases may have been in a round that was cut short.
    pub async fn write_releases(&self, store: &impl Store) {
        self.slots.borrow_mut().iter_mut().for_each(|slot| slot.is_due = !slot.is_taken);
        self.round(store).await;
    }

    async fn round(&self, store: &impl Store) {
        let sequence = self.sequence.replace(self.sequence.get() + 1);
        let (mut written, mut asked, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
        for (slot, state) in (0..).zip(self.slots.borrow_mut().iter_mut()) {
            if std::mem::take(&mut state.is_due) {
                written.push((slot, state.claim.clone()));
                asked.extend((!state.waiting.is_empty()).then_some(slot));
                waiting.append(&mut state.waiting);
            }
        }
        if written.is_empty() {
            return;
        }
        let server = store.server();
        let wrote = store.write_claims(server, sequence, &written).await;
        if wrote.is_err() {
            written.iter().for_each(|(slot, _)| self.schedule(*slot, AT_LEISURE));
        }
        if waiting.is_empty() {
            return;
        }
        let read = async {
            wrote?;
            let mut seen = store.read_claims(server, &asked).await?;
            seen.own.retain(|own| own.sequence >= sequence);
            Ok(Rc::new(seen))
        };
        let answer = read.await;
        waiting.into_iter().for_each(|waiter| _ = waiter.send(answer.clone()));
    }
}
