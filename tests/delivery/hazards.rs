//! The ways in which asking the table could still lose or double a row.

use std::time::Duration;

use rowmill_devstack::clickhouse::Version;

use super::{
    EXACTLY_ONCE, MERGE_TREE, PAST_THE_LEASE, PLAIN, WINDOW, assert_once, begin_insert, events,
    exactly_once, fan_out, stack, stack_with_view, start, until_rows,
};
use crate::support::{Need, Result, Rowmill, Stack, assert_contains};

const FAN_OUT: &str = r#"{"n":0,"rows":9,"id":1}"#;

/// Lets messages whose acks are being lost come once more, and then be acked.
async fn redeliver(stack: &Stack, rowmill: &mut Rowmill) -> Result<()> {
    let seen = stack.counters().deliveries;
    rowmill.until("they come again", async || stack.counters().deliveries > seen).await?;
    stack.pubsub.set_faults(|faults| faults.forget_acks = 0.0);
    stack.settle(rowmill).await
}

#[tokio::test]
async fn an_insert_that_outlives_its_answer_is_settled_before_the_table_is_asked() -> Result<()> {
    let stack = stack(EXACTLY_ONCE, MERGE_TREE).await?;
    let mut rowmill = start(&stack, &exactly_once("")).await?;
    // rowmill stops waiting after 5 s, when the table does not have the rows yet.
    begin_insert(&stack, &mut rowmill, 0..100, Duration::from_secs(9)).await?;
    stack.settle(&mut rowmill).await?;

    assert_eq!(stack.proxy.traffic().inserts_running, 0);
    assert_once(&stack, "events", 100).await?;
    assert_eq!((stack.counters().nacked, stack.counters().redeliveries), (0, 0));
    Ok(())
}

#[tokio::test]
async fn two_copies_in_one_batch_give_one_row() -> Result<()> {
    // With no identity columns to ask, and a batch that ends only once it has both copies.
    let stack = Stack::new("id UInt64, n UInt32").await?;
    let mut rowmill = start(&stack, "flush = { max_rows = 200, max_delay = '60s' }").await?;
    stack.publish(events(0..100))?;
    rowmill.until("they are delivered", async || stack.counters().outstanding == 100).await?;
    stack.pubsub.expire_leases();
    stack.settle(&mut rowmill).await?;

    assert_eq!(stack.counters().redeliveries, 100);
    assert_once(&stack, "events", 100).await
}

/// The lag is staged, with a detached partition: the devstack has no replication.
#[tokio::test]
async fn a_replica_that_lags_is_synced_before_it_is_asked() -> Result<()> {
    let stack = stack(EXACTLY_ONCE, MERGE_TREE).await?;
    stack.grant(&[Need::SyncReplica("events")]).await?;
    // Creates the table of claims, which will then pass for a replicated one too.
    start(&stack, &exactly_once("")).await?.terminate().await?;
    let alter = format!("ALTER TABLE {}.events", stack.database.name());
    let catch_up = Some(format!("{alter} ATTACH PARTITION tuple()"));
    stack.proxy.set_faults(|faults| faults.sync_replica_with = catch_up);
    let mut rowmill = start(&stack, &exactly_once("")).await?;
    stack.pubsub.set_faults(|faults| faults.forget_acks = 1.0);
    stack.publish(events(0..100))?;
    until_rows(&stack, &mut rowmill, "events", 100).await?;
    stack.sql(&format!("{alter} DETACH PARTITION tuple()")).await?;
    redeliver(&stack, &mut rowmill).await?;

    stack.sql(&format!("{alter} ATTACH PARTITION tuple()")).await?;
    assert_once(&stack, "events", 100).await
}

/// No rehearsal evaluates this engine's projections, so the view fails only in the real insert.
const BREAK_COPIES: &str = "CREATE OR REPLACE TABLE copies
    (id UInt64, n UInt32, PROJECTION broken (SELECT n, sum(throwIf(id >= 50)) GROUP BY n))
    ENGINE = AggregatingMergeTree ORDER BY (id, n)
    SETTINGS non_replicated_deduplication_window = 10000, deduplicate_merge_projection_mode = 'rebuild'";
const MEND_COPIES: &str = "ALTER TABLE copies DROP PROJECTION broken";

#[tokio::test]
async fn a_failed_view_is_fed_by_sending_the_block_again() -> Result<()> {
    let stack = stack_with_view(Version::Current).await?;
    stack.sql(BREAK_COPIES).await?;
    let mut rowmill = start(&stack, &exactly_once("")).await?;
    stack.publish(events(0..100))?;
    rowmill.until_logged("the materialized view").await?;
    rowmill.until("it has tried again", async || stack.proxy.traffic().inserts > 4).await?;
    assert_eq!(stack.counters().acked, 0);

    stack.sql(MEND_COPIES).await?;
    stack.settle(&mut rowmill).await?;
    assert_once(&stack, "events", 100).await?;
    assert_once(&stack, "copies", 100).await?;
    assert!(stack.dead_letters().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_view_that_a_killed_replica_may_not_have_fed_is_named() -> Result<()> {
    let stack = stack_with_view(Version::Current).await?;
    stack.sql(BREAK_COPIES).await?;
    let mut first = start(&stack, &exactly_once("")).await?;
    stack.publish(events(0..100))?;
    first.until_logged("the materialized view").await?;
    first.signal("KILL").await?;
    stack.sql(MEND_COPIES).await?;
    let second = stack.drain(&exactly_once("")).await?;

    assert_contains(&second.log(), &["check the views", "copier", "published from 20"]);
    assert_once(&stack, "events", 100).await
}

#[tokio::test]
async fn a_swapped_module_doubles_no_row_of_a_redelivered_message() -> Result<()> {
    let stack = stack(EXACTLY_ONCE, MERGE_TREE).await?;
    let config = exactly_once(&format!("flush.max_rows = 2\n{}", fan_out(&stack)?));
    let mut old = start(&stack, &config).await?;
    let before = stack.proxy.traffic().inserts;
    stack.pubsub.set_faults(|faults| faults.forget_acks = 1.0);
    stack.publish([FAN_OUT])?;
    until_rows(&stack, &mut old, "events", 9).await?;
    old.terminate().await?;
    assert_eq!(stack.proxy.traffic().inserts, before + 1, "a message's rows go in one insert");

    stack.pubsub.set_faults(|faults| faults.forget_acks = 0.0);
    // Without the module, the message gives one row.
    stack.drain(&exactly_once("")).await?;
    assert_once(&stack, "events", 9).await
}

#[tokio::test]
async fn a_partly_written_insert_is_completed() -> Result<()> {
    let stack = stack(EXACTLY_ONCE, &format!("{MERGE_TREE} PARTITION BY n % 2 {WINDOW}")).await?;
    let mut rowmill = start(&stack, &exactly_once(&fan_out(&stack)?)).await?;
    stack.pubsub.set_faults(|faults| faults.forget_acks = 1.0);
    stack.publish([FAN_OUT])?;
    until_rows(&stack, &mut rowmill, "events", 9).await?;
    // As if the server had died between the insert's two partitions.
    stack.sql("ALTER TABLE events DROP PARTITION 1").await?;
    redeliver(&stack, &mut rowmill).await?;
    assert_once(&stack, "events", 9).await
}

#[tokio::test]
async fn acks_that_fail_for_longer_than_the_lease_cause_no_redelivery() -> Result<()> {
    let stack = stack(EXACTLY_ONCE, MERGE_TREE).await?;
    let mut rowmill = start(&stack, &exactly_once("")).await?;
    stack.pubsub.set_faults(|faults| faults.deny_acks = true);
    stack.publish(events(0..100))?;
    rowmill.until_logged("cannot ack").await?;
    tokio::time::sleep(PAST_THE_LEASE).await;
    stack.pubsub.set_faults(|faults| faults.deny_acks = false);
    stack.settle(&mut rowmill).await?;

    assert_eq!(stack.counters().redeliveries, 0);
    assert_once(&stack, "events", 100).await
}

#[tokio::test]
async fn a_message_that_fits_only_after_an_alter_reaches_each_of_its_tables() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    stack.grant(&[Need::Write("other")]).await?;
    stack.sql("CREATE TABLE other (id UInt8, n UInt32) ENGINE = MergeTree ORDER BY n").await?;
    let mut rowmill =
        start(&stack, &format!("clickhouse.tables = 'other'\n{}", fan_out(&stack)?)).await?;
    stack.sql("ALTER TABLE other MODIFY COLUMN id UInt64").await?;
    stack.publish([1, 300].map(|id| format!(r#"{{"n":0,"copy":1,"id":{id}}}"#)))?;
    stack.settle(&mut rowmill).await?;

    assert_once(&stack, "events", 2).await?;
    assert_once(&stack, "other", 2).await
}

#[tokio::test]
async fn a_repeated_insert_does_not_bring_back_the_rows_that_it_replaced() -> Result<()> {
    let stack = stack(EXACTLY_ONCE, &format!("ReplacingMergeTree ORDER BY id {WINDOW}")).await?;
    stack.grant(&[Need::SeeViews]).await?;
    let copies = format!("copies (id UInt64, n UInt32) ENGINE = {MERGE_TREE} {WINDOW}");
    stack.sql(&format!("CREATE TABLE {copies}")).await?;
    stack.sql("CREATE MATERIALIZED VIEW copier TO copies AS SELECT id, n FROM events").await?;
    let config = exactly_once("flush = { max_rows = 2, max_delay = '60s' }");
    let mut rowmill = start(&stack, &config).await?;
    stack.proxy.set_faults(|faults| faults.lose_insert_replies = 1);
    stack.publish([r#"{"id":1,"n":1}"#, r#"{"id":1,"n":2}"#])?;
    stack.settle(&mut rowmill).await?;

    assert_eq!(stack.sql("SELECT n FROM events FINAL").await?, "2");
    assert_once(&stack, "copies", 2).await
}
