//! What it costs to ask a table, ordered by tenant and time, which rows it holds.

use std::time::Duration;

use anyhow::Context;
use serde_json::Value;

use super::{COLUMNS, follow_advice};
use crate::support::{Result, Stack};

/// The rows that ClickHouse reads at the least, where it reads any of a part.
const GRANULE: u64 = 8192;

struct Cost {
    rows_read: u64,
    seconds: f64,
}

#[tokio::test]
async fn the_advised_projection_keeps_the_cost_with_the_batch() -> Result<()> {
    let (rows, batch) = (300_000, 1000);
    let [without, with] = measure(rows, batch).await?;
    assert!(without.rows_read >= rows);
    assert!(with.rows_read <= 4 * GRANULE + 5 * batch, "{}", with.rows_read);
    Ok(())
}

#[tokio::test]
#[ignore = "takes minutes: cargo xtask check-cost"]
async fn a_hundred_million_rows() -> Result<()> {
    let [_, with] = measure(100_000_000, 30_000).await?;
    assert!(with.rows_read < 1_000_000);
    Ok(())
}

/// For a batch with one very old message: without the projection, and with it.
async fn measure(rows: u64, batch: u64) -> Result<[Cost; 2]> {
    let stack = Stack::exactly_once().await?;
    let table = format!("events (tenant UInt16, time DateTime, {COLUMNS})");
    // Without merges, which would compete with what is measured.
    let engine =
        "MergeTree ORDER BY (tenant, time) SETTINGS max_bytes_to_merge_at_max_space_in_pool = 1";
    stack.sql(&format!("CREATE TABLE {table} ENGINE = {engine}")).await?;

    // The question is the one that rowmill sends.
    stack.publish((0..batch).map(|_| r#"{"id":1,"time":0}"#))?;
    let config =
        format!("source.streams = 1\nflush = {{ max_rows = {batch}, max_delay = '100s' }}");
    let log = stack.drain(&config).await?.log();
    let fresh = String::from_utf8(stack.proxy.traffic().last_query.into())?;

    // 1,000 tenants and a row every 10 ms, up to the batch.
    let newest = stack.sql("SELECT toUnixTimestamp64Milli(min(_publish_time)) FROM events").await?;
    let oldest = newest.parse::<u64>()? - 10 * rows;
    let fill = format!(
        "INSERT INTO events (tenant, time, _message_id, _publish_time)
        WITH fromUnixTimestamp64Milli(toInt64({oldest} + 10 * number)) AS at
        SELECT number % 1000, at, toString(number), at FROM numbers({rows})
        SETTINGS min_insert_block_size_rows = 10000000, min_insert_block_size_bytes = 0"
    );
    stack.sql(&fill).await?;
    let with_old = fresh.replacen("JSONExtract('[", &format!("JSONExtract('[{oldest},"), 1);
    assert_ne!(fresh, with_old);

    let without = cost(&stack, "no projection, one old message", &with_old, batch).await?;
    cost(&stack, "no projection", &fresh, batch).await?;
    assert!(follow_advice(&stack, &log).await? > 0);
    let unfinished =
        "SELECT 1 FROM system.mutations WHERE database = currentDatabase() AND NOT is_done";
    while !stack.sql(unfinished).await?.is_empty() {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    let with = cost(&stack, "projection, one old message", &with_old, batch).await?;
    cost(&stack, "projection", &fresh, batch).await?;
    Ok([without, with])
}

/// The median of three runs.
async fn cost(stack: &Stack, label: &str, question: &str, batch: u64) -> Result<Cost> {
    let mut runs = Vec::new();
    for _ in 0..3 {
        let query = format!("{question} SETTINGS use_query_condition_cache = 0 FORMAT JSONCompact");
        let answer: Value = serde_json::from_str(&stack.sql(&query).await?)?;
        assert_eq!(answer["rows"], batch.min(2000), "the most that the first question lists");
        runs.push(Cost {
            rows_read: answer["statistics"]["rows_read"].as_u64().context("no count of rows")?,
            seconds: answer["statistics"]["elapsed"].as_f64().context("no time")?,
        });
    }
    runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let median = runs.swap_remove(1);
    println!("{label}: {} rows read in {:.3} s", median.rows_read, median.seconds);
    Ok(median)
}
