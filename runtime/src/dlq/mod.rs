//! Reads dead letters back, from their table or from a subscription to their topic, and replays them.

mod groups;
mod replay;
mod selection;
mod subscription;
mod table;

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use jiff::Timestamp;

pub use self::groups::Groups;
pub use self::replay::{Tally, replay};
pub use self::selection::Selection;
use self::subscription::FromSubscription;
use self::table::FromTable;
use crate::config::Config;
use crate::dead_letter::DeadLetter;
use crate::failure::Failure;
use crate::message::Message;
use crate::{clickhouse, pubsub};

/// A dead letter as it was stored.
#[derive(Clone, Debug)]
pub struct Letter {
    /// The original, with its own id and publish time.
    pub message: Message,
    pub subscription: String,
    pub stage: String,
    pub column: String,
    pub error: String,
    pub failed_at: Timestamp,
}

impl From<DeadLetter> for Letter {
    fn from(DeadLetter { message, rejection, subscription, failed_at, .. }: DeadLetter) -> Self {
        let (stage, error) = (rejection.stage.name().into(), rejection.to_string());
        Self { message, subscription, stage, column: rejection.column, error, failed_at }
    }
}

/// An original's publish time, id and subscription. Two pipelines may both fail on one message.
type Key = (i64, Bytes, String);

fn key(message: &Message, subscription: &str) -> Key {
    (message.publish_time_nanos, Bytes::copy_from_slice(&message.id), subscription.into())
}

/// What the letters are read for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The start of each payload is enough.
    List,
    Replay,
}

pub enum Letters {
    Table(Box<FromTable>),
    Subscription(Box<FromSubscription>),
}

impl Letters {
    /// Only letters from before now are read, so that a pipeline that is still failing cannot
    /// keep the reading going.
    async fn open(config: &Config, subscription: Option<&str>, purpose: Purpose) -> Result<Self> {
        let pubsub = || pubsub::Client::new(&config.source.endpoint);
        let subscription = match (
            subscription,
            &config.dead_letter.table,
            &config.dead_letter.topic,
        ) {
            (Some(name), ..) => name.to_owned(),
            (None, Some(table), _) => {
                config.require_clickhouse()?;
                let client = clickhouse::Client::new(&config.clickhouse)?;
                return Ok(Self::Table(FromTable::open(client, table, purpose).await?.into()));
            }
            (None, None, Some(topic)) => {
                let listed = pubsub()?.subscriptions_of(topic).await.map_err(Failure::from)?;
                match listed.subscriptions.as_slice() {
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
        let topic = client.subscription(&subscription).await.map_err(Failure::from)?.topic;
        ensure!(
            config.dead_letter.topic.as_ref() == Some(&topic),
            "{subscription} reads {topic}, which is not dead_letter.topic: choose a subscription to \
             that, as a replay would store and ack whatever this one holds"
        );
        Ok(Self::Subscription(FromSubscription::new(client, subscription).into()))
    }

    /// `None` at the end.
    pub async fn next_page(&mut self) -> Result<Option<Vec<Letter>>> {
        match self {
            Self::Table(table) => table.next_page().await,
            Self::Subscription(subscription) => subscription.next_page().await,
        }
    }

    /// These letters are mended, and are not to be read again.
    async fn mark_replayed(&mut self, keys: &[Key]) {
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
