//! Replicas that get the same messages from a plain subscription.

use std::time::Duration;

use futures_util::future::try_join_all;
use rowmill_devstack::clickhouse::{Exception, Proxy, Version};

use super::{
    MERGE_TREE, PLAIN, assert_once, begin_insert, events, exactly_once, stack, stack_on,
    stack_with_view, start,
};
use crate::support::{Result, Rowmill, Stack};

async fn start_behind(stack: &Stack, proxy: &Proxy) -> Result<Rowmill> {
    start(stack, &exactly_once(&format!("clickhouse.url = '{}'", proxy.url()))).await
}

#[tokio::test]
async fn replicas_that_get_a_message_at_once_store_it_once() -> Result<()> {
    for version in [Version::Current, Version::Older] {
        let stack = stack_on(version, PLAIN, MERGE_TREE).await?;
        let config = exactly_once("source.streams = 1");
        let mut replicas = try_join_all((0..3).map(|_| start(&stack, &config))).await?;
        stack.proxy.set_faults(|faults| faults.latency = Duration::from_millis(100));
        for round in 0..20 {
            stack.publish(events(round * 50..(round + 1) * 50))?;
            tokio::time::sleep(Duration::from_millis(100)).await;
            stack.pubsub.expire_leases();
        }
        stack.settle(&mut replicas[0]).await?;
        try_join_all(replicas.iter_mut().map(Rowmill::terminate)).await?;

        assert!(stack.counters().redeliveries > 1000);
        assert_once(&stack, "events", 1000).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_killed_replicas_insert_is_waited_for_while_it_runs() -> Result<()> {
    // The projection is made after the fence is passed, and outlasts the claim.
    let stack = stack(PLAIN, MERGE_TREE).await?;
    let sleeps: Vec<_> = (24..30).map(|millis| format!("sum(sleepEachRow(0.0{millis}))")).collect();
    let slow = format!("(SELECT n, {} GROUP BY n)", sleeps.join(", "));
    stack.sql(&format!("ALTER TABLE events ADD PROJECTION slow {slow}")).await?;
    let mut first = start(&stack, "delivery = 'exactly-once'").await?;
    begin_insert(&stack, &mut first, 0..100, Duration::ZERO).await?;
    first.signal("KILL").await?;
    stack.pubsub.expire_leases();
    let inserts = stack.proxy.traffic().inserts;
    stack.drain("delivery = 'exactly-once'").await?;

    assert_eq!(stack.proxy.traffic().inserts, inserts + 1, "only the one that tests the grants");
    assert_once(&stack, "events", 100).await
}

#[tokio::test]
async fn the_fence_refuses_an_insert_that_a_proxy_held_up() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    let (near, far) = (Proxy::start(stack.database.url()).await?, &stack.proxy);
    let mut first = start(&stack, &exactly_once("")).await?;
    far.set_faults(|faults| faults.insert_latency = Duration::from_secs(25));
    stack.publish(events(0..100))?;
    first.until("an insert is on its way", async || far.traffic().inserts_running > 0).await?;
    first.signal("KILL").await?;
    stack.pubsub.expire_leases();
    let mut second = start_behind(&stack, &near).await?;
    stack.settle(&mut second).await?;

    assert_eq!(far.traffic().inserts_running, 1, "the rows were stored before it arrives");
    second.until("it has arrived", async || far.traffic().inserts_running == 0).await?;
    assert_once(&stack, "events", 100).await
}

#[tokio::test]
async fn a_replica_that_wakes_after_its_claim_expired_inserts_nothing() -> Result<()> {
    // With a view, a failed insert is sent again unasked, so that only its claim can stop it.
    let stack = stack_with_view(Version::Current).await?;
    let mut sleeper = start(&stack, &exactly_once("")).await?;
    stack.proxy.set_faults(|faults| faults.fail_inserts = Some(Exception::too_many_parts()));
    stack.publish(events(0..100))?;
    sleeper.until_logged("Too many parts").await?;
    sleeper.signal("STOP").await?;
    // Or its streams would take the redeliveries.
    stack.pubsub.reset_streams();
    stack.proxy.set_faults(|faults| faults.fail_inserts = None);
    stack.drain(&exactly_once("")).await?;

    sleeper.signal("CONT").await?;
    sleeper.until_answer("/metrics", "rowmill_rows_skipped_total 100").await?;
    assert_once(&stack, "events", 100).await?;
    assert_once(&stack, "copies", 100).await
}

#[tokio::test]
async fn the_table_of_claims_stays_small_and_comes_back_if_it_is_dropped() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    let mut rowmill = start(&stack, &exactly_once("flush.max_rows = 10")).await?;
    stack.sql("DROP TABLE rowmill_claims SYNC").await?;
    stack.publish(events(0..500))?;
    stack.settle(&mut rowmill).await?;
    assert!(rowmill.terminate().await?.success());

    let claims = "SELECT count() BETWEEN 1 AND 8, sum(length(hashes)) FROM rowmill_claims FINAL";
    assert_eq!(stack.sql(claims).await?, "1\t0");
    assert_once(&stack, "events", 500).await
}
