//! The messages whose ack the source has not accepted yet, to tell the age of the oldest.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rowmill_rows::message::Message;

use crate::chunk::extract;

/// The oldest is searched for when it is asked for, so a message costs only a copy of its time.
#[derive(Clone, Default)]
pub struct Unacked(Arc<Mutex<Groups>>);

#[derive(Default)]
struct Groups {
    next_id: u64,
    /// When each group came, and its messages' publish times.
    by_id: BTreeMap<u64, (Instant, Vec<i64>)>,
}

/// Some messages, which count as unacked until this is dropped.
pub struct AwaitedAck {
    all: Unacked,
    id: u64,
}

/// The two may be of different messages.
#[derive(Clone, Copy, Debug, Default)]
pub struct Oldest {
    pub since_publish: Duration,
    pub held: Duration,
}

impl Unacked {
    pub fn add(&self, messages: &[Message]) -> AwaitedAck {
        self.insert(Instant::now(), messages.iter().map(|it| it.publish_time_nanos).collect())
    }

    pub fn oldest(&self) -> Option<Oldest> {
        let groups = self.0.lock().unwrap();
        let groups = groups.by_id.values().filter(|(_, published)| !published.is_empty());
        let published = groups.clone().flat_map(|(_, published)| published).min()?;
        let held = groups.map(|(received, _)| received.elapsed()).max()?;
        Some(Oldest { since_publish: since(i128::from(*published)), held })
    }

    fn insert(&self, received: Instant, published: Vec<i64>) -> AwaitedAck {
        let mut groups = self.0.lock().unwrap();
        let id = groups.next_id;
        groups.next_id += 1;
        groups.by_id.insert(id, (received, published));
        AwaitedAck { all: self.clone(), id }
    }
}

impl AwaitedAck {
    /// Moves the messages at these ascending positions to one of their own.
    pub fn take(&self, positions: &[usize]) -> Self {
        let (received, taken) = {
            let mut groups = self.all.0.lock().unwrap();
            let (received, published) = groups.by_id.get_mut(&self.id).expect("kept until drop");
            (*received, extract(published, positions))
        };
        self.all.insert(received, taken)
    }
}

impl Drop for AwaitedAck {
    fn drop(&mut self) {
        self.all.0.lock().unwrap().by_id.remove(&self.id);
    }
}

/// Zero for a publish time that is ahead of our clock.
pub(super) fn since(publish_time_nanos: i128) -> Duration {
    let nanos = Timestamp::now().as_nanosecond() - publish_time_nanos;
    Duration::from_nanos(nanos.max(0) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_age_is_that_of_the_messages_that_are_left() {
        let now = Timestamp::now().as_nanosecond() as i64;
        let messages = [2, 9, 5].map(|hours| Message {
            publish_time_nanos: now - hours * 3_600_000_000_000,
            ..Message::default()
        });
        let unacked = Unacked::default();
        let hours = || unacked.oldest().map(|oldest| oldest.since_publish.as_secs() / 3600);
        let rest = unacked.add(&messages);
        let oldest = rest.take(&[1]);
        assert_eq!(hours(), Some(9));
        drop(oldest);
        assert_eq!(hours(), Some(5));
        drop(rest.take(&[0, 1]));
        assert_eq!(hours(), None);
    }
}
