//! Failures of a service, and the one rule for what follows each kind.

use std::fmt::Display;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use opentelemetry::KeyValue;

use crate::telemetry::{METRICS, Trouble};

/// Whose fault a failure is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It will pass: try again for ever, even at the start.
    Passing,
    /// The operator must act: refuse to start, or hold the messages and keep trying.
    Operator,
    /// The table changed under an insert: read it again.
    TableChanged,
    /// Some of the rows: find their messages and dead-letter those.
    Rows,
    /// A materialized view failed, possibly after the table took the rows.
    View,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub cause: Cause,
    /// Safe to log, except for [`Cause::Rows`], where it may quote values.
    pub message: String,
}

impl Failure {
    pub fn new(cause: Cause, message: impl Display) -> Self {
        Self { cause, message: format!("{message:#}") }
    }

    pub fn operator(message: impl Display) -> Self {
        Self::new(Cause::Operator, message)
    }

    /// The same, safe to log, for where no message can be blamed.
    pub fn without_values(self) -> Self {
        match (self.cause, self.message.split_once(". ")) {
            (Cause::Rows, Some((code, _))) => {
                Self::operator(format!("the server rejects the rows ({code})"))
            }
            _ => self,
        }
    }
}

/// Paces the attempts at one action, and reports the trouble until it is dropped.
pub struct Retry {
    action: &'static str,
    delays: ExponentialBackoff,
    trouble: Option<Trouble>,
}

impl Retry {
    const LONGEST_DELAY: Duration = Duration::from_secs(5);

    /// `action` completes "cannot …", and labels the metric.
    pub fn new(action: &'static str) -> Self {
        let delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(50))
            .with_max_delay(Self::LONGEST_DELAY)
            .with_jitter()
            .without_max_times();
        Self { action, delays: delays.build(), trouble: None }
    }

    pub async fn after(&mut self, failure: &Failure) {
        let action = self.action;
        METRICS.retries.add(1, &[KeyValue::new("action", action)]);
        let reason = failure.message.as_str();
        match failure.cause {
            Cause::Passing | Cause::TableChanged => {
                tracing::warn!(reason, "cannot {action}; trying again")
            }
            _ => tracing::error!(
                reason,
                "cannot {action}; holding the messages until this is mended"
            ),
        }
        self.trouble
            .get_or_insert_with(Trouble::start)
            .describe(format!("cannot {action}: {reason}"));
        tokio::time::sleep(self.delays.next().unwrap_or(Self::LONGEST_DELAY)).await;
    }
}

/// Tries until it works, whatever fails.
pub async fn persist<T, F>(action: &'static str, mut attempt: impl FnMut() -> F) -> T
where
    F: Future<Output = Result<T, Failure>>,
{
    let mut retry = Retry::new(action);
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(failure) => retry.after(&failure).await,
        }
    }
}

/// Waits out passing failures, and returns any other.
pub async fn patiently<T, F>(
    action: &'static str,
    mut attempt: impl FnMut() -> F,
) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    let mut retry = Retry::new(action);
    loop {
        match attempt().await {
            Err(failure) if matches!(failure.cause, Cause::Passing | Cause::TableChanged) => {
                retry.after(&failure).await
            }
            result => return result,
        }
    }
}

/// `run` waits for a service for ever, but a person wants an answer.
pub async fn briefly<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    const PATIENCE: Duration = Duration::from_secs(15);
    tokio::select! {
        result = work => result,
        troubles = async {
            tokio::time::sleep(PATIENCE).await;
            Trouble::lasting(Duration::ZERO)
        } => anyhow::bail!(
            "no answer in {PATIENCE:?}: check the services' addresses, and the network. {}",
            troubles.join("; ")
        ),
    }
}
