//! Reads dead letters back, from their table or from a subscription to their topic.

use anyhow::{Result, bail, ensure};
use rowmill_clickhouse::dead_letter::{Purpose, TableLetters};
use rowmill_engine::dead_letter::{DeadLetter, LetterKey};
use rowmill_engine::failure::Failure;
use rowmill_engine::telemetry::Telemetry;
use rowmill_pubsub::dead_letter::SubscriptionLetters;

use crate::config::Config;

pub enum Letters {
    Table(Box<TableLetters>),
    Subscription(Box<SubscriptionLetters>),
}

impl Letters {
    /// Only letters from before now are read, so that a pipeline that is still failing cannot
    /// keep the reading going.
    pub(super) async fn open(
        config: &Config,
        subscription: Option<&str>,
        purpose: Purpose,
        telemetry: &Telemetry,
    ) -> Result<Self> {
        let pubsub = || rowmill_pubsub::Client::new(&config.source.endpoint, telemetry.clone());
        let subscription = match (
            subscription,
            &config.dead_letter.table,
            &config.dead_letter.topic,
        ) {
            (Some(name), ..) => name.to_owned(),
            (None, Some(table), _) => {
                config.require_clickhouse()?;
                let client =
                    rowmill_clickhouse::Client::new(&config.clickhouse, telemetry.clone())?;
                return Ok(Self::Table(TableLetters::open(client, table, purpose).await?.into()));
            }
            (None, None, Some(topic)) => {
                let listed =
                    pubsub()?.admin.subscriptions_of(topic).await.map_err(Failure::from)?;
                match listed.as_slice() {
                    [only] => only.clone(),
                    all => bail!(
                        "choose one of the subscriptions of {topic} with --subscription: {all:?}"
                    ),
                }
            }
            (None, None, None) => {
                bail!("set dead_letter.table or dead_letter.topic, to say where the letters are")
            }
        };
        // This also shows that Pub/Sub answers: a pull that hangs looks like an empty subscription.
        let client = pubsub()?;
        let topic = client.admin.subscription(&subscription).await.map_err(Failure::from)?.topic;
        ensure!(
            config.dead_letter.topic.as_ref() == Some(&topic),
            "{subscription} reads {topic}, which is not dead_letter.topic: choose a subscription to \
             that, as a replay would store and ack whatever this one holds"
        );
        Ok(Self::Subscription(SubscriptionLetters::new(client, subscription).into()))
    }

    /// `None` at the end.
    pub async fn next_page(&mut self) -> Result<Option<Vec<DeadLetter>>> {
        match self {
            Self::Table(table) => table.next_page().await,
            Self::Subscription(subscription) => subscription.next_page().await,
        }
    }

    /// These letters are mended, and are not to be read again.
    pub(super) async fn mark_replayed(&mut self, keys: &[LetterKey]) {
        match self {
            Self::Table(table) => table.mark_replayed(keys).await,
            Self::Subscription(subscription) => subscription.ack(keys),
        }
    }

    /// Leaves all other letters as they were.
    pub async fn close(self) {
        if let Self::Subscription(subscription) = self {
            subscription.hand_back().await;
        }
    }
}
