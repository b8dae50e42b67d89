//! Connects to all that a config names, and checks that the parts fit together.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use rowmill_engine::telemetry::Telemetry;
use rowmill_pubsub::Subscription;

use crate::config::Config;

pub struct Services {
    pub clickhouse: Arc<rowmill_clickhouse::Client>,
    pub pubsub: rowmill_pubsub::Client,
    pub subscriptions: Vec<Subscription>,
}

impl Services {
    /// Waits for as long as Pub/Sub cannot be reached.
    pub async fn connect(config: &Config, telemetry: &Telemetry) -> Result<Self> {
        let clickhouse =
            Arc::new(rowmill_clickhouse::Client::new(&config.clickhouse, telemetry.clone())?);
        let pubsub = rowmill_pubsub::Client::new(&config.source.endpoint, telemetry.clone())?;
        let subscriptions = config
            .source
            .subscription
            .iter()
            .map(|name| Subscription::open(&pubsub, name, &config.source));
        let subscriptions = try_join_all(subscriptions).await?;
        for Subscription { name, details, .. } in &subscriptions {
            ensure!(
                config.dead_letter.topic.as_ref() != Some(&details.topic),
                "dead_letter.topic is the topic of {name}, so dead letters would go round for ever: use another"
            );
        }
        Ok(Self { clickhouse, pubsub, subscriptions })
    }
}
