//! What happened in the last minute, for `status`, which has no time series to ask.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const WINDOW_SECONDS: u64 = 60;

/// A tally for each of the last seconds in which something happened.
pub(super) struct Recent<T> {
    started: Instant,
    tallies: VecDeque<(u64, T)>,
}

impl<T: Default> Recent<T> {
    pub fn new(started: Instant) -> Self {
        Self { started, tallies: VecDeque::new() }
    }

    pub fn tally(&mut self, now: Instant) -> &mut T {
        let second = (now - self.started).as_secs();
        if self.tallies.back().is_none_or(|(last, _)| *last < second) {
            self.tallies.retain(|(earlier, _)| earlier + WINDOW_SECONDS > second);
            self.tallies.push_back((second, T::default()));
        }
        let last = self.tallies.len() - 1;
        &mut self.tallies[last].1
    }

    /// The tallies, and the time that they cover.
    pub fn window(&self, now: Instant) -> (impl Iterator<Item = &T>, Duration) {
        let age = now - self.started;
        let first = (age.as_secs() + 1).saturating_sub(WINDOW_SECONDS);
        let tallies = self.tallies.iter().filter(move |(second, _)| *second >= first);
        (tallies.map(|(_, tally)| tally), age - Duration::from_secs(first))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_grows_to_a_minute_and_then_forgets() {
        let start = Instant::now();
        let at = |seconds: f64| start + Duration::from_secs_f64(seconds);
        let read = |recent: &Recent<u32>, seconds| {
            let (tallies, window) = recent.window(at(seconds));
            (tallies.sum::<u32>(), window.as_secs_f64())
        };
        let mut recent = Recent::<u32>::new(start);
        *recent.tally(at(0.5)) += 7;
        assert_eq!(read(&recent, 2.0), (7, 2.0));
        (1..200).for_each(|second| *recent.tally(at(second.into())) += 2);
        assert_eq!((read(&recent, 199.5), recent.tallies.len()), ((120, 59.5), 60));
        assert_eq!(read(&recent, 229.5), (60, 59.5));
        assert_eq!(read(&recent, 300.5), (0, 59.5));
    }
}
