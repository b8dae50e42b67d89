//! Two pipelines, one for JSON and one for Avro, that fill one table through `enrich.wasm`.

use std::fs;
use std::time::Duration;

use anyhow::Result;
use rowmill_devstack::clickhouse::Database;
use rowmill_devstack::events::{self, Event};
use rowmill_devstack::otlp::Receiver;
use rowmill_devstack::pubsub::{Encoding, Message, Server, SubscriptionOptions};
use rowmill_devstack::{Consumer, repository};
use serde_json::Value;
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use crate::report;

const GOOD_EVENTS: usize = 1000;

/// What the pipelines share.
struct Stack {
    pubsub: Server,
    database: Database,
    metrics: Receiver,
    dead_topic: String,
    dead_subscription: String,
    configs: TempDir,
}

pub async fn run(stay: bool) -> Result<()> {
    report::heading("Starting Pub/Sub, ClickHouse and a metrics receiver on this machine");
    let stack = Stack::start().await?;
    let client = stack.pubsub.client();
    let json_topic = client.create_topic("events-json").await?;
    let schema = client.create_schema("event", events::AVRO_SCHEMA).await?;
    let avro_topic =
        client.create_topic_with_schema("events-avro", &schema.name, Encoding::Binary).await?;

    let _running = [
        stack.run_pipeline("json", &json_topic, json_payloads()?).await?,
        stack.run_pipeline("avro", &avro_topic, avro_payloads()).await?,
    ];

    report::rows(&stack.database).await?;
    report::heading("Dead letters");
    report::dead_letters(&client.drain(&stack.dead_subscription).await?);
    report::counts(&stack.metrics, &["json", "avro"]);
    if stay {
        report::commands(client.host(), &json_topic, &avro_topic, &stack.database);
        let _playground = stack.offer_playground().await?;
        report::heading("New dead letters appear here. Ctrl-C stops everything");
        stack.show_dead_letters_until_stopped().await?;
    }
    Ok(())
}

/// Good events, and one for each stage at which a message can fail.
fn json_payloads() -> Result<Vec<Vec<u8>>> {
    let events: Vec<_> = events::generate(1).take(GOOD_EVENTS).collect();
    let spoilt = |field: &str, value: &str| {
        let mut event = serde_json::to_value(&events[0])?;
        event[field] = Value::from(value);
        serde_json::to_vec(&event)
    };
    let bad = [
        b"{\"event\": \"cut sho".to_vec(),
        spoilt("price", "on request")?,
        spoilt("ts", "2026-02-30T12:00:00Z")?,
    ];
    Ok(events.iter().map(Event::json).chain(bad).collect())
}

fn avro_payloads() -> Vec<Vec<u8>> {
    let events = events::generate(2).take(GOOD_EVENTS);
    let mut payloads: Vec<_> = events.map(|event| event.avro()).collect();
    payloads.push(payloads[0][..20].to_vec());
    payloads
}

impl Stack {
    async fn start() -> Result<Self> {
        let pubsub = Server::start().await?;
        let client = pubsub.client();
        let dead_topic = client.create_topic("dead-letters").await?;
        let dead_subscription = client
            .create_subscription("dead-letters", &dead_topic, SubscriptionOptions::default())
            .await?;
        let database = Database::create().await?;
        database.sql(&events::create_exactly_once_table("events")).await?;
        println!("ClickHouse {}", database.sql("SELECT version()").await?);
        Ok(Self {
            pubsub,
            database,
            metrics: Receiver::start().await?,
            dead_topic,
            dead_subscription,
            configs: tempfile::tempdir()?,
        })
    }

    /// Publishes `payloads`, and returns a running rowmill once it has dealt with them all.
    async fn run_pipeline(
        &self,
        name: &str,
        topic: &str,
        payloads: Vec<Vec<u8>>,
    ) -> Result<Consumer> {
        let client = self.pubsub.client();
        let options = SubscriptionOptions { exactly_once: true, ordered: false };
        let subscription =
            client.create_subscription(&format!("events-{name}"), topic, options).await?;
        let published = client.publish(topic, payloads.into_iter().map(Message::new)).await?.len();
        report::heading(&format!(
            "Published {published} messages, {} of them bad, to {topic}",
            published - GOOD_EVENTS
        ));

        let path = self.configs.path().join(format!("{name}.toml"));
        let config = self.config(&subscription);
        println!("$ cat {name}.toml\n{config}\n$ rowmill run --config {name}.toml");
        fs::write(&path, config)?;
        let variables = [
            ("ROWMILL_LOG_FORMAT", "text"),
            ("ROWMILL_ADMIN_PORT", "0"),
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &*self.metrics.endpoint()),
            ("OTEL_METRIC_EXPORT_INTERVAL", "250"),
            ("OTEL_SERVICE_NAME", name),
        ];
        let mut rowmill = Consumer::rowmill(&path, client.host(), &variables)?;
        let count = |outcome| report::count(&self.metrics, name, outcome);
        let settled = || {
            self.pubsub.counters(&subscription).backlog == 0
                && count("stored") + count("dead_lettered") >= published
                && count("in_flight") == 0
        };
        rowmill.run_until(settled).await?;
        Ok(rowmill)
    }

    fn config(&self, subscription: &str) -> String {
        format!(
            include_str!("config.toml.template"),
            subscription = subscription,
            module = repository().join("target/transforms/enrich.wasm"),
            url = self.database.url(),
            database = self.database.name(),
            dead_topic = self.dead_topic,
        )
    }

    /// A subscription and a database that no pipeline uses, for a transform from `rowmill new`.
    async fn offer_playground(&self) -> Result<Database> {
        let client = self.pubsub.client();
        let topic = client.create_topic("playground").await?;
        let options = SubscriptionOptions { exactly_once: true, ordered: false };
        let subscription = client.create_subscription("playground", &topic, options).await?;
        let database = Database::create().await?;
        report::heading(
            "For a transform of your own, paste these in its folder from `rowmill new`",
        );
        for (name, value) in [
            ("PUBSUB_EMULATOR_HOST", client.host()),
            ("ROWMILL_SOURCE_SUBSCRIPTION", &subscription),
            ("ROWMILL_CLICKHOUSE_URL", database.url()),
            ("ROWMILL_CLICKHOUSE_DATABASE", database.name()),
            ("ROWMILL_DEAD_LETTER_TOPIC", &self.dead_topic),
        ] {
            println!("export {name}={value}");
        }
        println!(
            "curl '{}/?database={}' --data-binary @table.sql",
            database.url(),
            database.name()
        );
        println!("rowmill run --config rowmill.toml");
        println!("\nThen, in this checkout:\n");
        println!("cargo xtask publish {} {topic} --json 500", client.host());
        Ok(database)
    }

    async fn show_dead_letters_until_stopped(&self) -> Result<()> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        loop {
            tokio::select! {
                _ = interrupt.recv() => return Ok(()),
                _ = terminate.recv() => return Ok(()),
                () = tokio::time::sleep(Duration::from_millis(500)) => {
                    report::dead_letters(&self.pubsub.client().drain(&self.dead_subscription).await?);
                }
            }
        }
    }
}
