//! How long an action has gone on failing, with no success in between.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

/// Failures make a stall once they span this long. A gap as long ends their streak.
const STALL: Duration = Duration::from_secs(300);

/// The times of the first failure since the last success, and of the latest.
#[derive(Default)]
pub struct Streak(Mutex<Option<(Instant, Instant)>>);

impl Streak {
    pub fn failed(&self) {
        let (mut streak, now) = (self.0.lock().unwrap(), Instant::now());
        let ongoing = streak.filter(|(_, latest)| latest.elapsed() < STALL);
        *streak = Some((ongoing.map_or(now, |(first, _)| first), now));
    }

    pub fn succeeded(&self) {
        *self.0.lock().unwrap() = None;
    }

    pub fn is_stalled(&self) -> bool {
        let streak = *self.0.lock().unwrap();
        streak.is_some_and(|(first, latest)| latest - first >= STALL && latest.elapsed() < STALL)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;
    use crate::budget::Budget;
    use crate::control::{Control, State};
    use crate::failure::Failure;
    use crate::retry::Retry;
    use crate::telemetry::Telemetry;

    async fn for_six_minutes(mut action: impl FnMut()) {
        for _ in 0..12 {
            action();
            sleep(Duration::from_secs(30)).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_pulls_or_acks_that_keep_failing_make_a_pipeline_stuck() {
        let telemetry = Telemetry::unexported();
        let (budget, delay) = (Budget::new(1 << 20), Duration::from_secs(1));
        let control = Control::new(budget, delay, Default::default(), telemetry.clone());
        control.mark_running();
        let mut retry = Retry::new(&telemetry, "insert");
        for_six_minutes(|| _ = retry.note(&Failure::operator("down"))).await;
        assert_ne!(control.state(), State::Stuck);

        for streak in [&telemetry.health.pulls, &telemetry.health.acks] {
            streak.failed();
            sleep(2 * STALL).await;
            streak.failed();
            assert_ne!(control.state(), State::Stuck);
            for_six_minutes(|| streak.failed()).await;
            assert_eq!(control.state(), State::Stuck);
            streak.succeeded();
            assert_ne!(control.state(), State::Stuck);
        }
    }
}
