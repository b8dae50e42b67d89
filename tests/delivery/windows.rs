//! Held messages give up their place in a stream's window, and nothing else makes a stream reopen.

use std::time::Duration;

use tokio::time::sleep;

use super::{EXACTLY_ONCE, MERGE_TREE, PAST_THE_LEASE, PLAIN, assert_once, events, stack, start};
use crate::support::Result;

/// Longer than a crowded window is put up with.
const A_WHILE: Duration = Duration::from_secs(4);

/// Each takes a thousandth of 16 MiB.
fn bad(count: usize) -> impl Iterator<Item = String> {
    std::iter::repeat_n("x".repeat(16_329), count)
}

#[tokio::test]
async fn good_messages_pass_held_ones_until_those_fill_the_budget() -> Result<()> {
    let stack = stack(EXACTLY_ONCE, MERGE_TREE).await?;
    let mut rowmill = start(&stack, "memory = '16MiB'\ndead_letter.hold_above = 1").await?;
    stack.pubsub.set_faults(|faults| faults.refuse_publish = true);
    stack.publish(bad(800).chain(events(0..100)))?;
    rowmill.until("the good ones are acked", async || stack.counters().acked == 100).await?;

    stack.publish(bad(700))?;
    sleep(PAST_THE_LEASE).await;
    let held = stack.counters();
    assert!((900..=1000).contains(&held.outstanding), "{held:?}");
    assert!(held.streams_opened < 40, "{held:?}");

    stack.pubsub.set_faults(|faults| faults.refuse_publish = false);
    stack.settle(&mut rowmill).await?;
    assert_eq!((stack.counters().redeliveries, stack.counters().nacked), (0, 0));
    assert_eq!(stack.pubsub.counters(&stack.dead_subscription).backlog, 1500);
    assert_once(&stack, "events", 100).await
}

#[tokio::test]
async fn an_idle_stream_is_kept_though_a_few_messages_are_held() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    let mut rowmill = start(&stack, "memory = '16MiB'\nsource.streams = 1").await?;
    stack.pubsub.set_faults(|faults| faults.refuse_publish = true);
    stack.publish(bad(100).chain(events(0..10_000)))?;
    rowmill.until("the good ones are acked", async || stack.counters().acked == 10_000).await?;
    let before = stack.counters().streams_opened;
    sleep(A_WHILE).await;
    assert_eq!(stack.counters().streams_opened, before);
    Ok(())
}

#[tokio::test]
async fn messages_that_wait_for_the_rate_limit_bring_no_more() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    stack.publish(events(0..1000))?;
    // Each of the eight streams has a window of one message, which waits for about eight seconds.
    let _rowmill = start(&stack, "source.max_messages_per_second = 1").await?;
    sleep(2 * A_WHILE).await;
    let counters = stack.counters();
    assert_eq!(counters.streams_opened, 8);
    assert!(counters.outstanding <= 8, "{counters:?}");
    Ok(())
}
