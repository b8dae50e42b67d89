//! `dlq list` and `dlq replay`.

use rowmill_devstack::pubsub::{Encoding, Message};

use crate::support::{
    Finished, IDENTITY, Need, Resource, Result, Rowmill, Stack, assert_contains, finish, module,
};

const IN_TABLE: &str = "dead_letter.table = 'dead'";

/// A stack where rowmill may create the dead-letter table.
async fn stack_with_table(columns: &str) -> Result<Stack> {
    let stack = Stack::new(columns).await?;
    stack.grant(&[Need::CreateDeadLetterTable("dead")]).await?;
    Ok(stack)
}

async fn dlq(stack: &Stack, words: &[&str], overrides: &str) -> Result<Finished> {
    stack.allow(Resource::DeadLetterSubscription, &stack.dead_subscription);
    finish(&mut stack.command(&[&["dlq"], words].concat(), overrides)?).await
}

#[tokio::test]
async fn a_wrong_transform_is_seen_mended_and_replayed() -> Result<()> {
    let stack = stack_with_table(&format!("id UInt16, {IDENTITY}")).await?;
    let deployed = stack.folder.path().join("transform.wasm");
    let config =
        "transform.module = 'transform.wasm'\ndead_letter = { table = 'dead', hold_above = 1 }";
    std::fs::copy(module("misbehave"), &deployed)?;
    stack
        .publish((0..1200).map(|id| {
            format!(r#"{{"id":{id},"do":"{}"}}"#, if id < 1000 { "reject" } else { "" })
        }))?;
    stack.publish([r#"{"id":70000}"#])?;
    let (mut rowmill, collector) = stack.run_with_metrics(config).await?;
    let shown = || collector.value("rowmill.messages.dead_lettered", &[("stage", "transform")]);
    rowmill.until("the metrics show it", async || shown() == Some(1000.0)).await?;
    stack.settle(&mut rowmill).await?;
    let identities = "SELECT sum(cityHash64(message_id, toUnixTimestamp64Milli(publish_time))) FROM dead FINAL WHERE stage = 'transform'";
    let identities = stack.sql(identities).await?;

    let listed = dlq(&stack, &["list"], config).await?.stdout;
    assert_contains(
        &listed,
        &[
            "dead letters: 1001",
            "1000  transform  no",
            "1  convert  column id cannot hold …",
            r#"{"id":70000}"#,
        ],
    );
    assert_contains(
        &dlq(&stack, &["list", "--column", "id", "--since", "1h"], config).await?.stdout,
        &["dead letters: 1\n"],
    );

    std::fs::copy(module("passthrough"), &deployed)?;
    assert_contains(
        &dlq(&stack, &["replay", "--dry-run"], config).await?.stdout,
        &["would be stored: 1000, dropped: 0, failed again: 1"],
    );
    assert_eq!(stack.sql("SELECT count() FROM events").await?, "200");
    let replayed = dlq(&stack, &["replay", "--stage", "transform"], config).await?;
    assert!(replayed.success);
    assert_contains(&replayed.stdout, &["stored: 1000, dropped: 0, failed again: 0"]);

    let again = dlq(&stack, &["replay"], config).await?;
    assert!(!again.success);
    assert_contains(&again.stdout, &["stored: 0, dropped: 0, failed again: 1"]);
    assert_contains(&dlq(&stack, &["list"], config).await?.stdout, &["dead letters: 1\n"]);
    // The topic has the same letters, unmarked.
    dlq(&stack, &["replay", "--subscription", &stack.dead_subscription], config).await?;

    assert_eq!(
        stack.sql("SELECT count(), uniqExact(id), max(id) FROM events").await?,
        "1200\t1200\t1199"
    );
    let stored = "SELECT sum(cityHash64(_message_id, toUnixTimestamp64Milli(_publish_time))) FROM events WHERE id < 1000";
    assert_eq!(stack.sql(stored).await?, identities);
    assert_eq!(stack.dead_letters().await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_topics_letters_are_listed_unconsumed_and_replayed_whole() -> Result<()> {
    let stack = Stack::new(
        "id UInt8, _raw_message String, _ordering_key String, _attributes Map(String, String)",
    )
    .await?;
    let crowded = (0..100).fold(Message::new(r#"{"id":301}"#), |message, n| {
        message.with_attribute(format!("key{n}"), "v")
    });
    let huge = Message::new(format!(r#"{{"id":302}}{}"#, " ".repeat(9_999_900)))
        .with_attribute("errorMessage", "theirs");
    stack.pubsub.publish(
        &stack.topic,
        [Message::new(r#"{"id":300}"#).with_ordering_key("k"), crowded, huge, Message::new("{")],
    )?;
    stack.drain("").await?;

    assert_contains(
        &dlq(&stack, &["list"], "").await?.stdout,
        &["dead letters: 4", "3  convert", "1  decode"],
    );
    assert_eq!(stack.pubsub.counters(&stack.dead_subscription).acked, 0);
    stack.sql("ALTER TABLE events MODIFY COLUMN id UInt16").await?;
    assert_contains(
        &dlq(&stack, &["replay"], "").await?.stdout,
        &["stored: 3, dropped: 0, failed again: 1"],
    );

    let rows = "SELECT id, length(_raw_message), _ordering_key, length(_attributes), _attributes['errorMessage'] FROM events ORDER BY id";
    assert_eq!(
        stack.sql(rows).await?,
        "300\t10\tk\t0\t\n301\t10\t\t100\t\n302\t9999910\t\t1\ttheirs"
    );
    let [left] = &stack.dead_letters().await?[..] else { panic!("only what failed again stays") };
    assert_eq!(left.data, "{");
    Ok(())
}

#[tokio::test]
async fn avro_is_replayed_with_its_schema_and_only_into_its_own_pipeline() -> Result<()> {
    let mut stack = stack_with_table("id UInt8").await?;
    let other = format!("source.subscription = '{}'\n{IN_TABLE}", stack.subscription);
    let schema = r#"{"type":"record","name":"R","fields":[{"name":"id","type":"int"}]}"#;
    stack.use_schema(schema, Encoding::Binary).await?;
    stack.publish([[0xd8, 0x04]])?;
    stack.drain("dead_letter.table = 'dead'").await?;
    stack.sql("ALTER TABLE events MODIFY COLUMN id UInt16").await?;

    assert_contains(&dlq(&stack, &["replay"], &other).await?.stderr, &["left alone"]);
    assert!(dlq(&stack, &["replay"], "dead_letter.table = 'dead'").await?.success);
    assert_eq!(stack.sql("SELECT id FROM events").await?, "300");
    Ok(())
}

#[tokio::test]
async fn replaying_a_message_leaves_another_pipelines_letter_of_it() -> Result<()> {
    let stack = stack_with_table("id UInt8").await?;
    let second = stack
        .pubsub
        .client()
        .create_subscription("second", &stack.topic, Default::default())
        .await?;
    stack.allow_pulling(&second, &stack.topic);
    let (ours, theirs) = (
        "dead_letter.table = 'dead'",
        format!("dead_letter.table = 'dead'\nsource.subscription = '{second}'"),
    );
    stack.publish([r#"{"id":300}"#])?;
    stack.drain(ours).await?;
    stack
        .run(&theirs)?
        .until("it fails there too", async || stack.pubsub.counters(&second).acked == 1)
        .await?;
    stack.sql("ALTER TABLE events MODIFY COLUMN id UInt16").await?;

    assert!(dlq(&stack, &["replay"], ours).await?.success);
    assert_eq!(stack.sql("SELECT subscription FROM dead FINAL WHERE NOT replayed").await?, second);
    Ok(())
}

#[tokio::test]
async fn a_table_of_dataflows_shape_is_listed_but_not_replayed() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    stack.grant(&[Need::Write("dead")]).await?;
    let columns = "raw_message String, error_message String, stack_trace String, failed_at String";
    stack
        .sql(&format!("CREATE TABLE dead ({columns}) ENGINE = MergeTree ORDER BY failed_at"))
        .await?;
    stack.publish([r#"{"id":300}"#; 2])?;
    let config = "dead_letter.table = 'dead'";
    stack.drain(config).await?;
    assert_contains(
        &dlq(&stack, &["list", "--since", "1h"], config).await?.stdout,
        &["dead letters: 2", "cannot hold 300"],
    );
    assert_contains(
        &dlq(&stack, &["replay"], config).await?.stderr,
        &["does not keep the messages' identity"],
    );
    Ok(())
}

/// The ids from 256 on are in the dead-letter table, and the column can now hold them.
async fn mended_after_failing(columns: &str, letters: usize) -> Result<Stack> {
    let stack = stack_with_table(columns).await?;
    stack.publish((256..256 + letters).map(|id| format!(r#"{{"id":{id}}}"#)))?;
    stack.drain(&format!("{IN_TABLE}\ndead_letter.hold_above = 1")).await?;
    stack.sql("ALTER TABLE events MODIFY COLUMN id UInt16").await?;
    Ok(stack)
}

#[tokio::test]
async fn large_letters_are_read_a_page_of_bytes_at_a_time() -> Result<()> {
    let stack = mended_after_failing("id UInt8", 3).await?;
    stack.sql("SYSTEM STOP MERGES dead").await?;
    // Each letter is larger than a page, and so is the version that it replaces.
    let padded = "INSERT INTO dead SELECT * REPLACE (addMicroseconds(failed_at, 1) AS failed_at,
        concat(substring(raw_message, 1, 10), repeat('          ', 900000)) AS raw_message) FROM dead FINAL";
    stack.sql(padded).await?;
    stack.sql(padded).await?;

    assert_contains(&dlq(&stack, &["replay"], IN_TABLE).await?.stdout, &["stored: 3,"]);
    assert_eq!(stack.sql("SELECT count(), uniqExact(id) FROM events").await?, "3\t3");
    // The unmarked versions are still there, and give pages without letters.
    assert_contains(&dlq(&stack, &["replay"], IN_TABLE).await?.stdout, &["stored: 0,"]);
    Ok(())
}

#[tokio::test]
async fn a_profiles_limits_hide_no_letter_and_no_column() -> Result<()> {
    let stack = mended_after_failing("id UInt8", 30).await?;
    stack.sql("ALTER TABLE events ADD COLUMN a UInt8 FIRST, ADD COLUMN b UInt8 FIRST").await?;
    stack.database.change_user(|user| user.profile = vec![("limit", "2"), ("offset", "1")]).await?;
    assert_contains(&dlq(&stack, &["list"], IN_TABLE).await?.stdout, &["dead letters: 30\n"]);
    assert_contains(&dlq(&stack, &["replay"], IN_TABLE).await?.stdout, &["stored: 30,"]);
    assert_eq!(stack.sql("SELECT count(), uniqExact(id) FROM events").await?, "30\t30");
    Ok(())
}

/// The table has no identity columns, so only the marks keep its rows from doubling.
#[tokio::test]
async fn an_interrupted_replay_marks_all_that_it_stored() -> Result<()> {
    let stack = mended_after_failing("id UInt8", 12_000).await?;
    let config = format!("{IN_TABLE}\nflush.max_rows = 1000");
    let mut replay = Rowmill::spawn(&mut stack.command(&["dlq", "replay"], &config)?)?;
    let has_rows = async || stack.sql("SELECT count() FROM events").await.unwrap() != "0";
    replay.until("some rows are stored", has_rows).await?;
    replay.signal("INT").await?;
    assert!(replay.exit().await?.code().is_some());
    let marked = stack.sql("SELECT countIf(replayed) FROM dead FINAL").await?;
    assert_eq!(stack.sql("SELECT count() FROM events").await?, marked);
    assert_contains(&replay.log(), &[&format!("stored: {marked},")]);

    assert!(dlq(&stack, &["replay"], IN_TABLE).await?.success);
    assert_eq!(stack.sql("SELECT count(), uniqExact(id) FROM events").await?, "12000\t12000");
    assert_eq!(stack.sql("SELECT countIf(NOT replayed) FROM dead FINAL").await?, "0");
    Ok(())
}

#[tokio::test]
async fn a_replay_that_is_quit_during_an_insert_doubles_nothing() -> Result<()> {
    let columns = format!("id UInt8, {IDENTITY}, slow UInt8 MATERIALIZED sleep(3)");
    let stack = mended_after_failing(&columns, 10).await?;
    let config = format!("delivery = 'exactly-once'\n{IN_TABLE}");
    let mut replay = Rowmill::spawn(&mut stack.command(&["dlq", "replay"], &config)?)?;
    // The first two are of no rows, and test the grants.
    let inserts = stack.proxy.traffic().inserts + 3;
    replay.until("the rows are sent", async || stack.proxy.traffic().inserts >= inserts).await?;
    stack.proxy.set_faults(|faults| faults.down = true);
    replay.signal("INT").await?;
    replay.until_logged("Ctrl-C again").await?;
    replay.signal("INT").await?;
    assert_contains(&replay.refusal().await?, &["not yet marked"]);

    stack.proxy.set_faults(|faults| faults.down = false);
    assert!(dlq(&stack, &["replay"], &config).await?.success);
    assert_eq!(stack.sql("SELECT count() FROM events").await?, "10");
    Ok(())
}

#[tokio::test]
async fn only_a_place_for_dead_letters_is_replayed() -> Result<()> {
    let stack = mended_after_failing("id UInt8", 1).await?;
    stack.grant(&[Need::Write("own")]).await?;
    let short = dlq(&stack, &["replay", "--subscription", "dead"], "").await?;
    assert_contains(&short.stderr, &["projects/PROJECT/subscriptions/NAME"]);
    let live = dlq(&stack, &["replay", "--subscription", &stack.subscription], "").await?;
    assert_contains(&live.stderr, &["is not dead_letter.topic"]);

    // Under this key, a mark would not replace its letter.
    stack.sql("CREATE TABLE own AS dead ENGINE = ReplacingMergeTree ORDER BY failed_at").await?;
    let own = dlq(&stack, &["replay"], "dead_letter.table = 'own'").await?;
    assert_contains(&own.stderr, &["does not keep the messages' identity"]);
    Ok(())
}
