//! Nothing lost and nothing doubled, whatever fails. `docs/guarantees.md` states what these check.

mod check_cost;
mod crashes;
mod faults;
mod gateways;
mod hazards;
mod inserts;
mod lost_leases;
mod ordering;
mod outages;
mod profiles;
mod refusals;
mod shutdown;
mod windows;

use std::ops::Range;
use std::time::Duration;

use rowmill_devstack::clickhouse::Version;
use rowmill_devstack::pubsub::SubscriptionOptions;

use crate::support::{Need, Result, Rowmill, Stack};

const COLUMNS: &str = "id UInt64, n UInt32, \
    _message_id String, _row_index UInt32, _publish_time DateTime64(3, 'UTC')";
const WINDOW: &str = "SETTINGS non_replicated_deduplication_window = 10000";
const MERGE_TREE: &str = "MergeTree ORDER BY id";
const PLAIN: SubscriptionOptions = SubscriptionOptions { exactly_once: false, ordered: false };
const EXACTLY_ONCE: SubscriptionOptions =
    SubscriptionOptions { exactly_once: true, ordered: false };

/// The shortest lease that rowmill takes, and a wait that outlasts it.
const SHORT_LEASE: &str = "clickhouse.insert_timeout = '4s'\n";
const PAST_THE_LEASE: Duration = Duration::from_secs(12);

/// A config that demands exactly-once delivery, with the shortest lease.
fn exactly_once(more: &str) -> String {
    format!("delivery = 'exactly-once'\n{SHORT_LEASE}{more}")
}

/// `events` has the identity columns, and `engine` is all that follows `ENGINE =`.
async fn stack(options: SubscriptionOptions, engine: &str) -> Result<Stack> {
    stack_on(Version::Current, options, engine).await
}

async fn stack_on(version: Version, options: SubscriptionOptions, engine: &str) -> Result<Stack> {
    let stack = Stack::on(version, options).await?;
    stack.sql(&format!("CREATE TABLE events ({COLUMNS}) ENGINE = {engine}")).await?;
    Ok(stack)
}

/// A stack whose `events` feed the table `copies` through a materialized view.
async fn stack_with_view() -> Result<Stack> {
    let engine = format!("{MERGE_TREE} {WINDOW}");
    let stack = stack(EXACTLY_ONCE, &engine).await?;
    stack.grant(&[Need::SeeViews]).await?;
    stack.sql(&format!("CREATE TABLE copies (id UInt64, n UInt32) ENGINE = {engine}")).await?;
    stack.sql("CREATE MATERIALIZED VIEW copier TO copies AS SELECT id, n FROM events").await?;
    Ok(stack)
}

/// Returns once rowmill has made its checks, so that faults meet real inserts alone.
async fn start(stack: &Stack, config: &str) -> Result<Rowmill> {
    let mut rowmill = stack.run(config)?;
    rowmill.until_logged("pulling").await?;
    Ok(rowmill)
}

/// Publishes, and returns once an insert has begun that is held for `hold`.
async fn begin_insert(
    stack: &Stack,
    rowmill: &mut Rowmill,
    ids: Range<u64>,
    hold: Duration,
) -> Result<()> {
    let before = stack.proxy.traffic().inserts;
    stack.proxy.set_faults(|faults| faults.hold_next_insert = Some(hold));
    stack.publish(events(ids))?;
    rowmill.until("an insert begins", async || stack.proxy.traffic().inserts > before).await
}

/// Runs the statements that a log advises, as they are printed. Returns how many there were.
async fn follow_advice(stack: &Stack, log: &str) -> Result<usize> {
    let statements: Vec<_> = log.lines().filter(|line| line.starts_with("    ALTER ")).collect();
    for statement in &statements {
        stack.sql(statement).await?;
    }
    Ok(statements.len())
}

/// The config that runs `fan_out.wat`.
fn fan_out(stack: &Stack) -> Result<String> {
    let module = stack.folder.path().join("fan_out.wasm");
    if !module.exists() {
        std::fs::write(&module, wat::parse_str(include_str!("fan_out.wat"))?)?;
    }
    Ok(format!("transform.module = {module:?}\n"))
}

fn events(ids: Range<u64>) -> impl Iterator<Item = String> {
    ids.map(|id| format!(r#"{{"id":{id}}}"#))
}

/// Asserts that `table` has so many rows, and no two of them alike.
async fn assert_once(stack: &Stack, table: &str, rows: u64) -> Result<()> {
    let counts = stack.sql(&format!("SELECT count(), uniqExact(id, n) FROM {table}")).await?;
    assert_eq!(counts, format!("{rows}\t{rows}"), "rows, and distinct rows, in {table}");
    Ok(())
}

async fn assert_a_lost_reply_doubles_nothing(stack: &Stack) -> Result<()> {
    let mut rowmill = start(stack, "").await?;
    stack.proxy.set_faults(|faults| faults.lose_insert_replies = 1);
    stack.publish(events(0..100))?;
    stack.settle(&mut rowmill).await?;
    assert_once(stack, "events", 100).await
}
