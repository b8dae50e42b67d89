//! Dead letters counted by their reason, whatever the values in it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rowmill_engine::dead_letter::DeadLetter;
use rowmill_rows::decode::Payload;
use rowmill_rows::message::Message;
use rowmill_rows::rejection::{shorten, without_values};

const EXAMPLE_BYTES: usize = 200;

#[derive(Default)]
pub struct Groups(BTreeMap<(String, String), Group>);

pub struct Group {
    pub count: u64,
    pub first: Timestamp,
    pub last: Timestamp,
    /// The error and the start of the payload.
    pub examples: Vec<(String, String)>,
}

impl Groups {
    pub fn add(&mut self, letter: &DeadLetter, examples: usize) {
        let at = letter.failed_at;
        let group = self.0.entry((letter.stage.clone(), without_values(&letter.error)));
        let group = group.or_insert(Group { count: 0, first: at, last: at, examples: Vec::new() });
        (group.count, group.first, group.last) =
            (group.count + 1, group.first.min(at), group.last.max(at));
        if group.examples.len() < examples {
            group.examples.push((letter.error.clone(), example(&letter.message)));
        }
    }

    pub fn total(&self) -> u64 {
        self.0.values().map(|group| group.count).sum()
    }

    /// Each with its stage and reason, the largest first.
    pub fn largest_first(&self) -> Vec<(&(String, String), &Group)> {
        let mut groups: Vec<_> = self.0.iter().collect();
        groups.sort_by_key(|(_, group)| std::cmp::Reverse(group.count));
        groups
    }
}

/// The start of the payload: as JSON if it can be decoded, and otherwise as it is.
fn example(message: &Message) -> String {
    let decoded = Payload::open(&message.data, &message.encoding).and_then(|payload| {
        payload.json().map_or_else(|| payload.to_json(), |text| Ok(text.to_vec()))
    });
    let bytes = decoded.as_deref().unwrap_or(&message.data);
    shorten(&String::from_utf8_lossy(&bytes[..bytes.len().min(2 * EXAMPLE_BYTES)]), EXAMPLE_BYTES)
}
