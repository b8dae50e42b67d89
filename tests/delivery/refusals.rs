//! Where exactly-once cannot hold, the start is refused with the commands that mend it.

use rowmill_devstack::clickhouse::Version;

use super::{EXACTLY_ONCE, MERGE_TREE, assert_once, events, exactly_once, follow_advice, stack};
use crate::support::{Need, Result, Stack};

async fn refusal(stack: &Stack, config: &str) -> Result<String> {
    let log = stack.run(&exactly_once(config))?.refusal().await?;
    assert!(log.contains(r#"delivery = "at-least-once""#));
    assert_eq!(stack.counters().deliveries, 0);
    Ok(log)
}

#[tokio::test]
async fn the_printed_statements_make_the_start_succeed() -> Result<()> {
    for (version, engine) in
        [(Version::Current, "MergeTree"), (Version::Current, "ReplacingMergeTree")]
            .into_iter()
            .chain([(Version::Older, "ReplacingMergeTree")])
    {
        let stack = Stack::on(version, EXACTLY_ONCE).await?;
        stack.grant(&[Need::SeeViews, Need::ChainView("copies")]).await?;
        let columns = "(id UInt64, n UInt32)";
        for statement in [
            format!("CREATE TABLE events {columns} ENGINE = {engine} ORDER BY id"),
            format!("CREATE TABLE copies {columns} ENGINE = {MERGE_TREE}"),
            "CREATE MATERIALIZED VIEW copier TO copies AS SELECT id, n FROM events".into(),
            format!(
                "CREATE MATERIALIZED VIEW chained ENGINE = {MERGE_TREE} AS FROM copies SELECT *"
            ),
            "INSERT INTO events (id) VALUES (0)".into(),
        ] {
            stack.sql(&statement).await?;
        }
        stack.publish(events(1..100))?;
        let log = refusal(&stack, "").await?;
        assert!(log.contains("needs the identity columns") && log.contains("would double rows"));
        follow_advice(&stack, &log).await?;

        // The first is the insert of no rows that checks the grants.
        stack.proxy.set_faults(|faults| faults.lose_insert_replies = 2);
        let rowmill = stack.drain(&exactly_once("")).await?;
        assert!(!rowmill.log().contains("ALTER TABLE"));
        for table in ["events", "copies", "chained"] {
            assert_once(&stack, table, 100).await?;
        }
        stack.sql("DELETE FROM events WHERE id < 10").await?;
        assert_once(&stack, "events", 90).await?;
    }
    Ok(())
}

#[tokio::test]
async fn engines_that_do_not_keep_their_rows_are_refused() -> Result<()> {
    for engine in ["Null", "SummingMergeTree ORDER BY id"] {
        let log = refusal(&stack(EXACTLY_ONCE, engine).await?, "").await?;
        assert!(log.contains("only a MergeTree or a ReplacingMergeTree"));
    }
    Ok(())
}

#[tokio::test]
async fn a_view_whose_table_cannot_be_seen_is_refused() -> Result<()> {
    let stack = super::stack_with_view(Version::Current).await?;
    for on_target in ["USAGE", "SHOW TABLES"] {
        let mut grants = Need::Write("events").grants();
        grants.push("SHOW COLUMNS ON DATABASE.copier".into());
        grants.push(format!("{on_target} ON DATABASE.copies"));
        stack.database.change_user(|user| user.grants = grants).await?;
        assert!(refusal(&stack, "").await?.contains("GRANT SHOW COLUMNS"), "{on_target}");
    }
    Ok(())
}

#[tokio::test]
async fn several_servers_need_a_replicated_table() -> Result<()> {
    let stack = stack(EXACTLY_ONCE, MERGE_TREE).await?;
    let urls = format!("clickhouse.url = {:?}", [stack.proxy.url(), stack.database.url()]);
    assert!(refusal(&stack, &urls).await?.contains("use a ReplicatedMergeTree"));
    Ok(())
}

#[tokio::test]
async fn a_replacing_merge_tree_needs_nothing_else() -> Result<()> {
    let stack = Stack::empty().await?;
    let table = "events (id UInt64, n UInt32) ENGINE = ReplacingMergeTree ORDER BY id";
    stack.sql(&format!("CREATE TABLE {table}")).await?;
    stack.proxy.set_faults(|faults| faults.lose_insert_replies = 3);
    stack.publish(events(0..100))?;
    let rowmill = stack.drain(&exactly_once("")).await?;

    assert!(!rowmill.log().contains("ALTER TABLE"));
    assert_once(&stack, "events FINAL", 100).await
}
