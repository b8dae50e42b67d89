//! Connects to all that a config names, and checks that the parts fit together.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;

use crate::catalog::Catalog;
use crate::config::Config;
use crate::dead_letter::DeadLetters;
use crate::pubsub::Subscription;
use crate::{clickhouse, pubsub};

pub struct Services {
    pub clickhouse: Arc<clickhouse::Client>,
    pub pubsub: pubsub::Client,
    pub subscriptions: Vec<Subscription>,
}

impl Services {
    /// Waits for as long as Pub/Sub cannot be reached.
    pub async fn connect(config: &Config) -> Result<Self> {
        let clickhouse = Arc::new(clickhouse::Client::new(&config.clickhouse)?);
        let pubsub = pubsub::Client::new(&config.source.endpoint)?;
        let subscriptions =
            config.source.subscription.iter().map(|name| Subscription::open(&pubsub, name, config));
        let subscriptions = try_join_all(subscriptions).await?;
        for Subscription { name, details, .. } in &subscriptions {
            ensure!(
                config.dead_letter.topic.as_ref() != Some(&details.topic),
                "dead_letter.topic is the topic of {name}, so dead letters would go round for ever: use another"
            );
        }
        Ok(Self { clickhouse, pubsub, subscriptions })
    }

    /// What stops the source from keeping its half of exactly-once, if anything does.
    pub fn source_obstacle(&self, config: &Config) -> Option<String> {
        if config.push.is_some() {
            return Some("push may give one message to two replicas at once; pull from an exactly-once subscription instead".into());
        }
        let Subscription { name, .. } =
            self.subscriptions.iter().find(|each| !each.details.enable_exactly_once_delivery)?;
        Some(format!(
            "two replicas could hold one message of {name}; run `gcloud pubsub subscriptions update {name} --enable-exactly-once-delivery`"
        ))
    }

    pub fn catalog(&self, config: &Config) -> Catalog {
        Catalog::new(config, self.source_obstacle(config))
    }

    pub async fn dead_letters(&self, config: &Config) -> Result<DeadLetters> {
        let topic = config.dead_letter.topic.as_deref().map(|name| (self.pubsub.clone(), name));
        let table = config.dead_letter.table.as_deref().map(|name| (self.clickhouse.clone(), name));
        DeadLetters::open(topic, table).await
    }
}
