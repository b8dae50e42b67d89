//! What a table needs before it is written: the fence, the table of claims, and true replicas.

use rowmill_devstack::clickhouse::{Proxy, Version};
use rowmill_devstack::pubsub::Encoding;

use super::{
    COLUMNS, MERGE_TREE, PLAIN, WINDOW, assert_once, events, exactly_once, fan_out, stack,
    stack_on, start,
};
use crate::support::{Finished, Need, Result, Stack, assert_contains, finish};

async fn check(stack: &Stack, words: &[&str], config: &str) -> Result<Finished> {
    finish(&mut stack.command(&[&["check"], words].concat(), &exactly_once(config))?).await
}

async fn assert_fenced(stack: &Stack) {
    let late = "INSERT INTO events (id) SETTINGS log_comment = 'rowmill-until:1', async_insert = 0 VALUES (0)";
    assert_contains(&stack.sql(late).await.unwrap_err().to_string(), &["Code: 469"]);
}

#[tokio::test]
async fn apply_mends_the_fence_creates_the_claims_and_sets_no_window() -> Result<()> {
    for version in [Version::Current, Version::Older] {
        let stack = stack_on(version, PLAIN, MERGE_TREE).await?;
        stack.grant(&[Need::Apply("events")]).await?;
        let claims = check(&stack, &[], "").await?;
        assert_contains(&claims.stdout, &["will be created at the start"]);
        assert_eq!(stack.sql("SHOW TABLES").await?, "events");

        for change in [
            "DROP CONSTRAINT rowmill_fence",
            "DROP CONSTRAINT rowmill_fence, ADD CONSTRAINT rowmill_fence CHECK 1",
        ] {
            stack.sql(&format!("ALTER TABLE events {change}")).await?;
            let refused = check(&stack, &[], "").await?;
            assert_contains(&refused.stderr, &["ADD CONSTRAINT rowmill_fence", "--apply"]);
            let applied = check(&stack, &["--apply"], "").await?;
            assert!(applied.success, "{}", applied.stderr);
            assert_fenced(&stack).await;
        }
        assert_eq!(stack.sql("SHOW TABLES").await?, "events\nrowmill_claims");
        assert!(!stack.sql("SHOW CREATE TABLE events").await?.contains("deduplication_window"));
        let everything = check(&stack, &[], "clickhouse.tables = '*'").await?;
        assert_eq!(everything.stdout.matches("rowmill_claims").count(), 1);
        assert!(!everything.stderr.contains("rowmill_claims"));
    }
    Ok(())
}

#[tokio::test]
async fn the_grant_for_the_claims_is_named() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    stack.database.change_user(|user| user.grants = Need::Write("events").grants()).await?;
    let advice = ["GRANT SELECT, INSERT, CREATE TABLE ON", "`rowmill_claims`"];
    assert_contains(&check(&stack, &[], "").await?.stderr, &advice);
    assert_contains(&stack.run(&exactly_once(""))?.refusal().await?, &advice);
    start(&stack, "").await.map(drop)
}

#[tokio::test]
async fn replicated_data_needs_replicated_claims() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    stack.grant(&[Need::SyncReplica("events")]).await?;
    stack.proxy.set_faults(|faults| faults.sync_replica_with = Some("SELECT 1 WHERE 0".into()));
    let log = stack.run(&exactly_once(""))?.refusal().await?;
    assert_contains(&log, &["ON CLUSTER", "ENGINE = ReplicatedReplacingMergeTree(sequence)"]);
    assert_eq!(stack.sql("SHOW TABLES").await?, "events");
    Ok(())
}

#[tokio::test]
async fn a_distributed_table_is_refused_with_the_reason() -> Result<()> {
    let stack = Stack::empty().await?;
    let cluster = "<clickhouse><remote_servers><here><shard><replica><host>127.0.0.1</host>\
        <port>PORT</port></replica></shard></here></remote_servers></clickhouse>";
    let (server, url) = (stack.database.server()?, stack.database.url());
    let cluster = cluster.replace("PORT", url.rsplit(':').next().unwrap_or_default());
    std::fs::create_dir_all(server.folder().join("config.d"))?;
    std::fs::write(server.folder().join("config.d/here.xml"), cluster)?;
    server.kill().await?;
    server.start().await?;
    let engine = "Distributed(here, currentDatabase(), shard)";
    stack.sql(&format!("CREATE TABLE events (id UInt64) ENGINE = {engine}")).await?;
    let log = stack.run(&exactly_once(""))?.refusal().await?;
    assert_contains(&log, &["A shard's insert runs on", "a shard's own table"]);
    Ok(())
}

/// Both servers pass for Cloud's, whose replicas share a table's UUID.
#[tokio::test]
async fn a_server_with_another_table_of_the_same_name_is_never_written() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    let other = stack.database.namesake_on(Version::Current).await?;
    other.sql(&format!("CREATE TABLE events ({COLUMNS}) ENGINE = {MERGE_TREE}")).await?;
    let (replica, stranger) =
        (Proxy::start(stack.database.url()).await?, Proxy::start(other.url()).await?);
    for proxy in [&stack.proxy, &replica, &stranger] {
        proxy.set_faults(|faults| faults.pass_for_cloud = true);
    }
    let with = |second: &Proxy| {
        exactly_once(&format!("clickhouse.url = {:?}", [stack.proxy.url(), second.url()]))
    };
    start(&stack, &with(&replica)).await?.terminate().await?;
    assert_contains(&stack.run(&with(&stranger))?.refusal().await?, &["not replicas of one"]);

    stranger.set_faults(|faults| faults.down = true);
    let mut rowmill = start(&stack, &with(&stranger)).await?;
    stranger.set_faults(|faults| faults.down = false);
    stack.proxy.set_faults(|faults| faults.down = true);
    stack.publish(events(0..10))?;
    rowmill.until_logged("not replicas of one").await?;
    assert_eq!(other.sql("SELECT count() FROM events").await?, "0");
    Ok(())
}

#[tokio::test]
async fn an_unfit_table_that_only_matches_a_pattern_holds_only_its_own_messages() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    stack.grant(&[Need::Write("other")]).await?;
    stack.sql("CREATE TABLE other (id UInt64, n UInt32) ENGINE = Log").await?;
    assert!(!check(&stack, &[], "clickhouse.tables = 'other'").await?.success);
    let config = format!("clickhouse.tables = 'oth*'\n{}", fan_out(&stack)?);
    let checked = check(&stack, &[], &config).await?;
    assert!(checked.success);
    assert_contains(&checked.stderr, &["any message for other will wait"]);

    stack.publish([r#"{"n":0,"rows":1,"id":1}"#])?;
    let mut rowmill = stack.drain(&exactly_once(&config)).await?;
    stack.sql("DROP TABLE other").await?;
    stack.publish([r#"{"n":0,"copy":1,"id":2}"#])?;
    rowmill.until_logged("`other` does not exist").await?;
    stack.sql(&format!("CREATE TABLE other ({COLUMNS}) ENGINE = {MERGE_TREE}")).await?;
    stack.settle(&mut rowmill).await?;

    assert!(stack.dead_letters().await?.is_empty());
    assert_once(&stack, "events", 2).await?;
    assert_once(&stack, "other", 1).await
}

async fn managed(attribute: &str) -> Result<(Stack, String)> {
    let mut stack = Stack::managed().await?;
    let fields = r#""fields":[{"name":"id","type":"long"},{"name":"n","type":"long"}]"#;
    let schema = format!(r#"{{"type":"record","name":"Event",{attribute}{fields}}}"#);
    stack.use_schema(&schema, Encoding::Json).await?;
    let config = exactly_once("tables.create = true");
    stack.publish([r#"{"id":1,"n":1}"#])?;
    stack.drain(&config).await?.terminate().await?;
    Ok((stack, config))
}

#[tokio::test]
async fn a_managed_append_table_has_the_fence_or_is_given_it() -> Result<()> {
    let (stack, config) = managed("").await?;
    assert_fenced(&stack).await;
    let definition = stack.sql("SHOW CREATE TABLE events").await?;
    assert!(definition.contains("= MergeTree") && !definition.contains("deduplication_window"));

    stack.sql("ALTER TABLE events DROP CONSTRAINT rowmill_fence").await?;
    assert!(check(&stack, &[], "tables.create = true").await?.success);
    assert!(!stack.sql("SHOW CREATE TABLE events").await?.contains("rowmill_fence"));
    stack.publish([r#"{"id":2,"n":1}"#])?;
    stack.drain(&config).await?;
    assert_fenced(&stack).await;
    assert_once(&stack, "events", 2).await
}

#[tokio::test]
async fn a_managed_upsert_table_is_made_ready_for_a_view() -> Result<()> {
    let (stack, config) = managed(r#""rowmill.key":["id"],"#).await?;
    assert_eq!(stack.sql("SHOW TABLES").await?, "events");
    let view = format!("changes ENGINE = {MERGE_TREE} {WINDOW} AS SELECT id, n FROM events");
    stack.sql(&format!("CREATE MATERIALIZED VIEW {view}")).await?;
    let mut rowmill = start(&stack, &config).await?;
    stack.proxy.set_faults(|faults| faults.lose_insert_replies = 1);
    stack.publish([r#"{"id":1,"n":2}"#])?;
    stack.settle(&mut rowmill).await?;

    assert_fenced(&stack).await;
    assert_eq!(stack.sql("SELECT n FROM events FINAL").await?, "2");
    assert_once(&stack, "changes", 1).await
}
