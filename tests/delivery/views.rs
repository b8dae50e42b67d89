//! A view that cannot ignore a repeated insert is never called exactly-once.

use rowmill_devstack::clickhouse::Version;

use super::{
    MERGE_TREE, PLAIN, WINDOW, assert_once, events, exactly_once, follow_advice, stack, start,
};
use crate::support::{Need, Result, Stack, assert_contains};

const PAIR: &str = "(id UInt64, n UInt32)";

async fn refusal(stack: &Stack) -> Result<String> {
    stack.run(&exactly_once(""))?.refusal().await
}

#[tokio::test]
async fn each_target_that_cannot_deduplicate_is_named() -> Result<()> {
    let stack = stack(PLAIN, &format!("{MERGE_TREE} {WINDOW}")).await?;
    stack.grant(&[Need::SeeViews, Need::ChainView("relay")]).await?;
    let tiny = format!("{MERGE_TREE} SETTINGS non_replicated_deduplication_window = 2");
    let buffer = "Buffer(currentDatabase(), below, 1, 600, 600, 1e6, 1e6, 1e8, 1e8)";
    for statement in [
        format!("CREATE TABLE below {PAIR} ENGINE = {MERGE_TREE} {WINDOW}"),
        format!("CREATE TABLE relay {PAIR} ENGINE = Null"),
        "CREATE MATERIALIZED VIEW relayer TO relay AS SELECT id, n FROM events".into(),
    ] {
        stack.sql(&statement).await?;
    }
    for (engine, source) in
        [("Log", "events"), ("Memory", "relay"), (buffer, "events"), (&tiny, "relay")]
    {
        stack.sql(&format!("CREATE TABLE `odd.\\` one` {PAIR} ENGINE = {engine}")).await?;
        let view = format!("`a TO b` TO `odd.\\` one` AS SELECT id, n FROM {source}");
        stack.sql(&format!("CREATE MATERIALIZED VIEW {view}")).await?;
        let log = refusal(&stack).await?;
        assert_contains(&log, &["would double rows in", "`odd.\\` one`, which", "`a TO b` fills"]);
        assert!(!log.contains("relayer"), "{log}");
        stack.sql("DROP VIEW `a TO b`").await?;
        stack.sql("DROP TABLE `odd.\\` one`").await?;
    }

    let view = format!("inside ENGINE = {tiny} AS SELECT id, n FROM relay");
    stack.sql(&format!("CREATE MATERIALIZED VIEW {view}")).await?;
    assert_eq!(follow_advice(&stack, &refusal(&stack).await?).await?, 4, "three are for speed");
    let mut rowmill = start(&stack, &exactly_once("")).await?;
    stack.proxy.set_faults(|faults| faults.lose_insert_replies = 1);
    stack.publish(events(0..100))?;
    stack.settle(&mut rowmill).await?;
    assert_once(&stack, "inside", 100).await
}

#[tokio::test]
async fn a_view_that_the_user_cannot_see_is_refused() -> Result<()> {
    for version in [Version::Current, Version::Older] {
        let stack = Stack::on(version, PLAIN).await?;
        stack.database.change_user(|user| user.profile.push(("max_insert_threads", "4"))).await?;
        let engine = "ReplacingMergeTree ORDER BY id";
        stack.sql(&format!("CREATE TABLE events {PAIR} ENGINE = {engine}")).await?;
        let view = format!("unseen ENGINE = {MERGE_TREE} AS SELECT id, n FROM events");
        stack.sql(&format!("CREATE MATERIALIZED VIEW {view}")).await?;
        let log = refusal(&stack).await?;
        assert_contains(&log, &["GRANT SHOW COLUMNS", "needs the identity columns"]);

        stack.grant(&[Need::SeeViews]).await?;
        follow_advice(&stack, &refusal(&stack).await?).await?;
        start(&stack, &exactly_once("")).await?;
    }
    Ok(())
}

#[tokio::test]
async fn messages_wait_for_a_new_views_target_until_it_alone_is_mended() -> Result<()> {
    let stack = stack(PLAIN, &format!("{MERGE_TREE} {WINDOW}")).await?;
    stack.grant(&[Need::SeeViews]).await?;
    let mut rowmill = start(&stack, &exactly_once("")).await?;
    stack.sql(&format!("CREATE TABLE copies {PAIR} ENGINE = {MERGE_TREE}")).await?;
    stack.sql("CREATE MATERIALIZED VIEW copier TO copies AS SELECT id, n FROM events").await?;
    stack.publish(events(0..100))?;
    rowmill.until_logged("`copier` fills").await?;
    assert_once(&stack, "events", 0).await?;

    let mend = "ALTER TABLE copies MODIFY SETTING non_replicated_deduplication_window = 1000";
    stack.sql(mend).await?;
    stack.settle(&mut rowmill).await?;
    assert_once(&stack, "copies", 100).await
}
