//! How many of the latest messages have failed.

use std::collections::VecDeque;

use foldhash::HashSet;
use rowmill_rows::message::Message;
use twox_hash::XxHash3_64;

/// No share counts before so many messages.
pub const ENOUGH: usize = 1000;
const LATEST: usize = 10_000;
/// More than the default budget holds, so that a message that is held is known when it comes again.
const REMEMBERED: usize = 300_000;

#[derive(Default)]
pub struct Tally {
    /// Messages and failures, in groups that were judged together.
    groups: VecDeque<(usize, usize)>,
    messages: usize,
    failures: usize,
    ever: usize,
    /// It stays above any share until so many messages are counted again.
    awaited: usize,
    /// The ids of those that failed, so that a redelivery does not count.
    known: HashSet<u64>,
}

impl Tally {
    pub fn note<'a>(&mut self, passed: usize, failed: impl IntoIterator<Item = &'a Message>) {
        if self.known.len() > REMEMBERED {
            self.known.clear();
        }
        let is_new = |message: &&Message| self.known.insert(XxHash3_64::oneshot(&message.id));
        let failed = failed.into_iter().filter(is_new).count();
        self.groups.extend((passed + failed > 0).then_some((passed + failed, failed)));
        self.messages += passed + failed;
        self.ever += passed + failed;
        self.failures += failed;
        while let Some((messages, failures)) =
            self.groups.pop_front_if(|(oldest, _)| self.messages - *oldest >= LATEST)
        {
            self.messages -= messages;
            self.failures -= failures;
        }
    }

    pub fn is_above(&self, share: f64) -> bool {
        self.messages < self.awaited
            || self.ever >= ENOUGH && self.failures as f64 > share * self.messages as f64
    }

    /// For when so many of the messages that failed are to be judged anew.
    pub fn begin_again(&mut self, messages: usize) {
        *self = Self { ever: self.ever, awaited: messages.min(ENOUGH), ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(ids: std::ops::Range<u32>) -> Vec<Message> {
        ids.map(|id| Message { id: id.to_string().into(), ..Message::default() }).collect()
    }

    #[test]
    fn only_the_latest_messages_count_and_each_of_them_once() {
        let mut tally = Tally::default();
        (0..5).for_each(|_| tally.note(0, &messages(0..999)));
        assert!(!tally.is_above(0.5), "too few");
        tally.note(1, []);
        assert!(tally.is_above(0.5) && !tally.is_above(1.0));

        (0..1000).for_each(|_| tally.note(100, []));
        tally.note(0, &messages(1000..6000));
        assert!(!tally.is_above(0.5));
        tally.note(0, &messages(6000..6100));
        assert!(tally.is_above(0.5));
    }
}
