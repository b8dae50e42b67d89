//! The peak stays within `memory` and the fixed amounts that `docs/speed.md` lists.

use std::time::Duration;

use super::start;
use crate::support::{Result, Stack};

const BUDGET_MIB: u64 = 32;

#[tokio::test]
async fn the_largest_messages_and_an_outage_keep_to_the_budget() -> Result<()> {
    let stack = Stack::new("id UInt32, text String CODEC(NONE)").await?;
    let mut rowmill =
        start(&stack, &format!("memory = '{BUDGET_MIB}MiB'\nsource.streams = 16")).await?;
    let idle = rowmill.peak_mib()?;
    let text: String = std::iter::repeat_with(fastrand::alphanumeric).take(9_000_000).collect();
    stack.proxy.set_faults(|faults| faults.down = true);
    stack.publish((0..32).map(|id| format!(r#"{{"id":{id},"text":"{text}"}}"#)))?;
    rowmill.until_logged("cannot write to ClickHouse").await?;
    tokio::time::sleep(Duration::from_secs(3)).await;
    stack.proxy.set_faults(|faults| faults.down = false);
    stack.settle(&mut rowmill).await?;

    let workers = std::thread::available_parallelism()?.get().min(3) as u64;
    let (growth, allowed) = (rowmill.peak_mib()? - idle, BUDGET_MIB + 64 + 16 * 4 + workers * 45);
    assert!(growth <= allowed, "{growth} MiB");
    assert_eq!(stack.sql("SELECT uniqExact(id) FROM events").await?, "32");
    Ok(())
}
