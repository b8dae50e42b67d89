//! Reads on a replica that lags. A detached partition stages that: the devstack has no replication.

use serde_json::json;

use super::{column, debezium, event};
use crate::support::{IDENTITY, Need, Result, Stack, finish};

async fn lag(stack: &Stack, table: &str) -> Result<()> {
    let alter = format!("ALTER TABLE {}.{table}", stack.database.name());
    stack.sql(&format!("{alter} DETACH PARTITION tuple()")).await?;
    let catch_up = Some(format!("{alter} ATTACH PARTITION tuple()"));
    stack.proxy.set_faults(|faults| faults.sync_replica_with = catch_up);
    Ok(())
}

#[tokio::test]
async fn a_correction_sees_another_replicas_truncation() -> Result<()> {
    let stack = Stack::managed().await?;
    stack.grant(&[Need::SyncReplica("*")]).await?;
    let change = |op, lsn| event("t", &[column("id", "int32")], op, lsn, json!({ "id": lsn }));
    let mut rowmill = stack.run(&debezium("", ""))?;
    stack.pubsub.publish(&stack.topic, [change("c", 1), change("t", 5)])?;
    stack.settle(&mut rowmill).await?;

    lag(&stack, "t__truncations").await?;
    stack.pubsub.publish(&stack.topic, [change("c", 2), change("c", 9)])?;
    stack.settle(&mut rowmill).await?;
    assert_eq!(stack.sql("SELECT id FROM t FINAL").await?, "9");
    Ok(())
}

#[tokio::test]
async fn a_replay_marks_the_letters_that_another_replica_took() -> Result<()> {
    let stack = Stack::new(&format!("id UInt8, {IDENTITY}")).await?;
    stack.grant(&[Need::CreateDeadLetterTable("dead"), Need::SyncReplica("*")]).await?;
    let config = "dead_letter.table = 'dead'";
    stack.publish([r#"{"id":300}"#])?;
    stack.drain(config).await?;
    stack.sql("ALTER TABLE events MODIFY COLUMN id UInt16").await?;

    lag(&stack, "dead").await?;
    assert!(finish(&mut stack.command(&["dlq", "replay"], config)?).await?.success);
    assert_eq!(stack.sql("SELECT id FROM events").await?, "300");
    assert_eq!(stack.sql("SELECT replayed FROM dead FINAL").await?, "true");
    Ok(())
}
