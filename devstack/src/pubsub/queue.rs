//! One subscription's messages and leases: the delivery rules, with no I/O.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::ack_id::AckId;
use super::proto::ReceivedMessage;

const RESPONSE_MESSAGES: usize = 1000;
const RESPONSE_BYTES: usize = 1 << 20;

/// What has happened on a subscription.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Messages sent to subscribers, redeliveries included.
    pub deliveries: usize,
    pub redeliveries: usize,
    /// Messages that are done with and will not be sent again.
    pub acked: usize,
    pub nacked: usize,
    /// Messages under a lease now.
    pub outstanding: usize,
    /// Messages not yet acked, the outstanding ones included.
    pub backlog: usize,
    pub streams_opened: usize,
}

/// Why an exactly-once subscription refuses an ack id.
#[derive(Clone, Copy, PartialEq)]
pub enum Refusal {
    Stale,
    OutOfOrder,
    Unavailable,
}

#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub messages: usize,
    pub bytes: usize,
}

/// Who asks for messages, and on which terms.
pub struct Puller {
    /// The stream whose leases count against `window`; none for a unary pull.
    pub stream: Option<usize>,
    pub window: Amount,
    pub deadline: Duration,
}

struct Entry {
    encoded: Bytes,
    key: Option<Arc<str>>,
    attempts: u32,
    acked: bool,
    published: Instant,
}

struct Lease {
    stream: Option<usize>,
    expires: Instant,
}

/// An ordering key's messages, from its oldest unacked one on.
#[derive(Default)]
struct Sequence {
    positions: VecDeque<usize>,
    leased: usize,
}

#[derive(Default)]
pub struct Queue {
    exactly_once: bool,
    /// While this is set, nothing is delivered.
    pub withheld: bool,
    entries: Vec<Entry>,
    /// Candidates for delivery. The first message of a sequence stands for all of it.
    ready: VecDeque<usize>,
    leases: HashMap<usize, Lease>,
    sequences: HashMap<Arc<str>, Sequence>,
    held_by_stream: Vec<Amount>,
    counters: Counters,
    /// For each message that is done with, the time from its publishing to its ack.
    pub ack_delays: Vec<Duration>,
}

impl Queue {
    pub fn new(exactly_once: bool) -> Self {
        Self { exactly_once, ..Self::default() }
    }

    pub fn counters(&self) -> Counters {
        Counters {
            outstanding: self.leases.len(),
            backlog: self.entries.len() - self.counters.acked,
            streams_opened: self.held_by_stream.len(),
            ..self.counters
        }
    }

    pub fn open_stream(&mut self) -> usize {
        self.held_by_stream.push(Amount::default());
        self.held_by_stream.len() - 1
    }

    pub fn push(&mut self, encoded: Bytes, key: Option<&str>) {
        let position = self.entries.len();
        let key = key.map(Arc::<str>::from);
        if let Some(key) = &key {
            let sequence = self.sequences.entry(key.clone()).or_default();
            sequence.positions.push_back(position);
        }
        self.entries.push(Entry {
            encoded,
            key,
            attempts: 0,
            acked: false,
            published: Instant::now(),
        });
        self.ready.push_back(position);
    }

    /// Leases as many messages as fit one response and the puller's window.
    pub fn pull(&mut self, puller: &Puller) -> Vec<ReceivedMessage> {
        let held = puller.stream.map_or(Amount::default(), |id| self.held_by_stream[id]);
        let max_messages = RESPONSE_MESSAGES.min(puller.window.messages - held.messages);
        let mut bytes_left = RESPONSE_BYTES.min(puller.window.bytes.saturating_sub(held.bytes));
        let expires = Instant::now() + puller.deadline;
        let mut response = Vec::new();
        while !self.withheld
            && response.len() < max_messages
            && bytes_left > 0
            && let Some(first) = self.ready.pop_front()
        {
            for position in self.deliverable_from(first, max_messages - response.len()) {
                let stream = puller.stream;
                let delivery = self.lease(position, Lease { stream, expires });
                bytes_left = bytes_left.saturating_sub(delivery.message.len());
                response.push(delivery);
                if bytes_left == 0 {
                    break;
                }
            }
        }
        response
    }

    /// A sequence goes out only while none of it is leased, and then acked messages go again too.
    fn deliverable_from(&self, first: usize, limit: usize) -> Vec<usize> {
        let entry = &self.entries[first];
        match entry.key.as_ref().map(|key| &self.sequences[key]) {
            None if !entry.acked => vec![first],
            Some(sequence)
                if sequence.leased == 0 && sequence.positions.front() == Some(&first) =>
            {
                sequence.positions.iter().copied().take(limit).collect()
            }
            _ => Vec::new(),
        }
    }

    fn lease(&mut self, position: usize, lease: Lease) -> ReceivedMessage {
        if let Some(sequence) = self.sequence_of(position) {
            sequence.leased += 1;
        }
        let entry = &mut self.entries[position];
        entry.acked = false;
        entry.attempts += 1;
        self.counters.deliveries += 1;
        self.counters.redeliveries += usize::from(entry.attempts > 1);
        if let Some(stream) = lease.stream {
            self.held_by_stream[stream].messages += 1;
            self.held_by_stream[stream].bytes += entry.encoded.len();
        }
        self.leases.insert(position, lease);
        let attempt = entry.attempts;
        ReceivedMessage {
            ack_id: AckId { position, attempt }.to_string(),
            message: entry.encoded.clone(),
            delivery_attempt: attempt as i32,
        }
    }

    pub fn ack(&mut self, id: AckId) -> Result<(), Refusal> {
        let entry = self.entries.get(id.position).ok_or(Refusal::Stale)?;
        if entry.acked {
            // Repeating an ack is harmless, as its first answer may have been lost.
            return (entry.attempts == id.attempt).then_some(()).ok_or(Refusal::Stale);
        }
        if self.exactly_once {
            self.live_lease(id)?;
            let sequence = self.sequence_of(id.position);
            if sequence.is_some_and(|sequence| sequence.positions[0] != id.position) {
                return Err(Refusal::OutOfOrder);
            }
        }
        self.release(id.position);
        self.entries[id.position].acked = true;
        match self.entries[id.position].key.clone() {
            None => self.retire(id.position),
            Some(key) => self.advance(&key),
        }
        Ok(())
    }

    pub fn modify_deadline(&mut self, id: AckId, deadline: Duration) -> Result<(), Refusal> {
        self.live_lease(id)?.expires = Instant::now() + deadline;
        if deadline.is_zero() {
            self.counters.nacked += 1;
            self.requeue(vec![id.position]);
        }
        Ok(())
    }

    pub fn expire_due(&mut self) {
        let now = Instant::now();
        let due = self.leases.iter().filter(|(_, lease)| lease.expires <= now);
        self.requeue(due.map(|(&position, _)| position).collect());
    }

    pub fn expire_all(&mut self) {
        self.requeue(self.leases.keys().copied().collect());
    }

    fn live_lease(&mut self, id: AckId) -> Result<&mut Lease, Refusal> {
        let lease = self.leases.get_mut(&id.position).ok_or(Refusal::Stale)?;
        let newest = self.entries[id.position].attempts == id.attempt;
        (newest && lease.expires > Instant::now()).then_some(lease).ok_or(Refusal::Stale)
    }

    fn requeue(&mut self, positions: Vec<usize>) {
        for &position in &positions {
            match self.entries[position].key.clone() {
                None => {
                    self.release(position);
                    self.ready.push_front(position);
                }
                Some(key) => self.rewind(&key, position),
            }
        }
        // Mixed with fresh messages, so that a redelivery never rebuilds the batch it came from.
        let mixed = self.ready.len().min(2 * positions.len());
        for place in 1..mixed {
            self.ready.swap(place, fastrand::usize(..=place));
        }
    }

    /// Takes back a message together with its key's later ones.
    fn rewind(&mut self, key: &str, from: usize) {
        if !self.leases.contains_key(&from) {
            return;
        }
        let last_batch = self.sequences[key].positions.iter().take(RESPONSE_MESSAGES);
        let taken_back: Vec<_> = last_batch.copied().filter(|&at| at >= from).collect();
        for position in taken_back {
            self.release(position);
            self.entries[position].acked = false;
        }
        self.advance(key);
    }

    /// Retires a sequence's leading acked messages, and offers the rest once none is leased.
    fn advance(&mut self, key: &str) {
        while let Some(&first) = self.sequences[key].positions.front() {
            if !self.entries[first].acked {
                if self.sequences[key].leased == 0 {
                    self.ready.push_back(first);
                }
                return;
            }
            self.sequence_of(first).and_then(|sequence| sequence.positions.pop_front());
            self.retire(first);
        }
    }

    fn retire(&mut self, position: usize) {
        self.entries[position].encoded = Bytes::new();
        self.counters.acked += 1;
        self.ack_delays.push(self.entries[position].published.elapsed());
    }

    fn release(&mut self, position: usize) {
        let Some(lease) = self.leases.remove(&position) else {
            return;
        };
        if let Some(stream) = lease.stream {
            self.held_by_stream[stream].messages -= 1;
            self.held_by_stream[stream].bytes -= self.entries[position].encoded.len();
        }
        if let Some(sequence) = self.sequence_of(position) {
            sequence.leased -= 1;
        }
    }

    fn sequence_of(&mut self, position: usize) -> Option<&mut Sequence> {
        self.sequences.get_mut(self.entries[position].key.as_ref()?)
    }
}
