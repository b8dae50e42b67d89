use std::time::Duration;

use anyhow::{Context, Result};

const PATIENCE: Duration = Duration::from_secs(60);

/// Polls `condition` until it holds. After a minute, fails with a message that names `what`.
pub async fn wait_until(what: &str, mut condition: impl AsyncFnMut() -> bool) -> Result<()> {
    let poll = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.with_context(|| format!("waiting until {what}"))
}

/// Unlike a sleep, a delay of zero does not wait for the timer's next tick.
pub async fn delay(length: Duration) {
    if !length.is_zero() {
        tokio::time::sleep(length).await;
    }
}
