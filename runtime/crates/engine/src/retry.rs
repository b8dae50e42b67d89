//! The one rule for what follows each kind of failure.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use opentelemetry::KeyValue;

use crate::failure::{Cause, Failure};
use crate::telemetry::{Telemetry, Trouble};

/// Paces the attempts at one action, and reports the trouble until it is dropped.
pub struct Retry {
    telemetry: Telemetry,
    action: &'static str,
    delays: ExponentialBackoff,
    trouble: Option<Trouble>,
}

impl Retry {
    const LONGEST_DELAY: Duration = Duration::from_secs(5);

    /// `action` completes "cannot …", and labels the metric.
    pub fn new(telemetry: &Telemetry, action: &'static str) -> Self {
        let delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(50))
            .with_max_delay(Self::LONGEST_DELAY)
            .with_jitter()
            .without_max_times();
        Self { telemetry: telemetry.clone(), action, delays: delays.build(), trouble: None }
    }

    pub async fn after(&mut self, failure: &Failure) {
        tokio::time::sleep(self.note(failure)).await;
    }

    /// Reports the failure, and gives the time to wait.
    pub fn note(&mut self, failure: &Failure) -> Duration {
        let (action, Telemetry { metrics, health, .. }) = (self.action, &self.telemetry);
        metrics.note_activity();
        metrics.retries.add(1, &[KeyValue::new("action", action)]);
        let reason = failure.message.as_str();
        match failure.cause {
            Cause::Passing | Cause::TableChanged | Cause::Fenced => {
                tracing::warn!(reason, "cannot {action}; trying again")
            }
            _ => tracing::error!(
                reason,
                "cannot {action}; holding the messages until this is mended"
            ),
        }
        self.trouble
            .get_or_insert_with(|| health.start_trouble())
            .describe(format!("cannot {action}: {reason}"));
        self.delays.next().unwrap_or(Self::LONGEST_DELAY)
    }
}

impl Telemetry {
    /// Tries until it works, whatever fails.
    pub async fn persist<T, F>(&self, action: &'static str, mut attempt: impl FnMut() -> F) -> T
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut retry = Retry::new(self, action);
        loop {
            match attempt().await {
                Ok(value) => return value,
                Err(failure) => retry.after(&failure).await,
            }
        }
    }

    /// Waits out passing failures, and returns any other.
    pub async fn patiently<T, F>(
        &self,
        action: &'static str,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut retry = Retry::new(self, action);
        loop {
            match attempt().await {
                Err(failure)
                    if matches!(
                        failure.cause,
                        Cause::Passing | Cause::TableChanged | Cause::TooSlow
                    ) =>
                {
                    retry.after(&failure).await
                }
                result => return result,
            }
        }
    }

    /// `run` waits for a service for ever, but a person wants an answer.
    pub async fn briefly<T>(
        &self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        const PATIENCE: Duration = Duration::from_secs(15);
        tokio::select! {
            result = work => result,
            troubles = async {
                tokio::time::sleep(PATIENCE).await;
                self.health.troubles(Duration::ZERO)
            } => anyhow::bail!(
                "no answer in {PATIENCE:?}: check the services' addresses, and the network. {}",
                troubles.join("; ")
            ),
        }
    }
}
