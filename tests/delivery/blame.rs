//! Which messages pay when the server rejects a batch.

use rowmill_devstack::clickhouse::{Exception, Version};

use super::{
    MERGE_TREE, PLAIN, WINDOW, assert_once, events, exactly_once, stack, stack_with_view, start,
    until_rows,
};
use crate::support::{Result, Stack};

async fn dead_ids(stack: &Stack) -> Result<Vec<u64>> {
    let id = |data: &[u8]| serde_json::from_slice::<serde_json::Value>(data).ok()?["id"].as_u64();
    let mut ids: Vec<_> =
        stack.dead_letters().await?.iter().filter_map(|it| id(&it.data)).collect();
    ids.sort_unstable();
    Ok(ids)
}

#[tokio::test]
async fn a_row_that_anything_rejects_costs_one_dead_letter_and_few_inserts() -> Result<()> {
    const BAD: &str = "id % 100 = 7";
    for rejecter in [
        format!("ALTER TABLE events ADD CONSTRAINT allowed CHECK NOT ({BAD})"),
        format!("ALTER TABLE events ADD INDEX skip intDiv(1, NOT ({BAD})) TYPE minmax"),
        format!("ALTER TABLE copies ADD CONSTRAINT allowed CHECK NOT ({BAD})"),
        format!(
            "CREATE MATERIALIZED VIEW strict ENGINE = Null AS SELECT throwIf({BAD}) AS no FROM events"
        ),
        format!(
            "CREATE MATERIALIZED VIEW timed ENGINE = Null AS SELECT parseTimeDelta(concat(toString(n), if({BAD}, 'x', 's'))) AS s FROM events"
        ),
    ] {
        let stack = stack_with_view(Version::Current).await?;
        stack.sql(&rejecter).await?;
        stack.publish(events(0..1000))?;
        stack.drain(&exactly_once("")).await?;

        assert_eq!(dead_ids(&stack).await?, Vec::from_iter((7..1000).step_by(100)), "{rejecter}");
        assert!(stack.proxy.traffic().inserts < 10, "{rejecter}");
        assert_once(&stack, "events", 990).await?;
        assert_once(&stack, "copies", 990).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_row_that_no_rehearsal_finds_is_found_by_halving() -> Result<()> {
    // This engine merges rows before its projections see them, so those are not rehearsed.
    let engine =
        "AggregatingMergeTree ORDER BY id SETTINGS deduplicate_merge_projection_mode = 'rebuild'";
    let stack = stack(PLAIN, engine).await?;
    stack
        .sql("ALTER TABLE events ADD PROJECTION p (SELECT n, sum(throwIf(id = 77)) GROUP BY n)")
        .await?;
    stack.publish(events(0..200))?;
    stack.drain("").await?;
    assert!(stack.proxy.traffic().inserts > 8);
    assert_eq!(dead_ids(&stack).await?, [77]);
    assert_once(&stack, "events", 199).await
}

#[tokio::test]
async fn a_view_that_fails_on_every_row_holds_them() -> Result<()> {
    let stack = stack_with_view(Version::Current).await?;
    stack
        .sql(
            "CREATE MATERIALIZED VIEW broken ENGINE = Null AS SELECT intDiv(1, n) AS x FROM events",
        )
        .await?;
    stack.publish(events(0..100))?;
    let mut rowmill = start(&stack, &exactly_once("")).await?;
    rowmill.until_answer("/ready", "failing").await?;
    stack.sql("DROP VIEW broken").await?;
    stack.settle(&mut rowmill).await?;

    assert!(dead_ids(&stack).await?.is_empty());
    assert_once(&stack, "copies", 100).await
}

#[tokio::test]
async fn a_dictionary_that_is_down_holds_only_the_rows_that_need_it() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    let name = stack.database.name();
    stack.database.change_user(|user| user.grants.push("dictGet ON DATABASE.*".into())).await?;
    let source = format!("SOURCE(CLICKHOUSE(DB '{name}' TABLE 'names')) LAYOUT(DIRECT())");
    stack
        .sql(&format!("CREATE DICTIONARY by_id (id UInt64, name String) PRIMARY KEY id {source}"))
        .await?;
    // For some keys, the source fails with a code that is one for data.
    stack.sql("CREATE VIEW names AS SELECT number AS id, toString(toUInt8(if(id % 10 = 0, 'x', '1'))) AS name FROM numbers(100)").await?;
    let look_up = format!("dictGet('{name}.by_id', 'name', id)");
    stack.sql(&format!("ALTER TABLE events ADD COLUMN name String MATERIALIZED {look_up}")).await?;
    stack.publish(events(0..100))?;
    let mut rowmill = start(&stack, &exactly_once("")).await?;
    until_rows(&stack, &mut rowmill, "events", 90).await?;
    rowmill.until_logged("a dictionary").await?;
    stack
        .sql("CREATE OR REPLACE VIEW names AS SELECT number AS id, 'n' AS name FROM numbers(100)")
        .await?;
    stack.settle(&mut rowmill).await?;

    assert!(dead_ids(&stack).await?.is_empty());
    assert_once(&stack, "events", 100).await
}

#[tokio::test]
async fn a_batch_past_the_memory_limit_is_split() -> Result<()> {
    let stack = stack(PLAIN, &format!("{MERGE_TREE} {WINDOW}")).await?;
    // 100 KB a row, and for one message more than any insert may take.
    let size = "if(id = 1234, 3000, 1)";
    let padding =
        format!("length(arrayMap(x -> repeat(toString(id % 10), 100000), range({size})))");
    stack
        .sql(&format!("ALTER TABLE events ADD COLUMN padding UInt32 MATERIALIZED {padding}"))
        .await?;
    stack.publish(events(0..3000))?;
    stack
        .drain("delivery = 'exactly-once'\nclickhouse.settings.max_memory_usage = 100000000")
        .await?;

    assert_eq!(dead_ids(&stack).await?, [1234]);
    assert_once(&stack, "events", 2999).await
}

#[tokio::test]
async fn a_server_that_turns_slow_during_a_halving_costs_no_message() -> Result<()> {
    let stack = stack(PLAIN, "ReplacingMergeTree PARTITION BY id ORDER BY id").await?;
    let mut rowmill =
        start(&stack, "clickhouse.settings.max_partitions_per_insert_block = 4").await?;
    let before = stack.proxy.traffic().inserts;
    stack.proxy.set_faults(|faults| faults.insert_latency = std::time::Duration::from_millis(500));
    stack.publish(events(0..8))?;
    rowmill
        .until("the first half is sent", async || stack.proxy.traffic().inserts == before + 2)
        .await?;
    let slow = Exception::new(159, "Timeout exceeded: elapsed 31 seconds, maximum: 30");
    stack.proxy.set_faults(|faults| faults.fail_inserts = Some(slow));
    rowmill.until_answer("/ready", "failing").await?;
    stack.proxy.set_faults(|faults| faults.fail_inserts = None);
    stack.settle(&mut rowmill).await?;
    assert_once(&stack, "events", 8).await
}
