//! A pipeline that keeps up: its latency under a steady flow, and its CPU under none.

use std::time::Duration;

use anyhow::Result;

use crate::scenario::{JSON, Scenario};
use crate::stack::Stack;
use crate::{backlog, usage};

const MESSAGES_A_MILLISECOND: usize = 10;

/// An ack follows the answer to the insert, so a row can be queried a little earlier than this says.
pub async fn latency(seconds: usize) -> Result<()> {
    let stack = Stack::new(Scenario { settings: "flush.max_delay = '100ms'", ..JSON }).await?;
    let count = MESSAGES_A_MILLISECOND * 1000 * seconds;
    let (messages, outcome) = backlog::generate(JSON.message, count);
    let mut rowmill = stack.start().await?;
    let cost = usage::during(rowmill.id()?, async {
        let mut ticks = tokio::time::interval(Duration::from_millis(1));
        for piece in messages.chunks(MESSAGES_A_MILLISECOND) {
            ticks.tick().await;
            stack.pubsub.publish(&stack.topic, piece.to_vec())?;
        }
        stack.drain(&mut rowmill).await
    })
    .await?;
    let mut delays = stack.pubsub.ack_delays(&stack.subscription)?;
    drop(rowmill);
    stack.finish(outcome).await?;

    delays.sort();
    let [p50, p99, most] = [50, 99, 100].map(|share| delays[(count - 1) * share / 100].as_millis());
    let (rate, cpu) = (count as f64 / cost.seconds, cost.cpu_seconds * 1e6 / count as f64);
    println!("\nFrom each message's publishing to its ack, with flush.max_delay = \"100ms\"\n");
    println!(
        "| Messages a second | p50, ms | p99, ms | Most, ms | CPU µs a message | Peak memory, MiB |"
    );
    println!("|--:|--:|--:|--:|--:|--:|");
    println!("| {rate:.0} | {p50} | {p99} | {most} | {cpu:.2} | {:.0} |", cost.peak_mebibytes);
    Ok(())
}

/// After a few messages, so that every part of the pipeline has started.
pub async fn idle(seconds: usize) -> Result<()> {
    let stack = Stack::new(JSON).await?;
    let (outcome, mut rowmill) = (stack.publish_backlog(1000)?, stack.start().await?);
    stack.drain(&mut rowmill).await?;
    let cost = usage::during(rowmill.id()?, async {
        tokio::time::sleep(Duration::from_secs(seconds as u64)).await;
        Ok(())
    })
    .await?;
    drop(rowmill);
    stack.finish(outcome).await?;

    let (millis, share) = (cost.cpu_seconds * 1e3, cost.cpu_seconds * 100.0 / cost.seconds);
    println!(
        "\n| Idle, s | CPU, ms | Share of one core, % | Peak memory, MiB |\n|--:|--:|--:|--:|"
    );
    println!("| {seconds} | {millis:.1} | {share:.3} | {:.0} |", cost.peak_mebibytes);
    Ok(())
}
