//! A wrong deploy holds its messages, and does not dead-letter the topic.

use super::{
    COLUMNS, MERGE_TREE, PLAIN, assert_once, events, exactly_once, fan_out, stack, stack_with_view,
    start, until_rows,
};
use rowmill_devstack::clickhouse::Version;

use crate::support::{Need, Result, Rowmill, Stack, assert_contains, finish, module};

/// The ids from 256 on do not fit.
async fn too_narrow() -> Result<(Stack, Rowmill)> {
    let stack = Stack::new("id UInt8, n UInt32").await?;
    stack.publish(events(0..3000))?;
    let mut rowmill = start(&stack, "").await?;
    rowmill.until_answer("/ready", "failing").await?;
    Ok((stack, rowmill))
}

async fn command(stack: &Stack, rowmill: &mut Rowmill, words: &[&str]) -> Result<String> {
    let config = format!("admin.port = {}", rowmill.port("admin").await?);
    Ok(finish(&mut stack.command(words, &config)?).await?.stdout)
}

#[tokio::test]
async fn held_messages_are_stored_once_the_table_is_mended() -> Result<()> {
    let (stack, mut rowmill) = too_narrow().await?;
    let status = command(&stack, &mut rowmill, &["status"]).await?;
    assert_contains(&status, &["failing", "out of the type's range", "rowmill dlq release"]);
    stack.sql("ALTER TABLE events MODIFY COLUMN id UInt64").await?;
    stack.settle(&mut rowmill).await?;
    rowmill.until_answer("/ready", "running").await?;

    let dead = stack.dead_letters().await?.len() as u64;
    assert!(dead < 1000 && stack.counters().nacked == 0);
    assert_once(&stack, "events", 3000 - dead).await
}

#[tokio::test]
async fn held_messages_are_stored_once_the_module_is_swapped() -> Result<()> {
    let stack = Stack::new("id UInt64, n UInt32").await?;
    let deployed = stack.folder.path().join("transform.wasm");
    std::fs::copy(module("misbehave"), &deployed)?;
    stack.publish((0..3000).map(|id| format!(r#"{{"id":{id},"do":"reject"}}"#)))?;
    let mut rowmill = start(&stack, "transform.module = 'transform.wasm'").await?;
    rowmill.until_answer("/ready", "failing").await?;
    std::fs::copy(module("reserialize"), &deployed)?;
    stack.settle(&mut rowmill).await?;

    let dead = stack.dead_letters().await?.len() as u64;
    assert!(dead < 1000);
    assert_once(&stack, "events", 3000 - dead).await
}

#[tokio::test]
async fn a_release_lets_the_whole_flood_through() -> Result<()> {
    let (stack, mut rowmill) = too_narrow().await?;
    command(&stack, &mut rowmill, &["dlq", "release"]).await?;
    stack.settle(&mut rowmill).await?;
    stack.publish(events(3000..5000))?;
    stack.settle(&mut rowmill).await?;
    rowmill.until_answer("/ready", "running").await?;
    assert_eq!(stack.dead_letters().await?.len(), 5000 - 256);
    Ok(())
}

#[tokio::test]
async fn held_messages_become_dead_letters_when_the_share_recovers() -> Result<()> {
    let (stack, mut rowmill) = too_narrow().await?;
    stack.publish((0..3000).map(|n| format!(r#"{{"id":1,"n":{}}}"#, n + 1)))?;
    stack.settle(&mut rowmill).await?;
    assert_eq!(stack.dead_letters().await?.len(), 3000 - 256);
    assert_once(&stack, "events", 3256).await
}

#[tokio::test]
async fn a_stop_hands_the_held_messages_back() -> Result<()> {
    let (stack, mut rowmill) = too_narrow().await?;
    assert!(rowmill.terminate().await?.success());
    let counters = stack.counters();
    assert!(counters.backlog > 1700 && counters.outstanding == 0, "{counters:?}");
    Ok(())
}

#[tokio::test]
async fn a_steady_share_of_bad_messages_is_never_held() -> Result<()> {
    let stack = Stack::new("id UInt32, n UInt32").await?;
    let sign = |id: u32| if id % 5 < 2 { "-1" } else { "" };
    stack.publish((0..20_000).map(|id| format!(r#"{{"id":{}{id}}}"#, sign(id))))?;
    let rowmill = stack.drain("").await?;
    assert!(!rowmill.log().contains("are held"));
    assert_once(&stack, "events", 12_000).await
}

#[tokio::test]
async fn rows_that_a_wrong_constraint_rejects_are_held_too() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    stack.sql("ALTER TABLE events ADD CONSTRAINT wrong CHECK id % 10 = 0").await?;
    stack.publish(events(0..3000))?;
    let mut rowmill = start(&stack, &exactly_once("flush.max_delay = '1s'")).await?;
    until_rows(&stack, &mut rowmill, "events", 300).await?;
    rowmill.until_logged("rowmill dlq release").await?;
    stack.sql("ALTER TABLE events DROP CONSTRAINT wrong").await?;
    stack.settle(&mut rowmill).await?;

    let dead = stack.dead_letters().await?.len() as u64;
    assert!(dead < 1000);
    assert_once(&stack, "events", 3000 - dead).await
}

#[tokio::test]
async fn an_alter_that_mends_nothing_lets_nothing_through() -> Result<()> {
    let (stack, mut rowmill) = too_narrow().await?;
    let acked = stack.counters().acked;
    for round in 0..20 {
        stack.sql(&format!("ALTER TABLE events ADD COLUMN other{round} UInt8")).await?;
        stack.publish(events(1000..1100))?;
        tokio::time::sleep(std::time::Duration::from_millis(400)).await;
    }
    rowmill.until_answer("/ready", "failing").await?;
    assert_eq!(stack.counters().acked, acked);
    Ok(())
}

#[tokio::test]
async fn a_release_ends_with_the_next_deploy() -> Result<()> {
    let (stack, mut rowmill) = too_narrow().await?;
    command(&stack, &mut rowmill, &["dlq", "release"]).await?;
    stack.settle(&mut rowmill).await?;
    stack.sql("ALTER TABLE events ADD COLUMN required Date").await?;
    // Its batch has the table read again.
    stack.publish([r#"{"id":1,"required":"2026-01-01"}"#])?;
    stack.settle(&mut rowmill).await?;
    stack.publish(events(1000..4000))?;
    rowmill.until_answer("/ready", "failing").await.map(drop)
}

#[tokio::test]
async fn a_flood_in_one_of_several_tables_is_held_and_counted() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    stack.grant(&[Need::Write("other")]).await?;
    stack
        .sql(&format!(
            "CREATE TABLE other ({COLUMNS}, CONSTRAINT wrong CHECK n > 0) ENGINE = {MERGE_TREE}"
        ))
        .await?;
    stack.publish((0..2000).map(|id| format!(r#"{{"n":0,"copy":1,"id":{id}}}"#)))?;
    let config =
        format!("clickhouse.tables = 'other'\nflush.max_delay = '2s'\n{}", fan_out(&stack)?);
    let mut rowmill = start(&stack, &exactly_once(&config)).await?;
    rowmill.until_answer("/metrics", "rowmill_messages_flood_held 2000").await?;
    assert_eq!(stack.counters().acked, 0);
    Ok(())
}

#[tokio::test]
async fn a_release_lets_through_what_a_view_rejects() -> Result<()> {
    let stack = stack_with_view(Version::Current).await?;
    stack
        .sql(
            "CREATE MATERIALIZED VIEW strict ENGINE = Null AS SELECT intDiv(1, n) AS x FROM events",
        )
        .await?;
    stack.publish(events(0..40))?;
    let mut rowmill = start(&stack, &exactly_once("")).await?;
    rowmill.until_answer("/ready", "failing").await?;
    command(&stack, &mut rowmill, &["dlq", "release"]).await?;
    stack.settle(&mut rowmill).await?;
    assert_eq!(stack.dead_letters().await?.len(), 40);
    Ok(())
}
