//! rowmill holds its messages through an outage, and carries on alone afterwards.

use tokio::time::sleep;

use super::{
    COLUMNS, EXACTLY_ONCE, MERGE_TREE, PAST_THE_LEASE, assert_once, events, exactly_once, stack,
    start,
};
use crate::support::Result;

/// Of these, 16 MiB of memory holds about 400.
fn large(message: String) -> String {
    message + &" ".repeat(40_000)
}

#[tokio::test]
async fn with_clickhouse_away_leases_are_held_and_pulling_stops() -> Result<()> {
    const MESSAGES: u64 = 900;
    let stack = stack(EXACTLY_ONCE, MERGE_TREE).await?;
    let mut rowmill = start(&stack, &exactly_once("memory = '16MiB'")).await?;
    stack.proxy.set_faults(|faults| faults.down = true);
    stack.publish(events(0..MESSAGES).map(large))?;
    rowmill.until_logged("cannot write to ClickHouse").await?;
    sleep(PAST_THE_LEASE).await;
    let held = stack.counters();
    assert_eq!((held.deliveries, held.acked), (held.outstanding, 0));
    assert!(held.deliveries < MESSAGES as usize / 2, "{held:?}");

    stack.proxy.set_faults(|faults| faults.down = false);
    stack.settle(&mut rowmill).await?;
    assert_eq!(stack.counters().redeliveries, 0);
    assert_once(&stack, "events", MESSAGES).await
}

#[tokio::test]
async fn with_the_dead_letter_topic_away_good_messages_flow() -> Result<()> {
    let stack = stack(EXACTLY_ONCE, MERGE_TREE).await?;
    let mut rowmill = start(&stack, &exactly_once("memory = '16MiB'")).await?;
    stack.pubsub.set_faults(|faults| faults.refuse_publish = true);
    stack.publish(events(0..100).chain(["bad".into()]))?;
    rowmill.until_logged("cannot publish dead letters").await?;
    stack.publish(events(100..200))?;
    rowmill.until("the good ones are acked", async || stack.counters().acked == 200).await?;

    stack.pubsub.set_faults(|faults| faults.refuse_publish = false);
    stack.settle(&mut rowmill).await?;
    assert_eq!(stack.pubsub.counters(&stack.dead_subscription).backlog, 1);
    assert_once(&stack, "events", 200).await
}

#[tokio::test]
async fn the_servers_troubles_never_dead_letter_good_data() -> Result<()> {
    let stack = stack(EXACTLY_ONCE, MERGE_TREE).await?;
    let mut rowmill = start(&stack, &exactly_once("")).await?;

    stack.sql("DROP TABLE events").await?;
    stack.publish(events(0..100))?;
    rowmill.until_logged("does not exist").await?;
    let engine = format!("{MERGE_TREE} SETTINGS parts_to_throw_insert = 1");
    stack.sql(&format!("CREATE TABLE events ({COLUMNS}) ENGINE = {engine}")).await?;
    stack.settle(&mut rowmill).await?;

    stack.publish(events(100..200))?;
    rowmill.until_logged("Too many parts").await?;
    stack.sql("ALTER TABLE events RESET SETTING parts_to_throw_insert").await?;
    stack.settle(&mut rowmill).await?;

    let password = stack.database.password();
    stack.database.change_user(|user| user.password = "changed").await?;
    stack.publish(events(200..300))?;
    rowmill.until_logged("check clickhouse.user and clickhouse.password").await?;
    stack.database.change_user(|user| user.password = password).await?;
    stack.settle(&mut rowmill).await?;

    assert!(stack.dead_letters().await?.is_empty());
    assert_once(&stack, "events", 300).await
}

#[tokio::test]
async fn silent_streams_are_replaced() -> Result<()> {
    let stack = stack(EXACTLY_ONCE, MERGE_TREE).await?;
    let mut rowmill = start(&stack, &exactly_once("source.streams = 1")).await?;
    rowmill.until("it has a stream", async || stack.counters().streams_opened == 1).await?;
    stack.pubsub.silence_streams();
    stack.publish(events(0..100))?;
    stack.settle(&mut rowmill).await?;

    assert!(stack.counters().streams_opened > 1);
    assert_once(&stack, "events", 100).await
}

#[tokio::test]
async fn hung_connections_are_replaced() -> Result<()> {
    let stack = stack(EXACTLY_ONCE, MERGE_TREE).await?;
    let mut rowmill = start(&stack, &exactly_once("")).await?;
    let before = stack.proxy.traffic().requests;
    stack.proxy.set_faults(|faults| faults.hang = true);
    stack.publish(events(0..100))?;
    rowmill.until("a request hangs", async || stack.proxy.traffic().requests > before).await?;
    stack.pubsub.hang_connections();
    // The request that has just come must meet the fault before it is switched off.
    rowmill.until_logged("cannot write to ClickHouse").await?;
    stack.proxy.set_faults(|faults| faults.hang = false);
    stack.publish(events(100..200))?;
    stack.settle(&mut rowmill).await?;
    assert_once(&stack, "events", 200).await
}
