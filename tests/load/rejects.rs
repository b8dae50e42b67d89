//! A load that is run again does not repeat its rejects.

use super::Loader;
use crate::support::{Need, Result};

const FILE: &str = "{\"id\":1}\n{\"id\":-1}\n{\"id\":-1}\n";

#[tokio::test]
async fn a_rejects_file_has_each_record_once() -> Result<()> {
    let loader = Loader::new("id UInt32").await?;
    loader.write("a.jsonl", FILE)?;
    // An entry of an earlier release, and one that a kill cut short.
    let old = r#"{"file":"a.jsonl","line":2,"stage":"convert","column":"id","data":"{\"id\":-1}"}"#;
    loader.write("kept", format!("{old}\n{{\"file\":"))?;
    loader.load("a.jsonl --rejects kept").await?.expect([3, 1, 0, 0, 2]);
    loader.write("a.jsonl", format!("{FILE}{{\"id\":-2}}\n"))?;
    for _ in 0..2 {
        loader.load("a.jsonl --rejects kept").await?.expect([4, 0, 1, 0, 3]);
    }
    let kept = std::fs::read_to_string(loader.path("kept"))?;
    let entries = kept.lines().flat_map(serde_json::from_str::<serde_json::Value>);
    assert_eq!(Vec::from_iter(entries.map(|entry| entry["line"].clone())), [2, 3, 4]);
    Ok(())
}

#[tokio::test]
async fn the_files_of_earlier_runs_count_too() -> Result<()> {
    const EARLIER: &str = "rejects-20260401T090000Z.jsonl";
    let loader = Loader::new("id UInt32").await?;
    loader.pipe(&format!("- --rejects {EARLIER}"), FILE).await?.expect([3, 1, 0, 0, 2]);
    loader.write("a.jsonl", FILE)?;
    let files = std::fs::read_dir(loader.path(""))?.count();
    loader.load("a.jsonl").await?.expect([3, 0, 1, 0, 2]).says(EARLIER);
    assert_eq!(std::fs::read_dir(loader.path(""))?.count(), files);
    Ok(())
}

#[tokio::test]
async fn a_dead_letter_table_and_its_topic_get_each_record_once() -> Result<()> {
    let mut loader = Loader::new("id UInt32").await?;
    loader.stack.grant(&[Need::CreateDeadLetterTable("dead")]).await?;
    loader.settings =
        format!("dead_letter = {{ table = \"dead\", topic = {:?} }}", loader.stack.dead_topic);
    loader.pipe("-", FILE).await?.expect([3, 1, 0, 0, 2]);
    loader.write("a.jsonl", format!("{FILE}{{\"id\":-2}}\n"))?;
    for _ in 0..2 {
        loader.load("a.jsonl").await?.expect([4, 0, 1, 0, 3]);
    }
    assert_eq!(loader.sql("SELECT count() FROM dead").await?, "3");
    assert_eq!(loader.stack.dead_letters().await?.len(), 3);
    Ok(())
}
