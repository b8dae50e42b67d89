//! A table of dead letters, or a column for unknown fields, that cannot take what it is given.

use crate::support::{Need, Result, Stack, assert_contains};

const IN_TABLE: &str = "dead_letter = { table = 'dead', topic = [] }\nflush.max_delay = '2s'";

async fn stack_with_dead_table(more: &str) -> Result<Stack> {
    let stack = Stack::new("id UInt8").await?;
    stack.grant(&[Need::Write("dead")]).await?;
    let table = format!("dead (raw_message String, {more}) ENGINE = MergeTree ORDER BY ()");
    stack.sql(&format!("CREATE TABLE {table}")).await?;
    Ok(stack)
}

#[tokio::test]
async fn dead_letters_past_a_memory_limit_are_split() -> Result<()> {
    let stack = stack_with_dead_table("message_id String").await?;
    stack
        .database
        .change_user(|user| user.profile = vec![("max_memory_usage", "30000000")])
        .await?;
    stack.publish((0..400).map(|_| "x".repeat(60_000)))?;
    stack.drain(IN_TABLE).await?;
    assert_eq!(stack.sql("SELECT count(), uniqExact(message_id) FROM dead").await?, "400\t400");
    Ok(())
}

#[tokio::test]
async fn a_letter_that_fails_alone_is_held_alone() -> Result<()> {
    let stack = stack_with_dead_table("CONSTRAINT picky CHECK raw_message != 'x3'").await?;
    let mut rowmill = stack.run(IN_TABLE)?;
    for (ids, acked) in [(0..10, 9), (10..20, 19)] {
        stack.publish(ids.map(|id| format!("x{id}")))?;
        rowmill.until("the others are acked", async || stack.counters().acked >= acked).await?;
    }
    rowmill.until_logged("cannot keep a dead letter").await?;
    assert_eq!(stack.counters().acked, 19);

    stack.sql("ALTER TABLE dead DROP CONSTRAINT picky").await?;
    stack.settle(&mut rowmill).await?;
    assert_eq!(stack.sql("SELECT count(), uniqExact(raw_message) FROM dead").await?, "20\t20");
    Ok(())
}

#[tokio::test]
async fn unknown_fields_need_a_column_that_takes_any_object() -> Result<()> {
    let stack = Stack::new("a Array(String), b Tuple(x String), c Map(UInt8, String)").await?;
    for column in ["a", "b", "c"] {
        let refusal = stack.run(&format!("fields.keep_unknown_in = '{column}'"))?.refusal().await?;
        assert_contains(&refusal, &["keep_unknown_in needs"]);
    }
    Ok(())
}
