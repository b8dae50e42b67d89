//! A server that is killed between noting an insert's token and storing its part.

use rowmill_devstack::clickhouse::Version;

use super::{
    COLUMNS, EXACTLY_ONCE, MERGE_TREE, PLAIN, WINDOW, assert_once, events, exactly_once, start,
};
use crate::support::{Need, Result, Rowmill, Stack};

/// One insert for the first message, and one for the hundred that follow.
const FLUSH: &str = "flush = { max_rows = 100, max_delay = '1s' }\n";

async fn crash(stack: &Stack, rowmill: &mut Rowmill) -> Result<()> {
    stack.publish(events(1000..1001))?;
    stack.settle(rowmill).await?;
    stack.crash_during_insert(rowmill, || stack.publish(events(1001..1101))).await?;
    stack.settle(rowmill).await
}

#[tokio::test]
async fn a_table_with_identity_columns_gets_each_row_once() -> Result<()> {
    let stack = Stack::on(Version::Local, EXACTLY_ONCE).await?;
    stack.sql(&format!("CREATE TABLE events ({COLUMNS}) ENGINE = {MERGE_TREE} {WINDOW}")).await?;
    let mut rowmill = start(&stack, &exactly_once(FLUSH)).await?;
    crash(&stack, &mut rowmill).await?;
    assert_once(&stack, "events", 101).await
}

#[tokio::test]
async fn a_table_without_identity_columns_loses_no_row() -> Result<()> {
    let stack = Stack::on(Version::Local, PLAIN).await?;
    stack.sql(&format!("CREATE TABLE events (id UInt64) ENGINE = {MERGE_TREE} {WINDOW}")).await?;
    let mut rowmill = start(&stack, FLUSH).await?;
    crash(&stack, &mut rowmill).await?;
    assert_eq!(stack.sql("SELECT uniqExact(id) FROM events").await?, "101");
    Ok(())
}

#[tokio::test]
async fn the_dead_letter_table_loses_no_letter() -> Result<()> {
    let stack = Stack::on(Version::Local, PLAIN).await?;
    stack.grant(&[Need::CreateDeadLetterTable("dead")]).await?;
    stack.sql(&format!("CREATE TABLE events (id UInt8) ENGINE = {MERGE_TREE}")).await?;
    let mut rowmill = start(&stack, &format!("{FLUSH}dead_letter.table = 'dead'")).await?;
    stack.sql("ALTER TABLE dead MODIFY SETTING non_replicated_deduplication_window = 100").await?;
    crash(&stack, &mut rowmill).await?;
    assert_eq!(stack.sql("SELECT uniqExact(raw_message) FROM dead").await?, "101");
    Ok(())
}
