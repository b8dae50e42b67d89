//! What is slow or failing holds up only its own messages.

use std::time::Duration;

use super::{
    COLUMNS, MERGE_TREE, PLAIN, assert_once, begin_insert, events, exactly_once, fan_out, stack,
    start, until_rows,
};
use crate::support::{Need, Result, Stack, transform};

/// With a second table `other`, and the config whose transform can write to both.
async fn two_tables() -> Result<(Stack, String)> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    stack.grant(&[Need::Write("other")]).await?;
    stack.sql(&format!("CREATE TABLE other ({COLUMNS}) ENGINE = {MERGE_TREE}")).await?;
    let config = exactly_once(&format!("clickhouse.tables = 'other'\n{}", fan_out(&stack)?));
    Ok((stack, config))
}

fn message(is_copied: bool, id: u64) -> String {
    format!(r#"{{"n":0,"{}":1,"id":{id}}}"#, if is_copied { "copy" } else { "rows" })
}

#[tokio::test]
async fn later_batches_pass_a_slow_insert() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    let mut rowmill = start(&stack, "delivery = 'exactly-once'").await?;
    begin_insert(&stack, &mut rowmill, 0..100, Duration::from_secs(600)).await?;
    stack.publish(events(100..300))?;
    rowmill.until("they are acked", async || stack.counters().acked == 200).await?;
    assert_eq!(stack.proxy.traffic().inserts_running, 1);
    Ok(())
}

#[tokio::test]
async fn a_failing_table_holds_only_the_messages_with_rows_for_it() -> Result<()> {
    let (stack, config) = two_tables().await?;
    let mut rowmill = start(&stack, &config).await?;
    stack.sql("INSERT INTO other (id) VALUES (1000)").await?;
    stack.sql("ALTER TABLE other MODIFY SETTING max_parts_in_total = 1").await?;
    stack.publish((0..200).map(|id| message(id % 4 == 0, id)))?;
    rowmill.until_logged("Too many parts").await?;
    stack.publish((200..300).map(|id| message(false, id)))?;
    rowmill.until("the others are acked", async || stack.counters().acked == 250).await?;

    stack.sql("ALTER TABLE other RESET SETTING max_parts_in_total").await?;
    stack.settle(&mut rowmill).await?;
    assert_eq!((stack.counters().nacked, stack.counters().redeliveries), (0, 0));
    assert_once(&stack, "events", 300).await?;
    assert_once(&stack, "other", 51).await
}

#[tokio::test]
async fn a_message_that_two_tables_reject_gives_one_dead_letter() -> Result<()> {
    let (stack, config) = two_tables().await?;
    stack.sql("ALTER TABLE events ADD CONSTRAINT allowed CHECK id != 7").await?;
    stack.sql("ALTER TABLE other ADD CONSTRAINT allowed CHECK id NOT IN (7, 8)").await?;
    stack.publish((0..20).map(|id| message(true, id)))?;
    stack.drain(&config).await?;

    let mut dead: Vec<_> = stack.dead_letters().await?.into_iter().map(|it| it.data).collect();
    dead.sort();
    assert_eq!(dead, [message(true, 7), message(true, 8)]);
    assert_once(&stack, "events", 19).await?;
    assert_once(&stack, "other", 18).await
}

#[tokio::test]
async fn good_messages_pass_those_that_make_the_transform_loop() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    let action = |id: u64| if id.is_multiple_of(20) { "loop" } else { "" };
    stack.publish((0..100).map(|id| format!(r#"{{"id":{id},"do":"{}"}}"#, action(id))))?;
    let config = format!("{}timeout = '10m'", transform("misbehave"));
    let mut rowmill = start(&stack, &exactly_once(&config)).await?;
    until_rows(&stack, &mut rowmill, "events", 95).await?;
    assert!(stack.dead_letters().await?.is_empty());
    Ok(())
}
