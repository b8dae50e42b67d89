//! A table that cannot be created keeps no other from being created.

use serde_json::json;

use super::{column, debezium, event, reasons};
use crate::support::{Result, Stack};

#[tokio::test]
async fn a_failing_create_does_not_hold_up_the_next() -> Result<()> {
    let stack = Stack::managed().await?;
    let insert = |table| event(table, &[column("id", "int32")], "c", 1, json!({ "id": 1 }));
    stack.pubsub.publish(&stack.topic, ["broken", "sound"].map(insert))?;
    let mut rowmill = stack.run(&debezium("", "overrides.broken.partition_by = 'no_column'"))?;
    rowmill.until_logged("no_column").await?;
    let exists = async || stack.sql("EXISTS sound").await.is_ok_and(|answer| answer == "1");
    rowmill.until("the other table is created", exists).await?;

    assert_eq!(stack.sql("EXISTS broken").await?, "0");
    assert_eq!(reasons(&stack).await?, [""; 0]);
    Ok(())
}
