//! Opens the places that the config names for dead letters.

use std::sync::Arc;

use anyhow::Result;
use rowmill_clickhouse::dead_letter::DeadLetterTable;
use rowmill_engine::dead_letter::{DeadLetterSink, DeadLetters};
use rowmill_pubsub::dead_letter::DeadLetterTopic;

use crate::config::DeadLetterConfig;

/// `pubsub` is called only if there is a topic.
pub async fn open_sinks(
    config: &DeadLetterConfig,
    clickhouse: &Arc<rowmill_clickhouse::Client>,
    pubsub: impl AsyncFnOnce() -> Result<rowmill_pubsub::Client>,
) -> Result<DeadLetters> {
    let mut sinks = Vec::<Box<dyn DeadLetterSink>>::new();
    if let Some(name) = &config.topic {
        sinks.push(Box::new(DeadLetterTopic::open(pubsub().await?, name).await?));
    }
    if let Some(name) = &config.table {
        // The table is written first, as repeats collapse there.
        sinks.insert(0, Box::new(DeadLetterTable::open(clickhouse.clone(), name).await?));
    }
    Ok(DeadLetters { sinks, telemetry: clickhouse.telemetry.clone() })
}
