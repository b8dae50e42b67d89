//! The windows and the rate limit, for all of a pipeline's subscriptions.

use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use rowmill_engine::budget::MESSAGE_OVERHEAD;
use rowmill_engine::chunk::Window;
use rowmill_engine::control::Control;
use rowmill_engine::failure::Failure;
use tokio_util::task::TaskTracker;

use crate::config::SourceConfig;
use crate::windows::Windows;

#[derive(Clone)]
pub struct Intake {
    pub control: Arc<Control>,
    /// How long a few messages wait for more to share their chunk.
    pub linger: Duration,
    pub(crate) streams: usize,
    pub(crate) windows: Windows,
    /// With the most messages that it lets through at once.
    pub(crate) rate: Option<(Arc<DefaultDirectRateLimiter>, NonZeroU32)>,
    /// Why Pub/Sub would not let the pipeline start.
    failure: Arc<OnceLock<Failure>>,
    pub(crate) tasks: TaskTracker,
}

impl Intake {
    /// `max_delay` is how long a batch may wait.
    pub fn new(config: &SourceConfig, max_delay: Duration, control: Arc<Control>) -> Self {
        let (streams, per_second) = (config.streams.get(), config.max_messages_per_second);
        let all_streams = streams * config.subscription.len().max(1);
        let bytes = control.budget.share();
        let mut messages = bytes / MESSAGE_OVERHEAD;
        if let Some(per_second) = per_second {
            let seconds = max_delay.as_secs() as usize + 3;
            messages = messages.min(per_second.get() as usize * seconds);
        }
        let rate = per_second.map(|per_second| {
            let burst = NonZeroU32::new(per_second.get() / 10).unwrap_or(NonZeroU32::MIN);
            (Arc::new(RateLimiter::direct(Quota::per_second(per_second).allow_burst(burst))), burst)
        });
        Self {
            windows: Windows::new(Window { messages, bytes }, all_streams, control.budget.clone()),
            linger: (max_delay / 10).min(Duration::from_millis(25)),
            failure: Arc::default(),
            tasks: TaskTracker::new(),
            control,
            streams,
            rate,
        }
    }

    /// Waits until every ack is answered. Fails if Pub/Sub refused the first pull.
    pub async fn finish(&self) -> anyhow::Result<()> {
        self.tasks.close();
        self.tasks.wait().await;
        self.failure.get().map_or(Ok(()), |failure| Err(anyhow::anyhow!("{failure}")))
    }

    pub(crate) fn refuse_start(&self, failure: Failure) {
        _ = self.failure.set(failure);
        self.control.stop.cancel();
    }
}
