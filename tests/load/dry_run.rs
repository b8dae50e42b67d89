//! `--dry-run`.

use rowmill_devstack::events::IDENTITY;
use serde_json::json;

use super::managed::change;
use super::{Loader, numbered};
use crate::support::{Need, Result, Stack, transform};

/// All that a load could change.
async fn state(loader: &Loader) -> Result<(String, usize)> {
    let tables = "SELECT name, create_table_query, total_rows FROM system.tables WHERE database = currentDatabase() ORDER BY name";
    loader.write("rowmill.toml", "")?;
    Ok((loader.sql(tables).await?, std::fs::read_dir(loader.path(""))?.count()))
}

#[tokio::test]
async fn a_dry_run_counts_as_the_load_does_and_changes_nothing() -> Result<()> {
    let mut loader = Loader::new("id UInt32, name String, CONSTRAINT lucky CHECK id != 13").await?;
    loader.stack.grant(&[Need::CreateDeadLetterTable("dead")]).await?;
    loader.settings =
        format!("dead_letter = {{ table = \"dead\", topic = {:?} }}", loader.stack.dead_topic);
    loader.write("a.jsonl", numbered(0..5))?;
    loader.write("b.jsonl", numbered(10..20) + "{\"id\":-1}\n")?;
    let before = state(&loader).await?;
    loader.load("a.jsonl b.jsonl --dry-run").await?.expect([16, 14, 0, 0, 2]).says("line 4");
    loader.load("b.jsonl --dry-run --rejects r").await?.expect([11, 9, 0, 0, 2]).says("dry run");
    assert_eq!(state(&loader).await?, before);
    assert!(loader.stack.dead_letters().await?.is_empty());

    loader.load("a.jsonl").await?.expect([5, 5, 0, 0, 0]);
    let before = state(&loader).await?.1;
    loader.load("a.jsonl b.jsonl --dry-run").await?.expect([16, 9, 5, 0, 2]);
    assert_eq!(state(&loader).await?.1, before);
    loader.load("a.jsonl b.jsonl").await?.expect([16, 9, 5, 0, 2]);
    Ok(())
}

#[tokio::test]
async fn a_dry_run_replaces_nothing() -> Result<()> {
    let definition = format!(
        "(id UInt32, name String, {IDENTITY}) ENGINE = MergeTree PARTITION BY id ORDER BY id"
    );
    let loader = Loader::with_table(&definition).await?;
    loader.write("a.jsonl", numbered(0..3))?;
    loader.load("a.jsonl").await?.expect([3, 3, 0, 0, 0]);
    let before = state(&loader).await?;
    for mode in ["replace", "replace-partitions"] {
        loader.load(&format!("a.jsonl --dry-run --mode {mode}")).await?.expect([3, 3, 0, 0, 0]);
    }
    let ended = loader.pipe("- --dry-run --mode replace", "{\"id\":-1}").await?;
    ended.failed("events would not be replaced").says("--max-rejected 1");
    assert_eq!(state(&loader).await?, before);
    Ok(())
}

#[tokio::test]
async fn a_dry_run_neither_creates_nor_alters_a_managed_table() -> Result<()> {
    let settings =
        format!("{}params.keys.events = ['id']\n[tables]\ncreate = true\n", transform("debezium"));
    let loader = Loader { stack: Stack::managed().await?, settings };
    let first = change(2, json!({"id": 1, "a": 1}));
    let both = first.clone() + &change(3, json!({"id": 2, "a": 3, "b": 4}));
    for _ in 0..2 {
        let before = state(&loader).await?;
        loader.pipe("- --dry-run", both.clone()).await?.expect([2, 2, 0, 0, 0]);
        assert_eq!(state(&loader).await?, before);
        loader.pipe("-", first.clone()).await?.expect([1, 1, 0, 0, 0]);
    }
    Ok(())
}
