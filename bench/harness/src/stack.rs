//! A fresh subscription, database and config for one run of a scenario.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use reqwest::header::CONTENT_LENGTH;
use rowmill_devstack::clickhouse::Database;
use rowmill_devstack::events::AVRO_SCHEMA;
use rowmill_devstack::pubsub::{Counters, Message, Server, SubscriptionOptions};
use rowmill_devstack::{Consumer, repository};
use tempfile::TempDir;

use crate::backlog::{self, Outcome};
use crate::scenario::{Kind, Scenario};

pub struct Stack {
    scenario: Scenario,
    pub pubsub: Server,
    pub topic: String,
    pub subscription: String,
    dead_topic: String,
    dead_subscription: String,
    pub database: Database,
    /// Where the consumer finds ClickHouse.
    pub url: String,
    pub folder: TempDir,
}

impl Stack {
    pub async fn new(scenario: Scenario) -> Result<Self> {
        let (pubsub, database) = (Server::start().await?, Database::create().await?);
        for statement in (scenario.tables)().split_terminator(';') {
            database.sql(statement).await?;
        }
        let client = pubsub.client();
        let topic = match scenario.avro {
            Some(encoding) => {
                let schema = client.create_schema("event", AVRO_SCHEMA).await?;
                client.create_topic_with_schema("events", &schema.name, encoding).await?
            }
            None => client.create_topic("events").await?,
        };
        let options = SubscriptionOptions::default();
        let dead_topic = client.create_topic("dead").await?;
        Ok(Self {
            subscription: client.create_subscription("events", &topic, options).await?,
            dead_subscription: client.create_subscription("dead", &dead_topic, options).await?,
            url: database.url().into(),
            folder: tempfile::tempdir()?,
            scenario,
            pubsub,
            topic,
            dead_topic,
            database,
        })
    }

    /// Nothing of it is delivered before [`Self::drain`], or that work would escape the measurement.
    pub fn publish(&self, messages: Vec<Message>) -> Result<()> {
        self.pubsub.withhold(&self.subscription, true)?;
        self.pubsub.publish(&self.topic, messages).map(drop)
    }

    pub fn publish_backlog(&self, count: usize) -> Result<Outcome> {
        let (messages, outcome) = backlog::generate(self.scenario.message, count);
        self.publish(messages).map(|()| outcome)
    }

    fn counters(&self) -> Counters {
        self.pubsub.counters(&self.subscription)
    }

    pub fn write_config(&self) -> Result<PathBuf> {
        let Self { scenario, subscription, dead_topic, url, .. } = self;
        let delivery = if scenario.exactly_once { "exactly-once" } else { "at-least-once" };
        let mut config = format!(
            r#"
            delivery = "{delivery}"
            source.subscription = "{subscription}"
            clickhouse.url = "{url}"
            clickhouse.database = "{}"
            clickhouse.table = "events"
            dead_letter.topic = "{dead_topic}"
            {}
            "#,
            self.database.name(),
            scenario.settings,
        );
        if let Some(name) = scenario.transform {
            let module = repository().join(format!("target/transforms/{name}.wasm"));
            config += &format!("transform.module = {module:?}");
        }
        let path = self.folder.path().join("rowmill.toml");
        fs::write(&path, config)?;
        Ok(path)
    }

    pub fn spawn(&self, variables: &[(&str, &str)]) -> Result<Consumer> {
        let host = self.pubsub.host();
        if self.scenario.consumer == Kind::Plain {
            let args = [host, &self.subscription, &self.url, self.database.name(), "events"];
            return Consumer::spawn("plain-consumer", |command| command.args(args));
        }
        Consumer::rowmill(
            &self.write_config()?,
            host,
            &[&[("RUST_LOG", "warn")], variables].concat(),
        )
    }

    /// Returns at the consumer's first pull.
    pub async fn start(&self) -> Result<Consumer> {
        let mut consumer = self.spawn(&[])?;
        consumer.run_until(|| self.counters().streams_opened > 0).await?;
        Ok(consumer)
    }

    /// Returns at the last ack.
    pub async fn drain(&self, consumer: &mut Consumer) -> Result<()> {
        self.pubsub.withhold(&self.subscription, false)?;
        consumer.run_until(|| self.counters().backlog == 0).await
    }

    /// Checks what arrived, and drops the database, whose merges would take CPU from the next run.
    pub async fn finish(self, Outcome { rows, dead_letters }: Outcome) -> Result<()> {
        let count = "SELECT count(), uniqExact(event_id) FROM merge('^events(_[0-9]+)?$')";
        let stored = self.database.sql(count).await?;
        let dead = self.pubsub.counters(&self.dead_subscription).backlog;
        ensure!(
            stored == format!("{rows}\t{rows}") && dead == dead_letters,
            "{}: expected {rows} rows and {dead_letters} dead letters, but the rows and distinct \
             events are {stored}, and the dead letters {dead}",
            self.scenario.name
        );
        self.database.sql(&format!("DROP DATABASE {} SYNC", self.database.name())).await?;
        Ok(())
    }
}

pub fn rowmill_binary() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("rowmill"))
}

/// A query with binary data, in either direction.
pub async fn post(database: &Database, query: &str, body: Vec<u8>) -> Result<Vec<u8>> {
    let url = reqwest::Url::parse_with_params(
        database.url(),
        [("database", database.name()), ("query", query), ("async_insert", "0")],
    )?;
    // The server wants a length even for an empty body.
    let request = reqwest::Client::builder().no_proxy().build()?.post(url);
    let response = request.header(CONTENT_LENGTH, body.len()).body(body).send().await?;
    ensure!(response.status().is_success(), "{}in: {query}", response.text().await?);
    Ok(response.bytes().await?.into())
}
