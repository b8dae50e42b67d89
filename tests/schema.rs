//! `schema --apply`, and how its tables fare.

use rowmill_devstack::pubsub::Encoding;

use crate::samples::in_folder;
use crate::support::{Finished, Result, Stack, assert_contains, finish};

const COLUMNS: &str = "SELECT arrayStringConcat(groupArray(name || ' ' || type), ', ') FROM system.columns
    WHERE database = currentDatabase() AND table = 'events' AND NOT startsWith(name, '_') FORMAT TSVRaw";

async fn apply(stack: &Stack, (name, text): (&str, &str), config: &str) -> Result<Finished> {
    let file = stack.folder.path().join(name);
    std::fs::write(&file, text)?;
    finish(stack.command(&["schema", "--apply"], config)?.arg(file)).await
}

#[tokio::test]
async fn apply_creates_the_table_and_never_changes_one() -> Result<()> {
    let stack = Stack::managed().await?;
    stack.sql(&format!("DROP DATABASE {} SYNC", stack.database.name())).await?;
    let sample = ("a.json", r#"{"id":1,"ts":"2026-03-14T08:00:00Z"}"#);
    let created = apply(&stack, sample, "").await?;
    assert!(created.success && created.stdout.starts_with("CREATE TABLE"));
    assert_contains(&created.stderr, &["created the database", "`events`"]);
    stack.publish([sample.1])?;
    stack.drain("delivery = 'exactly-once'").await?;

    let again = apply(&stack, sample, "").await?;
    assert!(again.success);
    assert_contains(&again.stderr, &["exists with these columns"]);
    let other = apply(&stack, ("b.json", r#"{"id":"x"}"#), "").await?;
    assert!(!other.success);
    assert_contains(&other.stderr, &["nothing was created or changed", "proposal: id String"]);
    assert_eq!(stack.sql("SELECT id, _partition_id FROM events").await?, "1\t202603");
    stack.sql("DELETE FROM events WHERE id = 1").await?;

    let offline = in_folder(&[("stdin", b"{}")], "schema --apply").await?;
    assert_contains(&offline.stderr, &["clickhouse.url is not set"]);
    Ok(())
}

#[tokio::test]
async fn loaded_history_is_partitioned_by_its_own_time_or_not_at_all() -> Result<()> {
    let stack = Stack::managed().await?;
    for (records, partitions) in [
        (r#"{"expires":"2030-01-01T00:00:00Z","ts":"2019-05-01T00:00:00Z"}"#, "201905"),
        ("{\"seen\":\"2019-05-01T00:00:00Z\"}\n{\"seen\":null,\"id\":1}", "201905\nnone"),
        (r#"{"born":"1980-01-01","day":"2019-05-01"}"#, "201905"),
        (r#"{"born":"1980-01-01"}"#, "none"),
    ] {
        assert!(apply(&stack, ("a.jsonl", records), "").await?.success);
        let file = stack.folder.path().join("a.jsonl");
        assert!(finish(stack.command(&["load"], "")?.arg(file)).await?.success);
        let found =
            "SELECT DISTINCT if(match(partition, '^[0-9]+$'), partition, 'none') FROM system.parts
            WHERE database = currentDatabase() AND table = 'events' ORDER BY 1 FORMAT TSVRaw";
        assert_eq!(stack.sql(found).await?, partitions);
        stack.sql("DROP TABLE events SYNC").await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_table_follows_the_configured_columns() -> Result<()> {
    let stack = Stack::managed().await?;
    let config = "fields.keep_unknown_in = 'rest'
        [columns]
        id.path = 'orderId'
        age.path = 'user.age'
        skus.path = 'lines.sku'
        region.attribute = 'region'
        seen.epoch_unit = 'us'
        due.time_format = '%d/%m/%Y'";
    let sample = r#"{"orderId":7,"user":{"age":30},"seen":1773478013589793,"due":"14/03/2026","lines":[{"sku":5}]}"#;
    assert!(apply(&stack, ("a.json", sample), config).await?.success);
    assert_eq!(
        stack.sql(COLUMNS).await?,
        "id Int64, user JSON, seen DateTime64(6, 'UTC'), due Date32, lines Array(JSON), age Int64, \
         region Nullable(String), skus Array(Int64), rest String"
    );
    stack.publish([sample])?;
    stack.drain(config).await?;
    let row = stack.sql("SELECT id, age, seen, due, skus, rest FROM events").await?;
    assert_eq!(row, "7\t30\t2026-03-14 08:46:53.589793\t2026-03-14\t[5]\t{}");
    Ok(())
}

#[tokio::test]
async fn a_field_that_a_nested_avro_record_gains_is_left_out_and_named() -> Result<()> {
    let definition = |more: &str| {
        let record = |name| {
            format!(
                r#"{{"type":"record","name":"{name}","fields":[{more}{{"name":"n","type":"long"}}]}}"#
            )
        };
        let (user, item) = (record("User"), record("Item"));
        format!(
            r#"{{"type":"record","name":"Event","fields":[{{"name":"user","type":["null",{user}]}},
            {{"name":"items","type":{{"type":"array","items":{item}}}}}]}}"#
        )
    };
    let mut stack = Stack::managed().await?;
    let schema = stack.use_schema(&definition(""), Encoding::Binary).await?;
    let config = "columns.user_n.path = 'user.n'";
    for _ in 0..2 {
        assert!(apply(&stack, ("e.avsc", &definition("")), config).await?.success);
    }
    stack.publish([b"\x00\x00"])?;
    let added = definition(r#"{"name":"note","type":"string","default":""},"#);
    stack.pubsub.client().commit_schema(&schema.name, &added).await?;
    let message = b"\x02\x02a\x02\x02\x02b\x04\x00";
    stack.publish([message])?;
    let mut rowmill = stack.drain(config).await?;
    let rows = stack.sql("SELECT user, items, user_n FROM events ORDER BY user_n").await?;
    assert_eq!(rows, "(1)\t[(2)]\t1\n(NULL)\t[]\t\\N");
    rowmill.terminate().await?;
    assert_contains(&rowmill.log(), &["user.note", "items.note"]);

    stack.publish([message])?;
    stack.drain("fields.unknown = 'reject'").await?;
    assert_eq!(stack.dead_letters().await?.len(), 1);
    Ok(())
}
