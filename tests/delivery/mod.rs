//! Nothing lost and nothing doubled, whatever fails. `docs/guarantees.md` states what these check.

mod admission;
mod blame;
mod check_cost;
mod claims;
mod crashes;
mod faults;
mod floods;
mod gateways;
mod hazards;
mod inserts;
mod lanes;
mod lost_leases;
mod memory;
mod ordering;
mod outages;
mod profiles;
mod refusals;
mod requests;
mod shutdown;
mod views;
mod windows;

use std::ops::Range;
use std::time::Duration;

use rowmill_devstack::clickhouse::Version;
use rowmill_devstack::pubsub::SubscriptionOptions;

use crate::support::{Need, Result, Rowmill, Stack};

const COLUMNS: &str = "id UInt64, n UInt32, \
    _message_id String, _row_index UInt32, _publish_time DateTime64(3, 'UTC'), \
    CONSTRAINT rowmill_fence CHECK NOT startsWith(getSetting('log_comment'), 'rowmill-until:') \
    OR toUnixTimestamp(nowInBlock()) < toUInt64OrZero(substring(getSetting('log_comment'), 15))";
const WINDOW: &str = "SETTINGS non_replicated_deduplication_window = 10000";
const MERGE_TREE: &str = "MergeTree ORDER BY id";
const PLAIN: SubscriptionOptions = SubscriptionOptions { exactly_once: false, ordered: false };
const EXACTLY_ONCE: SubscriptionOptions =
    SubscriptionOptions { exactly_once: true, ordered: false };

/// A wait that outlasts the first lease, and a claim under [`exactly_once`].
const PAST_THE_LEASE: Duration = Duration::from_secs(12);

/// A config that demands exactly-once delivery, with claims that expire soon.
fn exactly_once(more: &str) -> String {
    format!("delivery = 'exactly-once'\nclickhouse.insert_timeout = '4s'\n{more}")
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
async fn stack_with_view(version: Version) -> Result<Stack> {
    let engine = format!("{MERGE_TREE} {WINDOW}");
    let stack = stack_on(version, PLAIN, &engine).await?;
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

async fn until_rows(stack: &Stack, rowmill: &mut Rowmill, table: &str, rows: u64) -> Result<()> {
    let query = format!("SELECT count() FROM {table}");
    let is_stored = async || stack.sql(&query).await.is_ok_and(|count| count == rows.to_string());
    rowmill.until("the rows are stored", is_stored).await
}

async fn assert_a_lost_reply_doubles_nothing(stack: &Stack) -> Result<()> {
    let mut rowmill = start(stack, "").await?;
    stack.proxy.set_faults(|faults| faults.lose_insert_replies = 1);
    stack.publish(events(0..100))?;
    stack.settle(&mut rowmill).await?;
    assert_once(stack, "events", 100).await
}
