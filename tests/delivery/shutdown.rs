//! What SIGTERM does.

use std::time::{Duration, Instant};

use super::{EXACTLY_ONCE, MERGE_TREE, assert_once, begin_insert, events, stack, start};
use crate::support::Result;

#[tokio::test]
async fn it_flushes_and_waits_for_its_acks() -> Result<()> {
    let stack = stack(EXACTLY_ONCE, MERGE_TREE).await?;
    let mut rowmill = start(&stack, "flush = { max_rows = 100, max_delay = '100s' }").await?;
    stack.pubsub.set_faults(|faults| faults.fail_acks = 0.2);
    // The first 100 fill a batch, and the rest wait in the next.
    stack.publish(events(0..150))?;
    rowmill.until("a batch is acked", async || stack.counters().acked == 100).await?;
    assert!(rowmill.terminate().await?.success());

    assert_eq!((stack.counters().acked, stack.counters().nacked), (150, 0));
    assert_once(&stack, "events", 150).await
}

#[tokio::test]
async fn with_an_insert_hung_it_hands_back_only_what_it_has_not_started() -> Result<()> {
    // Such a table has one insert at a time.
    let stack = stack(EXACTLY_ONCE, "ReplacingMergeTree ORDER BY id").await?;
    let mut rowmill = start(&stack, "flush = { max_rows = 100, max_delay = '100s' }").await?;
    begin_insert(&stack, &mut rowmill, 0..450, Duration::from_secs(600)).await?;
    let signalled = Instant::now();
    assert!(rowmill.terminate().await?.success());

    assert!(signalled.elapsed() < Duration::from_secs(10), "Cloud Run would have killed it");
    let counters = stack.counters();
    assert_eq!((counters.outstanding, counters.nacked, counters.acked), (100, 350, 0));
    Ok(())
}

#[tokio::test]
async fn with_pubsub_hung_it_still_ends_in_time() -> Result<()> {
    let stack = stack(EXACTLY_ONCE, MERGE_TREE).await?;
    let mut rowmill = start(&stack, "").await?;
    begin_insert(&stack, &mut rowmill, 0..100, Duration::from_secs(2)).await?;
    stack.pubsub.hang_connections();
    let signalled = Instant::now();
    assert!(rowmill.terminate().await?.success());

    assert!(signalled.elapsed() < Duration::from_secs(10), "Cloud Run would have killed it");
    assert_once(&stack, "events", 100).await
}
