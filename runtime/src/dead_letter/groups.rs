//! Dead letters counted by their reason, whatever the values in it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rowmill_engine::dead_letter::DeadLetter;
use rowmill_rows::rejection::shorten;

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
            let start = &letter.message.data[..letter.message.data.len().min(2 * EXAMPLE_BYTES)];
            group.examples.push((
                letter.error.clone(),
                shorten(&String::from_utf8_lossy(start), EXAMPLE_BYTES),
            ));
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

/// Puts `…` for each quoted text, and for each word that starts with a digit.
fn without_values(error: &str) -> String {
    let mut plain = String::new();
    let mut characters = error.chars().peekable();
    while let Some(character) = characters.next() {
        let starts_word =
            !plain.ends_with(|before: char| before.is_alphanumeric() || before == '_');
        if starts_word && (character == '"' || character == '\'') {
            while let Some(inner) = characters.next().filter(|inner| *inner != character) {
                characters.next_if(|_| inner == '\\');
            }
        } else if starts_word && character.is_ascii_digit() {
            while characters
                .next_if(|next| next.is_alphanumeric() || ".-+".contains(*next))
                .is_some()
            {}
            plain.truncate(plain.trim_end_matches('-').len());
        } else {
            plain.push(character);
            continue;
        }
        plain.push('…');
    }
    plain
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_are_left_out_of_a_reason() {
        let reason =
            super::without_values(r#"column a1[7] cannot hold "x\"y": it's not -2.5e3 (UInt8)"#);
        assert_eq!(reason, "column a1[…] cannot hold …: it's not … (UInt8)");
    }
}
