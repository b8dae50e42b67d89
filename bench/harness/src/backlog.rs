//! Seeded messages, and what must become of them.

use fastrand::Rng;
use rowmill_devstack::events::{self, Event};
use rowmill_devstack::pubsub::Message;

const SEED: u64 = 1;

/// What messages are made from. Each event that is taken must end as a row or as a dead letter.
pub struct Source {
    events: Box<dyn Iterator<Item = Event>>,
    pub rng: Rng,
    pub events_taken: usize,
    pub events_spoilt: usize,
}

impl Source {
    pub fn event(&mut self) -> Event {
        self.events_taken += 1;
        self.events.next().expect("the series is endless")
    }
}

#[derive(Clone, Copy)]
pub struct Outcome {
    pub rows: usize,
    pub dead_letters: usize,
}

pub fn generate(make: fn(&mut Source) -> Message, count: usize) -> (Vec<Message>, Outcome) {
    let events = Box::new(events::generate(SEED));
    let mut source =
        Source { events, rng: Rng::with_seed(!SEED), events_taken: 0, events_spoilt: 0 };
    let messages = (0..count).map(|_| make(&mut source)).collect();
    let dead_letters = source.events_spoilt;
    (messages, Outcome { rows: source.events_taken - dead_letters, dead_letters })
}

pub fn json_lines(records: usize) -> Vec<u8> {
    let lines = events::generate(SEED).take(records).flat_map(|event| [event.json(), b"\n".into()]);
    lines.flatten().collect()
}
