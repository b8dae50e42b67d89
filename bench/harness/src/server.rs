//! The ClickHouse server's CPU for rowmill's inserts, beside that for the same events as JSON.

use anyhow::{Context, Result};
use rowmill_devstack::clickhouse::Proxy;
use rowmill_devstack::events::{self, create_table};

use crate::backlog::{self, Outcome};
use crate::scenario::{JSON, Scenario};
use crate::stack::{Stack, post};
use crate::{median, usage};

const STOP_MERGES: &str = "; SYSTEM STOP MERGES events";
const TABLES: [Scenario; 3] = [
    Scenario {
        name: "MergeTree, ordered by user",
        tables: || create_table("events").replace("BY ts", "BY user_id") + STOP_MERGES,
        ..JSON
    },
    // rowmill's streams interleave, whereas the JSON goes in the order of the backlog.
    Scenario {
        name: "MergeTree, ordered by time",
        tables: || create_table("events") + STOP_MERGES,
        ..JSON
    },
    Scenario {
        name: "Null",
        tables: || format!("CREATE TABLE events ({}) ENGINE = Null", events::COLUMNS),
        ..JSON
    },
];

struct Run {
    inserts: usize,
    rowmill_seconds: f64,
    with_queries_seconds: f64,
    json_seconds: f64,
}

pub async fn compare(events: usize, runs: usize) -> Result<()> {
    println!("\nThe server's CPU µs an event, for {events} events, median of {runs}\n");
    println!(
        "| Table | Inserts | As JSONEachRow | rowmill's inserts | Ratio | With its queries | Ratio |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    for scenario in TABLES {
        let mut all = Vec::new();
        for _ in 0..runs {
            let (inserts, rowmill_seconds) = from_rowmill(scenario, events, false).await?;
            let (_, with_queries_seconds) = from_rowmill(scenario, events, true).await?;
            let json_seconds = as_json(scenario, events, inserts).await?;
            all.push(Run { inserts, rowmill_seconds, with_queries_seconds, json_seconds });
        }
        println!(
            "| {} | {} | {:.2} | {:.2} | {:.2} | {:.2} | {:.2} |",
            scenario.name,
            median(&all, |run| run.inserts as f64),
            median(&all, |run| run.json_seconds) * 1e6 / events as f64,
            median(&all, |run| run.rowmill_seconds) * 1e6 / events as f64,
            median(&all, |run| run.rowmill_seconds / run.json_seconds),
            median(&all, |run| run.with_queries_seconds) * 1e6 / events as f64,
            median(&all, |run| run.with_queries_seconds / run.json_seconds),
        );
    }
    Ok(())
}

/// The number of inserts, and the CPU time for them. The queries before each read the definition.
async fn from_rowmill(
    scenario: Scenario,
    events: usize,
    with_queries: bool,
) -> Result<(usize, f64)> {
    let mut stack = Stack::new(scenario).await?;
    let (engine, counting) = (engine(&stack).await?, Proxy::start(&stack.url).await?);
    counting.set_faults(|faults| faults.repeat_answers = !with_queries);
    stack.url = counting.url().into();
    let (outcome, mut rowmill) = (stack.publish_backlog(events)?, stack.start().await?);
    let cost = usage::during(engine, stack.drain(&mut rowmill)).await?;
    drop(rowmill);
    stack.finish(kept(scenario, outcome)).await?;
    Ok((counting.traffic().inserts, cost.cpu_seconds))
}

async fn as_json(scenario: Scenario, events: usize, inserts: usize) -> Result<f64> {
    let stack = Stack::new(scenario).await?;
    let (messages, outcome) = backlog::generate(scenario.message, events);
    let lines: Vec<_> = messages.iter().map(|message| &message.data[..]).collect();
    let cost = usage::during(engine(&stack).await?, async {
        for batch in lines.chunks(events.div_ceil(inserts)) {
            post(&stack.database, "INSERT INTO events FORMAT JSONEachRow", batch.join(&b'\n'))
                .await?;
        }
        Ok(())
    })
    .await?;
    stack.finish(kept(scenario, outcome)).await?;
    Ok(cost.cpu_seconds)
}

fn kept(scenario: Scenario, outcome: Outcome) -> Outcome {
    if scenario.name == "Null" { Outcome { rows: 0, ..outcome } } else { outcome }
}

async fn engine(stack: &Stack) -> Result<u32> {
    stack.database.server()?.process_id().await.context("the server has exited")
}
