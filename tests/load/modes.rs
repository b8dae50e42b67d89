//! Append, replace and upsert, and running each again.

use rowmill_devstack::clickhouse::{Exception, Version};
use rowmill_devstack::events::IDENTITY;

use super::{Loader, numbered};
use crate::support::{Need, Result, Rowmill, Stack};

const COUNTS: &str = "SELECT count(), uniqExact(id) FROM events";

/// Starts a load of many small batches, and holds it up once `table` has some rows.
async fn stall(loader: &Loader, words: &str, table: &str) -> Result<Rowmill> {
    let mut rowmill = Rowmill::spawn(&mut loader.command(words)?)?;
    let rows = format!(
        "SELECT sum(total_rows) > 0 FROM system.tables WHERE database = currentDatabase() AND name LIKE '{table}'"
    );
    rowmill
        .until("some rows are in", async || loader.sql(&rows).await.is_ok_and(|has| has == "1"))
        .await?;
    loader.stack.proxy.set_faults(|faults| faults.fail_inserts = Some(Exception::too_many_parts()));
    rowmill.until_logged("cannot write to ClickHouse").await?;
    Ok(rowmill)
}

#[tokio::test]
async fn a_killed_load_resumes_and_a_changed_file_is_new() -> Result<()> {
    let mut loader = Loader::new("id UInt32, name String").await?;
    loader.write("a.jsonl", numbered(0..20_000))?;
    loader.settings = "flush.max_rows = 50".into();
    let mut rowmill = stall(&loader, "a.jsonl", "events").await?;
    rowmill.signal("KILL").await?;
    rowmill.exit().await?;
    let before: u64 = loader.sql("SELECT count() FROM events").await?.parse()?;
    assert!((1..20_000).contains(&before));

    loader.stack.proxy.set_faults(|faults| faults.fail_inserts = None);
    loader.settings.clear();
    std::fs::rename(loader.path("a.jsonl"), loader.path("b.jsonl"))?;
    loader.load("b.jsonl").await?.expect([20_000, 20_000 - before, before, 0, 0]);
    assert_eq!(loader.sql(COUNTS).await?, "20000\t20000");

    loader.write("b.jsonl", numbered(20_000..20_002))?;
    loader.load("b.jsonl b.jsonl").await?.expect([2, 2, 0, 0, 0]).says("same content");
    assert_eq!(loader.sql(COUNTS).await?, "20002\t20002");
    Ok(())
}

#[tokio::test]
async fn two_loads_of_one_file_at_once_store_each_row_once() -> Result<()> {
    let mut loader = Loader::new("id UInt32, name String").await?;
    loader.write("a.jsonl", numbered(0..5000))?;
    loader.settings = "flush.max_rows = 500".into();
    loader
        .stack
        .proxy
        .set_faults(|faults| faults.insert_latency = std::time::Duration::from_millis(300));
    let mut loads = Vec::new();
    for mut command in [loader.command("a.jsonl")?, loader.command("a.jsonl")?] {
        loads.push(Rowmill::spawn(&mut command)?);
    }
    for load in &mut loads {
        assert!(load.exit().await?.success());
    }
    assert_eq!(loader.sql(COUNTS).await?, "5000\t5000");
    Ok(())
}

#[tokio::test]
async fn a_first_record_that_is_too_big_keeps_the_others_in_order() -> Result<()> {
    let heavy =
        "length(arrayMap(x -> repeat(toString(id % 10), 100000), range(if(id = 0, 3000, 1))))";
    let table = format!(
        "(id UInt32, name String, size UInt32 MATERIALIZED {heavy}) ENGINE = ReplacingMergeTree ORDER BY id = 0"
    );
    let loader = Loader::with_table(&table).await?;
    loader.write("a.jsonl", numbered(0..8))?;
    let mut command = loader.command("a.jsonl")?;
    command.env("ROWMILL_CLICKHOUSE_SETTINGS_MAX_MEMORY_USAGE", "100000000");
    Rowmill::spawn(&mut command)?.exit().await?;
    assert_eq!(loader.sql("SELECT groupArray(id) FROM events FINAL").await?, "[7]");
    Ok(())
}

#[tokio::test]
async fn a_table_that_would_double_or_expire_rows_is_refused() -> Result<()> {
    let mut loader =
        Loader::with_table("(id UInt32, name String) ENGINE = MergeTree ORDER BY id").await?;
    loader.write("a.jsonl", numbered(0..3))?;
    loader.load("a.jsonl").await?.failed("ADD COLUMN _message_id");
    loader.load("a.jsonl --mode upsert").await?.failed("ReplacingMergeTree(VERSION)");
    loader.load("a.jsonl --mode replace-partitions").await?.failed("has no partitions");
    loader.settings = "delivery = \"at-least-once\"".into();
    loader.load("a.jsonl").await?.expect([3, 3, 0, 0, 0]);

    let expiring = format!(
        "(id UInt32, {IDENTITY}) ENGINE = MergeTree ORDER BY id TTL toDate(_publish_time) + INTERVAL 30 DAY"
    );
    Loader::with_table(&expiring)
        .await?
        .pipe("-", numbered(0..3))
        .await?
        .failed("they would expire at once");
    Ok(())
}

#[tokio::test]
async fn replace_changes_all_or_nothing() -> Result<()> {
    let mut loader =
        Loader::with_table("(id UInt32, name String) ENGINE = MergeTree ORDER BY id").await?;
    loader.stack.grant(&[Need::Replace("events"), Need::SideTable]).await?;
    loader.sql("INSERT INTO events VALUES (99999, 'old')").await?;
    let definition = loader.sql("SHOW CREATE events").await?;
    loader.write("a.jsonl", numbered(0..20_000))?;
    loader.write("bad.jsonl", "{\"id\":-1}")?;
    loader.write("cut.json", "[{\"id\":1},")?;

    loader.load("a.jsonl bad.jsonl --mode replace").await?.failed("--max-rejected 1");
    loader.load("cut.json --mode replace").await?.failed("events is unchanged");
    loader.pipe("- --mode replace", "id,name\n").await?.failed("gave no rows");
    loader.settings = "flush.max_rows = 50".into();
    let mut rowmill = stall(&loader, "a.jsonl --mode replace", "%load%").await?;
    assert_eq!(loader.sql("SELECT name FROM events").await?, "old");
    assert_eq!(rowmill.terminate().await?.code(), Some(1));
    assert_eq!(loader.sql("SELECT name FROM events").await?, "old");

    loader.settings.clear();
    loader.stack.proxy.set_faults(|faults| faults.fail_inserts = None);
    for _ in 0..2 {
        loader
            .load("a.jsonl bad.jsonl --mode replace --max-rejected 1")
            .await?
            .expect([20_001, 20_000, 0, 0, 1]);
        assert_eq!(loader.sql(COUNTS).await?, "20000\t20000");
    }
    assert_eq!(loader.sql("SHOW TABLES").await?, "events");
    assert_eq!(loader.sql("SHOW CREATE events").await?, definition);
    Ok(())
}

#[tokio::test]
async fn replace_doubles_nothing_when_answers_are_lost() -> Result<()> {
    let mut loader =
        Loader::with_table("(id UInt32, name String) ENGINE = MergeTree ORDER BY id").await?;
    loader.stack.grant(&[Need::Replace("events"), Need::SideTable]).await?;
    loader.write("a.jsonl", numbered(0..5000))?;
    loader.settings = "flush.max_rows = 25".into();
    let mut rowmill = stall(&loader, "a.jsonl --mode replace", "%load%").await?;
    loader
        .stack
        .proxy
        .set_faults(|faults| (faults.fail_inserts, faults.lose_insert_replies) = (None, 2));
    assert!(rowmill.exit().await?.success());
    assert_eq!(loader.sql(COUNTS).await?, "5000\t5000");
    Ok(())
}

#[tokio::test]
async fn replace_swaps_in_no_table_that_a_crash_left_short() -> Result<()> {
    let stack = Stack::on(Version::Local, Default::default()).await?;
    stack.grant(&[Need::Replace("events"), Need::SideTable]).await?;
    stack
        .sql("CREATE TABLE events (id UInt32, name String) ENGINE = MergeTree ORDER BY id")
        .await?;
    let loader = Loader { stack, settings: "flush.max_rows = 25".into() };
    loader.write("a.jsonl", numbered(0..2000))?;
    let mut rowmill = stall(&loader, "a.jsonl --mode replace", "%load%").await?;
    let resume = || {
        loader.stack.proxy.set_faults(|faults| faults.fail_inserts = None);
        Ok(())
    };
    loader.stack.crash_during_insert(&mut rowmill, resume).await?;

    let expected = if rowmill.exit().await?.success() { "2000\t2000" } else { "0\t0" };
    assert_eq!(loader.sql(COUNTS).await?, expected);
    Ok(())
}

#[tokio::test]
async fn replace_partitions_leaves_the_others() -> Result<()> {
    let loader = Loader::with_table(
        "(day Date, name String) ENGINE = MergeTree PARTITION BY toYYYYMM(day) ORDER BY day",
    )
    .await?;
    loader.stack.grant(&[Need::ReplacePartitions("events"), Need::SideTable]).await?;
    loader.sql("INSERT INTO events VALUES ('2026-01-01', 'kept'), ('2026-02-01', 'old')").await?;
    for _ in 0..2 {
        let file = "day,name\n2026-02-02,new\n2026-03-03,added\n";
        loader.pipe("- --mode replace-partitions", file).await?.expect([2, 2, 0, 0, 0]);
        assert_eq!(loader.sql("SELECT name FROM events ORDER BY day").await?, "kept\nnew\nadded");
    }
    assert_eq!(loader.sql("SHOW TABLES").await?, "events");
    Ok(())
}

#[tokio::test]
async fn upsert_keeps_the_highest_version_of_each_key() -> Result<()> {
    let loader = Loader::with_table(
        "(id UInt32, version UInt32, name String) ENGINE = ReplacingMergeTree(version) ORDER BY id",
    )
    .await?;
    loader.sql("INSERT INTO events VALUES (1, 5, 'kept'), (2, 1, 'old')").await?;
    for _ in 0..2 {
        let file = "id,version,name\n1,4,stale\n2,3,new\n2,2,between\n3,1,added\n";
        loader.pipe("- --mode upsert", file).await?.expect([4, 4, 0, 0, 0]);
        assert_eq!(
            loader.sql("SELECT name FROM events FINAL ORDER BY id").await?,
            "kept\nnew\nadded"
        );
    }
    Ok(())
}
