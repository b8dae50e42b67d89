//! Opens the places that the config names for dead letters.

use std::sync::Arc;

use anyhow::Result;
use rowmill_clickhouse::dead_letter::DeadLetterTable;
use rowmill_engine::dead_letter::{DeadLetterSink, DeadLetters};
use rowmill_pubsub::dead_letter::DeadLetterTopic;

use super::unseen_topic::{REMEDY, UnseenTopic};
use crate::config::{DeadLetterConfig, SPARE_TABLE};

/// `pubsub` is called only if there is a topic.
pub async fn open_sinks(
    config: &DeadLetterConfig,
    clickhouse: &Arc<rowmill_clickhouse::Client>,
    pubsub: impl AsyncFnOnce() -> Result<rowmill_pubsub::Client>,
) -> Result<DeadLetters> {
    let mut sinks = Vec::<Box<dyn DeadLetterSink>>::new();
    if let Some(name) = &config.topic {
        let pubsub = pubsub().await?;
        let (topic, is_known) = DeadLetterTopic::open(pubsub.clone(), name).await?;
        let doubt = format!(
            "without roles/pubsub.viewer, whether {name} has a subscription is not checked"
        );
        // With a table, each letter is kept whatever the topic does.
        if is_known || config.topic_has_subscription || config.table.is_some() {
            if !is_known {
                pubsub.warn(doubt);
            }
            sinks.push(Box::new(topic));
        } else {
            pubsub.warn(format!(
                "{doubt}, so dead letters also go to the table {SPARE_TABLE}, or wait if that \
                 cannot be had: {REMEDY}"
            ));
            sinks.push(Box::new(UnseenTopic::new(topic, clickhouse.clone())));
        }
    }
    if let Some(name) = &config.table {
        // The table is written first, as repeats collapse there.
        sinks.insert(0, Box::new(DeadLetterTable::open(clickhouse.clone(), name).await?));
    }
    Ok(DeadLetters { sinks, telemetry: clickhouse.telemetry.clone() })
}
