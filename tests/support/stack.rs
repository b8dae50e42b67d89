//! One test's own Pub/Sub server, database and config.

use std::path::PathBuf;

use anyhow::Result;
use rowmill_devstack::clickhouse::{Database, Proxy};
use rowmill_devstack::otlp::Receiver;
use rowmill_devstack::pubsub::{Counters, Message, Server, SubscriptionOptions};
use tempfile::TempDir;
use tokio::process::Command;
use toml::{Table, Value};

use super::Rowmill;

/// rowmill reads `subscription`, and writes through `proxy` to the table `events`.
pub struct Stack {
    pub pubsub: Server,
    pub database: Database,
    pub proxy: Proxy,
    pub topic: String,
    pub subscription: String,
    pub dead_topic: String,
    pub dead_subscription: String,
    pub folder: TempDir,
}

impl Stack {
    /// With a MergeTree of these columns, and a plain subscription.
    pub async fn new(columns: &str) -> Result<Self> {
        let stack = Self::empty().await?;
        stack
            .sql(&format!("CREATE TABLE events ({columns}) ENGINE = MergeTree ORDER BY tuple()"))
            .await?;
        Ok(stack)
    }

    /// Without a table.
    pub async fn empty() -> Result<Self> {
        Self::on(Database::create().await?, SubscriptionOptions::default()).await
    }

    /// Without a table, and with an exactly-once subscription.
    pub async fn exactly_once() -> Result<Self> {
        let options = SubscriptionOptions { exactly_once: true, ordered: false };
        Self::on(Database::create().await?, options).await
    }

    pub async fn on(database: Database, options: SubscriptionOptions) -> Result<Self> {
        let pubsub = Server::start().await?;
        let client = pubsub.client();
        let (topic, dead_topic) =
            (client.create_topic("events").await?, client.create_topic("dead").await?);
        Ok(Self {
            subscription: client.create_subscription("events", &topic, options).await?,
            dead_subscription: client
                .create_subscription("dead", &dead_topic, Default::default())
                .await?,
            proxy: Proxy::start(database.url()).await?,
            folder: tempfile::tempdir()?,
            pubsub,
            database,
            topic,
            dead_topic,
        })
    }

    pub async fn sql(&self, query: &str) -> Result<String> {
        self.database.sql(query).await
    }

    pub fn publish<T: AsRef<[u8]>>(&self, payloads: impl IntoIterator<Item = T>) -> Result<()> {
        let messages = payloads.into_iter().map(|payload| Message::new(payload.as_ref().to_vec()));
        self.pubsub.publish(&self.topic, messages.collect::<Vec<_>>())?;
        Ok(())
    }

    pub fn counters(&self) -> Counters {
        self.pubsub.counters(&self.subscription)
    }

    /// Writes a config for this stack, at-least-once and quick to flush, with `overrides` on top.
    pub fn config(&self, overrides: &str) -> Result<PathBuf> {
        let mut config: Table = format!(
            r#"delivery = "at-least-once"
            log_format = "text"
            admin = {{ port = 0 }}
            source = {{ subscription = "{}" }}
            clickhouse = {{ url = "{}", database = "{}", table = "events" }}
            flush = {{ max_delay = "50ms" }}
            dead_letter = {{ topic = "{}" }}"#,
            self.subscription,
            self.proxy.url(),
            self.database.name(),
            self.dead_topic
        )
        .parse()?;
        for (key, value) in overrides.parse::<Table>()? {
            match (config.get_mut(&key), value) {
                (Some(Value::Table(section)), Value::Table(more)) => section.extend(more),
                (_, value) => _ = config.insert(key, value),
            }
        }
        let file = tempfile::Builder::new()
            .suffix(".toml")
            .tempfile_in(&self.folder)?
            .into_temp_path()
            .keep()?;
        std::fs::write(&file, config.to_string())?;
        Ok(file)
    }

    /// `rowmill WORDS --config FILE`, pointed at this stack.
    pub fn command(&self, words: &[&str], overrides: &str) -> Result<Command> {
        let mut command = Rowmill::command();
        command.args(words).arg("--config").arg(self.config(overrides)?);
        command.env("PUBSUB_EMULATOR_HOST", self.pubsub.host());
        Ok(command)
    }

    pub fn run(&self, overrides: &str) -> Result<Rowmill> {
        Rowmill::spawn(&mut self.command(&["run"], overrides)?)
    }

    pub async fn run_with_metrics(&self, overrides: &str) -> Result<(Rowmill, Receiver)> {
        let metrics = Receiver::start().await?;
        let mut command = self.command(&["run"], overrides)?;
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", metrics.endpoint());
        Ok((Rowmill::spawn(command.env("OTEL_METRIC_EXPORT_INTERVAL", "100"))?, metrics))
    }

    /// Waits until every message that was published is acked.
    pub async fn settle(&self, rowmill: &mut Rowmill) -> Result<()> {
        let is_settled = async || {
            let counters = self.counters();
            counters.backlog == 0 && counters.outstanding == 0
        };
        rowmill.until("every message is acked", is_settled).await
    }

    /// Runs rowmill until every message is acked.
    pub async fn drain(&self, overrides: &str) -> Result<Rowmill> {
        let mut rowmill = self.run(overrides)?;
        self.settle(&mut rowmill).await?;
        Ok(rowmill)
    }

    /// Takes the dead letters that the topic has.
    pub async fn dead_letters(&self) -> Result<Vec<Message>> {
        self.pubsub.client().drain(&self.dead_subscription).await
    }
}

/// Empty if the message does not have it.
pub fn attribute<'a>(message: &'a Message, key: &str) -> &'a str {
    message.attributes.get(key).map_or("", String::as_str)
}
