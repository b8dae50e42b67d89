//! The main job: pull, convert, insert, ack.

use rowmill_devstack::clickhouse::{Database, Exception, User, Version};
use rowmill_devstack::pubsub::{Emulator, Encoding, Message};
use rowmill_devstack::{events, repository};

use crate::support::{
    Need, Result, Rowmill, Stack, assert_contains, attribute, finish, login, module,
};

#[tokio::test]
async fn good_messages_are_stored_and_a_bad_one_is_dead_lettered() -> Result<()> {
    let stack = Stack::new("id UInt8, name String").await?;
    stack.publish([r#"{"id":1,"name":"a"}"#, r#"{"id":256}"#, r#"{"name":"b","id":2}"#])?;
    stack.drain("").await?;

    assert_eq!(stack.sql("SELECT * FROM events ORDER BY id").await?, "1\ta\n2\tb");
    let [dead] = &stack.dead_letters().await?[..] else { panic!("expected one dead letter") };
    assert_eq!(dead.data, r#"{"id":256}"#);
    assert_eq!(attribute(dead, "rowmill_stage"), "convert");
    assert_eq!(
        attribute(dead, "errorMessage"),
        "column id cannot hold 256: it is out of the type's range (UInt8)"
    );
    Ok(())
}

fn numbers(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|id| format!(r#"{{"id":{id},"name":"{id:0100}"}}"#))
}

/// The rows of each insert, as each makes a part of its own.
async fn inserted_parts(stack: &Stack) -> Result<Vec<usize>> {
    let rows = stack.sql("SELECT count() FROM events GROUP BY _part").await?;
    Ok(rows.lines().map(str::parse).collect::<Result<_, _>>()?)
}

#[tokio::test]
async fn a_batch_is_flushed_by_rows() -> Result<()> {
    let stack = Stack::new("id UInt32").await?;
    stack.sql("SYSTEM STOP MERGES events").await?;
    let mut rowmill = stack.run("flush = { max_rows = 700, max_delay = '1h' }")?;
    for count in [1, 450, 1200, 449] {
        stack.publish(numbers(count))?;
    }
    stack.settle(&mut rowmill).await?;
    assert_eq!(inserted_parts(&stack).await?, [700; 3]);
    Ok(())
}

#[tokio::test]
async fn a_batch_is_flushed_by_bytes_and_the_rest_on_sigterm() -> Result<()> {
    let stack = Stack::new("id UInt32, name String").await?;
    stack.sql("SYSTEM STOP MERGES events").await?;
    stack.publish(numbers(3000))?;
    let mut rowmill = stack.run("flush = { max_bytes = '500KB', max_delay = '1h' }")?;
    rowmill.until("most is flushed", async || stack.counters().acked >= 2000).await?;
    assert!(stack.counters().acked < 3000);

    assert!(rowmill.terminate().await?.success());
    assert_eq!(stack.counters().acked, 3000);
    let parts = inserted_parts(&stack).await?;
    assert!(parts.len() >= 4 && parts.iter().sum::<usize>() == 3000, "{parts:?}");
    Ok(())
}

#[tokio::test]
async fn a_full_window_flushes_without_waiting() -> Result<()> {
    let stack = Stack::new("id UInt32").await?;
    stack.publish(numbers(20_000))?;
    let mut rowmill = stack.run("memory = '4MiB'\nflush.max_delay = '1h'")?;
    rowmill.until("several windows are acked", async || stack.counters().acked >= 17_000).await
}

#[tokio::test]
async fn nothing_is_acked_before_its_rows_are_in() -> Result<()> {
    let stack = Stack::new("id UInt32").await?;
    let mut rowmill = stack.run("")?;
    rowmill.until_logged("pulling").await?;
    stack.proxy.set_faults(|faults| faults.fail_inserts = Some(Exception::too_many_parts()));
    stack.publish(numbers(10))?;
    rowmill.until_logged("Too many parts").await?;
    assert_eq!(stack.counters().acked, 0);

    stack.proxy.set_faults(|faults| faults.fail_inserts = None);
    stack.settle(&mut rowmill).await?;
    assert_eq!(stack.sql("SELECT count() FROM events").await?, "10");
    Ok(())
}

/// Needs no fault switch, so it also runs against any emulator and server.
#[tokio::test]
async fn json_and_avro_give_the_same_rows_through_enrich_with_only_variables() -> Result<()> {
    let needs = [Need::Write("events"), Need::CreateDeadLetterTable("dead")];
    let user = User::new(needs.into_iter().flat_map(Need::grants).collect());
    let database = Database::create_on(Version::Current, Some(user)).await?;
    let emulator = Emulator::start().await?;
    let (pubsub, id) = (emulator.client(), database.name());
    database.sql(&events::create_table("events")).await?;
    let schema = pubsub.create_schema(id, events::AVRO_SCHEMA).await?;
    let json = pubsub.create_topic(&format!("{id}-json")).await?;
    let avro = pubsub
        .create_topic_with_schema(&format!("{id}-avro"), &schema.name, Encoding::Binary)
        .await?;
    let subscriptions = [
        pubsub.create_subscription(&format!("{id}-json"), &json, Default::default()).await?,
        pubsub.create_subscription(&format!("{id}-avro"), &avro, Default::default()).await?,
    ];
    let events: Vec<_> = events::generate(1).take(200).collect();
    pubsub
        .publish(&json, events.iter().map(|event| Message::new(event.json())).collect::<Vec<_>>())
        .await?;
    pubsub
        .publish(&avro, events.iter().map(|event| Message::new(event.avro())).collect::<Vec<_>>())
        .await?;

    let mut command = Rowmill::command();
    command
        .arg("run")
        .env("ROWMILL_TRANSFORM_MODULE", module("enrich"))
        .envs(login(&database))
        .envs([
            ("PUBSUB_EMULATOR_HOST", pubsub.host()),
            ("ROWMILL_DELIVERY", "at-least-once"),
            ("ROWMILL_ADMIN_PORT", "0"),
            ("ROWMILL_SOURCE_SUBSCRIPTION", &format!("{subscriptions:?}")),
            ("ROWMILL_CLICKHOUSE_TABLE", "events"),
            ("ROWMILL_DEAD_LETTER_TABLE", "dead"),
        ]);
    let is_stored =
        async || database.sql("SELECT count() FROM events").await.is_ok_and(|rows| rows == "400");
    Rowmill::spawn(&mut command)?.until("all is stored", is_stored).await?;

    assert_eq!(database.sql("SELECT count() FROM (SELECT DISTINCT * FROM events)").await?, "200");
    for event in &events[..10] {
        let query = format!(
            "SELECT DISTINCT country, url, price, is_mobile FROM events WHERE event_id = '{}'",
            event.event_id
        );
        let url = event.url.split('?').next().unwrap_or_default();
        let (country, price, is_mobile) =
            (event.country.to_uppercase(), event.price * 1.2, event.user_agent.contains("Mobile"));
        assert_eq!(database.sql(&query).await?, format!("{country}\t{url}\t{price}\t{is_mobile}"));
    }
    Ok(())
}

#[tokio::test]
async fn a_bad_start_names_the_cause_and_the_remedy() -> Result<()> {
    let stack = Stack::new("id UInt32").await?;
    let not_wasm = stack.folder.path().join("text.wasm");
    std::fs::write(&not_wasm, "fn main() {}")?;
    let source_as_dead = format!("dead_letter.topic = '{}'", stack.topic);
    let cases: [(&str, &[&str]); 10] = [
        ("flush.max_row = 1", &["max_row", "unknown field"]),
        ("transform.module = 'gone.wasm'", &["gone.wasm", "transform.module"]),
        ("transform.module = 'text.wasm'", &["text.wasm", "not WebAssembly", "cargo build"]),
        (
            "source.subscription = 'projects/p/subscriptions/gone'",
            &["subscriptions/gone does not exist", "create it"],
        ),
        ("source.avro_schema = 'text.wasm'", &["source.avro_schema", "text.wasm"]),
        ("clickhouse.table = 'gone'", &["`gone` does not exist", "clickhouse.table"]),
        ("clickhouse.url = 'localhost:9000'", &["clickhouse.url must look like"]),
        ("columns.idd.epoch_unit = 's'", &["columns.idd"]),
        (
            "dead_letter.topic = 'projects/p/topics/gone'",
            &["dead_letter.topic", "topics/gone does not exist"],
        ),
        (&source_as_dead, &["round for ever"]),
    ];
    for (overrides, expected) in cases {
        assert_contains(&stack.run(overrides)?.refusal().await?, expected);
    }
    stack.forbid_pulling();
    assert_contains(
        &stack.run("")?.refusal().await?,
        &["no permission", "roles/pubsub.subscriber"],
    );
    Ok(())
}

#[tokio::test]
async fn a_server_that_is_down_at_the_start_is_waited_for() -> Result<()> {
    let stack = Stack::new("id UInt32").await?;
    stack.publish(numbers(1))?;
    stack.proxy.set_faults(|faults| faults.down = true);
    let mut rowmill = stack.run("")?;
    rowmill.until_logged("cannot reach ClickHouse").await?;
    assert_eq!((rowmill.get("/live").await?.0, rowmill.get("/ready").await?.0), (200, 503));
    stack.proxy.set_faults(|faults| faults.down = false);
    stack.settle(&mut rowmill).await
}

#[tokio::test]
async fn every_example_config_is_valid() -> Result<()> {
    let files = std::fs::read_dir(repository().join("configs"))?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    let configs: Vec<_> =
        files.iter().filter(|file| file.extension().is_some_and(|kind| kind == "toml")).collect();
    assert!(configs.len() >= 3);
    for config in configs {
        let mut command = Rowmill::command();
        if config.ends_with("redact.toml") {
            command.env("ROWMILL_TRANSFORM_PARAMS_KEY", "0123456789abcdef0123456789abcdef");
        }
        let checked = finish(command.args(["check", "--offline", "--config"]).arg(config)).await?;
        assert!(checked.success, "{}", config.display());
    }
    Ok(())
}
