//! Shares a subscription's queue between calls, and turns its refusals into gRPC statuses.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use super::ack_id::AckId;
use super::faults::Faults;
use super::limits;
use super::proto::{self, ReceivedMessage};
use super::queue::{Counters, Puller, Queue, Refusal};

pub struct Subscription {
    pub settings: proto::Subscription,
    queue: Mutex<Queue>,
    changed: Notify,
}

impl Subscription {
    pub fn new(settings: proto::Subscription) -> Self {
        Self {
            queue: Mutex::new(Queue::new(settings.enable_exactly_once_delivery)),
            changed: Notify::new(),
            settings,
        }
    }

    pub fn counters(&self) -> Counters {
        self.queue.lock().counters()
    }

    /// Changes the queue, then lets waiting pullers look again.
    pub fn update<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let outcome = change(&mut self.queue.lock());
        self.changed.notify_waiters();
        outcome
    }

    /// Waits until there is something to deliver. Cancelling it leases nothing.
    pub async fn pull(&self, puller: &Puller) -> Vec<ReceivedMessage> {
        loop {
            let changed = self.changed.notified();
            let mut messages = self.queue.lock().pull(puller);
            if self.settings.dead_letter_policy.is_none() {
                messages.iter_mut().for_each(|message| message.delivery_attempt = 0);
            }
            if !messages.is_empty() {
                return messages;
            }
            changed.await;
        }
    }

    pub fn ack(&self, ack_ids: &[String], faults: &Faults) -> Result<(), Status> {
        self.for_each_id(ack_ids, faults, |queue, id| match fastrand::f64() < faults.forget_acks {
            true => Ok(()),
            false => queue.ack(id),
        })
    }

    pub fn modify_deadline(
        &self,
        ack_ids: &[String],
        seconds: i32,
        faults: &Faults,
    ) -> Result<(), Status> {
        let deadline = limits::deadline(seconds, limits::MODIFIED_DEADLINE_SECONDS)?;
        self.for_each_id(ack_ids, faults, |queue, id| queue.modify_deadline(id, deadline))
    }

    fn for_each_id(
        &self,
        ack_ids: &[String],
        faults: &Faults,
        apply: impl Fn(&mut Queue, AckId) -> Result<(), Refusal>,
    ) -> Result<(), Status> {
        let exactly_once = self.settings.enable_exactly_once_delivery;
        let mut ids: Vec<AckId> = ack_ids.iter().map(|id| id.parse()).collect::<Result<_, _>>()?;
        // Order matters between requests, not within one.
        ids.sort_unstable();
        let refused: Vec<_> = self.update(|queue| {
            let refusal = |id| match exactly_once && fastrand::f64() < faults.fail_acks {
                true => Some((id, Refusal::Unavailable)),
                false => Some((id, apply(queue, id).err()?)),
            };
            ids.into_iter().filter_map(refusal).collect()
        });
        match exactly_once && !refused.is_empty() {
            true => Err(refusal_status(&refused)),
            false => Ok(()),
        }
    }
}

fn refusal_status(refused: &[(AckId, Refusal)]) -> Status {
    let describe = |(id, refusal): &(AckId, Refusal)| {
        let reason = match refusal {
            Refusal::Stale => "PERMANENT_FAILURE_INVALID_ACK_ID",
            Refusal::OutOfOrder => "TRANSIENT_FAILURE_UNORDERED_ACK_ID",
            Refusal::Unavailable => "TRANSIENT_FAILURE_SERVICE_UNAVAILABLE",
        };
        (id.to_string(), reason.to_owned())
    };
    let reasons: HashMap<_, _> = refused.iter().map(describe).collect();
    let code = match refused.iter().any(|(_, refusal)| *refusal == Refusal::Stale) {
        true => Code::InvalidArgument,
        false => Code::Unavailable,
    };
    let details = ErrorDetails::with_error_info(
        "EXACTLY_ONCE_ACKID_FAILURE",
        "pubsub.googleapis.com",
        reasons,
    );
    Status::with_error_details(code, "some ack ids were not accepted", details)
}
