//! What an insert carries, where it goes, and how it is repeated.

use std::time::{Duration, Instant};

use rowmill_devstack::clickhouse::{Proxy, Version};

use super::{
    MERGE_TREE, PLAIN, WINDOW, assert_a_lost_reply_doubles_nothing, assert_once, events, stack,
    start,
};
use crate::support::{Result, Stack, attribute};

#[tokio::test]
async fn at_least_once_asks_the_table_where_it_can() -> Result<()> {
    for time in ["DateTime", "DateTime64(3, 'UTC')", "DateTime64(9, 'Asia/Tokyo')"] {
        let identity = format!("_message_id String, _row_index UInt16, _publish_time {time}");
        let stack = Stack::new(&format!("id UInt64, n UInt32, {identity}")).await?;
        assert_a_lost_reply_doubles_nothing(&stack).await?;
    }
    Ok(())
}

#[tokio::test]
async fn at_least_once_retries_under_one_token() -> Result<()> {
    let stack = Stack::new("id UInt64, n UInt32").await?;
    stack
        .sql(&format!("ALTER TABLE events MODIFY {}", WINDOW.replace("SETTINGS", "SETTING")))
        .await?;
    let mut rowmill = start(&stack, "").await?;
    let before = stack.proxy.traffic().inserts;
    stack.proxy.set_faults(|faults| faults.lose_insert_replies = 2);
    stack.publish(events(0..100))?;
    stack.settle(&mut rowmill).await?;
    assert_eq!(stack.proxy.traffic().inserts, before + 3);
    assert_once(&stack, "events", 100).await?;

    // Other messages with the same rows get another token.
    stack.publish(events(0..100))?;
    stack.settle(&mut rowmill).await?;
    assert_eq!(stack.sql("SELECT count() FROM events").await?, "200");
    Ok(())
}

/// The table may list rows that too few replicas have, so only a good answer counts.
#[tokio::test]
async fn an_insert_with_a_quorum_is_repeated_until_it_is_confirmed() -> Result<()> {
    let stack = stack(PLAIN, &format!("{MERGE_TREE} {WINDOW}")).await?;
    let mut rowmill = start(&stack, "clickhouse.settings.insert_quorum = 2").await?;
    let before = stack.proxy.traffic().inserts;
    stack.proxy.set_faults(|faults| faults.lose_insert_replies = 2);
    stack.publish(events(0..1))?;
    stack.settle(&mut rowmill).await?;
    assert_eq!(stack.proxy.traffic().inserts, before + 3);
    assert_once(&stack, "events", 1).await
}

#[tokio::test]
async fn in_the_cloud_an_unanswered_insert_is_waited_out() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    stack.proxy.set_faults(|faults| faults.pass_for_cloud = true);
    let mut rowmill = start(&stack, "clickhouse.insert_timeout = '4s'").await?;
    stack.proxy.set_faults(|faults| faults.lose_insert_replies = 1);
    let published = Instant::now();
    stack.publish(events(0..1))?;
    stack.settle(&mut rowmill).await?;
    assert!(published.elapsed() > Duration::from_secs(4), "the insert's time limit");
    assert_once(&stack, "events", 1).await
}

#[tokio::test]
async fn a_password_that_breaks_the_url_is_not_shown() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    for mark in ['/', '?', '#'] {
        let config = format!("clickhouse.url = 'http://localhost:1{mark}hunter2@localhost'");
        let log = stack.run(&config)?.refusal().await?;
        assert!(log.contains("put it in clickhouse.password") && !log.contains("hunter2"));
    }
    Ok(())
}

#[tokio::test]
async fn each_server_gets_the_settings_that_it_knows() -> Result<()> {
    let stack = Stack::new("id UInt64, n UInt32").await?;
    let older = stack.database.namesake_on(Version::Older).await?;
    older.sql(&format!("CREATE TABLE events (id UInt64) ENGINE = {MERGE_TREE}")).await?;
    let urls = format!("clickhouse.url = {:?}", [stack.proxy.url(), older.url()]);
    let mut rowmill = start(&stack, &urls).await?;
    stack.proxy.set_faults(|faults| faults.down = true);
    stack.publish(events(0..100))?;
    stack.settle(&mut rowmill).await?;
    assert_eq!(older.sql("SELECT count() FROM events").await?, "100");
    Ok(())
}

#[tokio::test]
async fn rows_that_precede_a_rejected_one_are_not_stored_again() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    stack.sql("ALTER TABLE events ADD CONSTRAINT known CHECK id != 2990").await?;
    stack.publish(events(0..3000))?;
    // The server now commits each block as it comes.
    let config = "flush = { max_rows = 3000, max_delay = '60s' }
        clickhouse.settings = { min_insert_block_size_rows = '1', min_insert_block_size_bytes = '1' }";
    stack.drain(config).await?;

    assert_once(&stack, "events", 2999).await?;
    let [dead] = &stack.dead_letters().await?[..] else { panic!("expected one dead letter") };
    assert_eq!((&*dead.data, attribute(dead, "rowmill_stage")), (&br#"{"id":2990}"#[..], "insert"));
    Ok(())
}

#[tokio::test]
async fn inserts_carry_the_safety_settings_and_the_configured_ones() -> Result<()> {
    let stack = Stack::new("id UInt64").await?;
    stack.publish(events(0..1))?;
    stack
        .drain("clickhouse.settings = { insert_quorum = 'auto', max_insert_block_size = 5000 }")
        .await?;

    let sent = stack.proxy.traffic().last_insert;
    for (name, value) in [
        ("async_insert", "0"),
        ("distributed_foreground_insert", "1"),
        ("insert_deduplicate", "1"),
        ("deduplicate_blocks_in_dependent_materialized_views", "1"),
        ("materialized_views_ignore_errors", "0"),
        ("max_execution_time", "30"),
        ("insert_quorum", "auto"),
        ("max_insert_block_size", "5000"),
    ] {
        assert_eq!(sent[name], value, "{name}");
    }
    for (name, reason) in [
        ("async_insert", "cannot be set"),
        ("insert_distributed_sync", "cannot be set"),
        ("insert_qourum", "is not a setting"),
    ] {
        let log = stack.run(&format!("clickhouse.settings.{name} = '1'"))?.refusal().await?;
        assert!(log.contains(&format!("clickhouse.settings.{name} {reason}")));
    }
    Ok(())
}

#[tokio::test]
async fn several_urls_fail_over() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    let (first, second) = (&stack.proxy, Proxy::start(stack.database.url()).await?);
    let urls = format!(
        "clickhouse.insert_timeout = '4s'\nclickhouse.url = {:?}",
        [first.url(), second.url()]
    );
    first.set_faults(|faults| faults.down = true);
    let mut rowmill = start(&stack, &urls).await?;
    first.set_faults(|faults| faults.down = false);

    // The second stores the rows, and is never heard from again.
    let before = second.traffic().inserts;
    second.set_faults(|faults| faults.hold_next_insert = Some(Duration::from_secs(1)));
    second.set_faults(|faults| faults.lose_insert_replies = 1);
    stack.publish(events(0..100))?;
    rowmill.until("the insert begins", async || second.traffic().inserts > before).await?;
    second.set_faults(|faults| faults.hang = true);
    stack.publish(events(100..200))?;
    stack.settle(&mut rowmill).await?;

    assert!(first.traffic().inserts > 0);
    assert_once(&stack, "events", 200).await
}
