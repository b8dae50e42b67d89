//! Rejections counted by their kind, so that the commonest of late can be named.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rowmill_rows::rejection::{Rejection, shorten};
use serde::{Deserialize, Serialize};

const KINDS_KEPT: usize = 64;
const KINDS_SHOWN: usize = 5;
const MAX_TEXT_BYTES: usize = 300;
/// A failure's weight halves in this time, so that a new fault soon outranks an old one.
const HALF_LIFE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Failures(Mutex<Vec<Tally>>);

/// One kind of failure. It quotes no value, so it may be logged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommonFailure {
    pub stage: String,
    pub column: Option<String>,
    pub reason: String,
    /// How many have failed so, since the kind was last pushed out by others.
    pub messages: u64,
    pub last_seconds_ago: f64,
}

struct Tally {
    kind: (&'static str, String, String),
    messages: u64,
    last: Instant,
    /// As it was at `last`.
    weight: f64,
}

impl Failures {
    pub fn note(&self, rejection: &Rejection) {
        self.note_at(rejection, Instant::now());
    }

    /// The few that weigh most, the heaviest first.
    pub fn commonest(&self) -> Vec<CommonFailure> {
        self.commonest_at(Instant::now())
    }

    fn note_at(&self, rejection: &Rejection, now: Instant) {
        let kind = (
            rejection.stage.name(),
            shorten(rejection.column_name(), MAX_TEXT_BYTES),
            shorten(&rejection.gist(), MAX_TEXT_BYTES),
        );
        let mut tallies = self.0.lock().unwrap();
        if let Some(tally) = tallies.iter_mut().find(|tally| tally.kind == kind) {
            (tally.weight, tally.last) = (tally.weight_at(now) + 1.0, now);
            tally.messages += 1;
            return;
        }
        if tallies.len() == KINDS_KEPT {
            // Half go at once, so that a new kind has time to gain weight before the next cull.
            rank(&mut tallies, now);
            tallies.truncate(KINDS_KEPT / 2);
        }
        tallies.push(Tally { kind, messages: 1, last: now, weight: 1.0 });
    }

    fn commonest_at(&self, now: Instant) -> Vec<CommonFailure> {
        let mut tallies = self.0.lock().unwrap();
        rank(&mut tallies, now);
        let report =
            |Tally { kind: (stage, column, reason), messages, last, .. }: &Tally| CommonFailure {
                stage: (*stage).into(),
                column: (!column.is_empty()).then(|| column.clone()),
                reason: reason.clone(),
                messages: *messages,
                last_seconds_ago: (now - *last).as_secs_f64(),
            };
        tallies.iter().take(KINDS_SHOWN).map(report).collect()
    }
}

impl Tally {
    fn weight_at(&self, now: Instant) -> f64 {
        self.weight * (-(now - self.last).div_duration_f64(HALF_LIFE)).exp2()
    }
}

fn rank(tallies: &mut [Tally], now: Instant) {
    tallies.sort_by(|a, b| b.weight_at(now).total_cmp(&a.weight_at(now)));
}

impl std::fmt::Display for CommonFailure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { stage, reason, .. } = self;
        match &self.column {
            Some(column) => write!(formatter, "{stage}, column {column}: {reason}"),
            None => write!(formatter, "{stage}: {reason}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_column(column: &str) -> Box<Rejection> {
        Rejection::unfit("it is out of range").within(column)
    }

    fn ranking(failures: &Failures, now: Instant) -> Vec<(String, u64)> {
        let commonest = failures.commonest_at(now).into_iter();
        commonest.map(|it| (it.column.unwrap(), it.messages)).collect()
    }

    #[test]
    fn a_new_fault_outranks_a_larger_old_one() {
        let (failures, start) = (Failures::default(), Instant::now());
        (0..1000).for_each(|_| failures.note_at(&in_column("old"), start));
        let (soon, later) = (start + HALF_LIFE, start + 10 * HALF_LIFE);
        (0..5).for_each(|_| failures.note_at(&in_column("new"), soon));
        assert_eq!(ranking(&failures, soon), [("old".into(), 1000), ("new".into(), 5)]);
        (0..5).for_each(|_| failures.note_at(&in_column("new"), later));
        assert_eq!(ranking(&failures, later), [("new".into(), 10), ("old".into(), 1000)]);
    }

    #[test]
    fn endless_rare_kinds_neither_grow_the_list_nor_hide_a_common_one() {
        let (failures, now) = (Failures::default(), Instant::now());
        for number in 0..2000 {
            failures.note_at(&in_column(&format!("rare{number}")), now);
            if number >= 1000 && number % 4 == 0 {
                failures.note_at(&in_column("common"), now);
            }
            assert!(failures.0.lock().unwrap().len() <= KINDS_KEPT);
        }
        assert_eq!(ranking(&failures, now)[0], ("common".into(), 250));
    }
}
