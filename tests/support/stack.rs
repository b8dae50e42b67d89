//! One test's own Pub/Sub server, database and config.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use rowmill_devstack::clickhouse::{Database, Proxy, User, Version};
use rowmill_devstack::otlp::Receiver;
use rowmill_devstack::pubsub::proto::Schema;
use rowmill_devstack::pubsub::{Counters, Encoding, Message, Server, SubscriptionOptions};
use tempfile::TempDir;
use tokio::process::Command;
use toml::{Table, Value};

use super::{Need, Resource, Rowmill};

/// rowmill reads `subscription`, and writes through `proxy` to the table `events`.
///
/// It has the grants and the roles for that, for claims and for dead letters on `dead_topic`, and no others.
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
        Self::on(Version::Current, SubscriptionOptions::default()).await
    }

    /// Without a table, and with an exactly-once subscription.
    pub async fn exactly_once() -> Result<Self> {
        let options = SubscriptionOptions { exactly_once: true, ordered: false };
        Self::on(Version::Current, options).await
    }

    /// Without a table, and with the grants for managed tables.
    pub async fn managed() -> Result<Self> {
        Self::with(Version::Current, SubscriptionOptions::default(), Need::ManageTables).await
    }

    pub async fn on(version: Version, options: SubscriptionOptions) -> Result<Self> {
        Self::with(version, options, Need::Write("events")).await
    }

    async fn with(version: Version, options: SubscriptionOptions, need: Need<'_>) -> Result<Self> {
        let user = User::new([need.grants(), Need::Claims.grants()].concat());
        let database = Database::create_on(version, Some(user)).await?;
        let pubsub = Server::start().await?;
        let client = pubsub.client();
        let (topic, dead_topic) =
            (client.create_topic("events").await?, client.create_topic("dead").await?);
        let stack = Self {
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
        };
        stack.pubsub.enforce_roles();
        stack.allow_pulling(&stack.subscription, &stack.topic);
        stack.allow(Resource::DeadLetterTopic, &stack.dead_topic);
        Ok(stack)
    }

    /// Adds ClickHouse grants, which restarts the server.
    pub async fn grant(&self, needs: &[Need<'_>]) -> Result<()> {
        let grants = needs.iter().flat_map(|need| need.grants());
        self.database.change_user(|user| user.grants.extend(grants)).await
    }

    /// Adds Pub/Sub roles.
    pub fn allow(&self, resource: Resource, name: &str) {
        for role in resource.roles() {
            self.pubsub.grant(role, name);
        }
    }

    pub fn allow_pulling(&self, subscription: &str, topic: &str) {
        self.allow(Resource::Subscription, subscription);
        self.allow(Resource::PulledSubscription, subscription);
        self.allow(Resource::Topic, topic);
    }

    pub fn forbid_pulling(&self) {
        for role in Resource::PulledSubscription.roles() {
            self.pubsub.revoke(role, &self.subscription);
        }
    }

    /// An Avro schema that rowmill may read.
    pub async fn create_schema(&self, definition: &str) -> Result<Schema> {
        let schema = self.pubsub.client().create_schema("event", definition).await?;
        self.allow(Resource::Schema, &schema.name);
        Ok(schema)
    }

    /// A topic with this schema, and a subscription to it that rowmill may pull.
    pub async fn create_feed(
        &self,
        schema: &Schema,
        encoding: Encoding,
    ) -> Result<(String, String)> {
        let client = self.pubsub.client();
        let topic = client.create_topic_with_schema("avro", &schema.name, encoding).await?;
        let subscription = client.create_subscription("avro", &topic, Default::default()).await?;
        self.allow_pulling(&subscription, &topic);
        Ok((topic, subscription))
    }

    /// Moves the stack to a topic with this Avro schema.
    pub async fn use_schema(&mut self, definition: &str, encoding: Encoding) -> Result<Schema> {
        let schema = self.create_schema(definition).await?;
        (self.topic, self.subscription) = self.create_feed(&schema, encoding).await?;
        Ok(schema)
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

    pub fn clickhouse_config(&self) -> String {
        let (url, name) = (self.proxy.url(), self.database.name());
        let login = format!("user = '{name}', password = '{}'", self.database.password());
        format!("clickhouse = {{ url = '{url}', {login}, database = '{name}', table = 'events' }}")
    }

    /// Writes a config for this stack, at-least-once and quick to flush, with `overrides` on top.
    /// A key of a section that they set to `[]` is left out.
    pub fn config(&self, overrides: &str) -> Result<PathBuf> {
        let mut config: Table = format!(
            r#"delivery = "at-least-once"
            log_format = "text"
            admin = {{ port = 0 }}
            source = {{ subscription = "{}" }}
            {}
            flush = {{ max_delay = "50ms" }}
            dead_letter = {{ topic = "{}" }}"#,
            self.subscription,
            self.clickhouse_config(),
            self.dead_topic
        )
        .parse()?;
        for (key, value) in overrides.parse::<Table>()? {
            match (config.get_mut(&key), value) {
                (Some(Value::Table(section)), Value::Table(more)) => {
                    section.extend(more);
                    section.retain(|_, value| *value != Value::Array(Vec::new()));
                }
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

    /// Has the server die between noting the token of the insert that `begin` brings about and
    /// storing its part. A kill seldom hits that moment, so this removes the unanswered part.
    pub async fn crash_during_insert(
        &self,
        rowmill: &mut Rowmill,
        begin: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.sql("SYSTEM STOP MERGES").await?;
        let before = self.proxy.traffic().inserts;
        self.proxy.set_faults(|faults| {
            faults.hold_next_insert = Some(Duration::from_secs(2));
            faults.lose_insert_replies = 1;
        });
        begin()?;
        rowmill.until("an insert begins", async || self.proxy.traffic().inserts > before).await?;
        self.proxy.set_faults(|faults| faults.down = true);
        rowmill.until("it ends", async || self.proxy.traffic().inserts_running == 0).await?;
        let newest = "SELECT argMax(path, min_block_number) FROM system.parts WHERE database = currentDatabase()";
        let (part, server) = (self.sql(newest).await?, self.database.server()?);
        server.kill().await?;
        std::fs::remove_dir_all(server.folder().join(part))?;
        server.start().await?;
        self.proxy.set_faults(|faults| faults.down = false);
        Ok(())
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
