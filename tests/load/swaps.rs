//! Loads that replace rows at the same time, or are killed while they do.

use super::Loader;
use crate::support::{Need, Result, Rowmill};

const PARTITIONS: u32 = 90;
const ROWS: &str = "SELECT count(), groupUniqArray(name) FROM events";

async fn loader() -> Result<Loader> {
    let loader = Loader::with_table(
        "(id UInt32, name String) ENGINE = MergeTree PARTITION BY id ORDER BY id",
    )
    .await?;
    let needs = [Need::Replace("events"), Need::ReplacePartitions("events"), Need::SideTable];
    loader.stack.grant(&needs).await?;
    loader
        .sql(&format!("INSERT INTO events SELECT number, 'old' FROM numbers({PARTITIONS})"))
        .await?;
    for name in ["a", "b"] {
        let rows = Vec::from_iter((0..PARTITIONS).map(|id| format!("{id},{name}\n")));
        loader.write(name, format!("id,name\n{}", rows.concat()))?;
    }
    Ok(loader)
}

#[tokio::test]
async fn two_loads_at_once_leave_the_rows_of_one() -> Result<()> {
    let loader = loader().await?;
    for mode in ["replace-partitions", "replace"] {
        let commands = ["a", "b"].map(|name| loader.command(&format!("{name} --mode {mode}")));
        let mut loads = Vec::new();
        for command in commands {
            loads.push(Rowmill::spawn(&mut command?)?);
        }
        for load in &mut loads {
            assert!(load.exit().await?.success());
        }
        let rows = loader.sql(ROWS).await?;
        assert!(["90\t['a']", "90\t['b']"].contains(&&*rows), "{rows}");
    }
    assert_eq!(loader.sql("SHOW TABLES").await?, "events");
    Ok(())
}

#[tokio::test]
async fn a_swap_that_has_begun_is_finished_though_the_load_is_killed() -> Result<()> {
    let loader = loader().await?;
    // Were there a request for each partition, the kill would fall among them.
    loader.stack.proxy.set_faults(|faults| faults.latency = std::time::Duration::from_millis(100));
    let load = Rowmill::spawn(&mut loader.command("a --mode replace-partitions")?)?;
    let new_rows = async || loader.sql("SELECT count() FROM events WHERE name = 'a'").await;
    let killed = async {
        while new_rows().await? == "0" {}
        // It may have ended by now.
        _ = load.signal("KILL").await;
        while new_rows().await? != "90" {}
        anyhow::Ok(())
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), killed).await??;
    assert_eq!(loader.sql(ROWS).await?, "90\t['a']");
    Ok(())
}
