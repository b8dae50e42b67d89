//! Rehearsals and errors where something other than a row is amiss: grants, changes and sizes.

use anyhow::{Context, Result};
use rowmill_devstack::clickhouse::{User, Version};
use rowmill_engine::failure::Cause;
use rowmill_engine::mill::Block;
use rowmill_engine::store::Rehearsal as _;

use super::stage::{Stage, block};

fn user(grants: &[&str]) -> User {
    User::new(grants.iter().map(|grant| grant.to_string()).collect())
}

async fn blamed(rehearsal: &rowmill_clickhouse::Rehearsal, blocks: &[Block]) -> Result<Vec<usize>> {
    let blamed = rehearsal.run(&Vec::from_iter(blocks)).await?;
    Ok(blamed.into_iter().map(|(at, _)| at).collect())
}

#[tokio::test]
async fn the_documented_grants_are_enough_and_each_change_is_seen_at_once() -> Result<()> {
    let user = user(&["SELECT, INSERT ON DATABASE.t", "SHOW COLUMNS ON DATABASE.*"]);
    let stage = Stage::new(Version::Current, Some(user)).await?;
    let table = stage.set("CREATE TABLE t (n UInt8) ENGINE MergeTree ORDER BY n + 1").await?;
    let blocks = (0..4).map(|n| block(&table, &format!(r#"{{"n": {n}}}"#)));
    let blocks = blocks.collect::<Result<Vec<_>>>()?;
    for (change, bad, is_self_contained) in [
        ("CREATE TABLE u (n UInt8, CONSTRAINT c CHECK n != 1) ENGINE Memory", &[][..], true),
        ("ALTER TABLE t ADD CONSTRAINT c CHECK n != 0", &[0], true),
        ("CREATE MATERIALIZED VIEW v TO u AS SELECT n FROM t", &[0, 1], true),
        ("ALTER TABLE v MODIFY QUERY SELECT n - 1 AS n FROM t", &[0, 2], true),
        ("CREATE TABLE hidden (n UInt8) ENGINE Memory", &[0, 2], true),
        (
            "CREATE MATERIALIZED VIEW w TO u AS SELECT n FROM t WHERE n IN (SELECT n FROM hidden)",
            &[0, 2],
            false,
        ),
        ("ALTER TABLE t DROP CONSTRAINT c", &[2], false),
    ] {
        stage.database.sql(change).await?;
        let rehearsal = stage.rehearsal(&table).await?;
        assert_eq!(blamed(&rehearsal, &blocks).await?, bad, "{change}");
        assert_eq!(rehearsal.is_self_contained(), is_self_contained, "{change}");
    }
    assert_eq!(stage.database.sql("SELECT count() FROM t").await?, "0");
    Ok(())
}

#[tokio::test]
async fn many_blocks_and_many_columns_are_rehearsed() -> Result<()> {
    let stage = Stage::new(Version::Current, None).await?;
    let table =
        stage.set("CREATE TABLE t (n UInt32, CONSTRAINT c CHECK n > 0) ENGINE Null").await?;
    let (good, bad) = (block(&table, r#"{"n": 1}"#)?, block(&table, r#"{"n": 0}"#)?);
    let blocks: Vec<_> = (0..20_000).map(|at| if at % 100 == 7 { &bad } else { &good }).collect();
    let found = stage.rehearsal(&table).await?.run(&blocks).await?;
    assert!(found.iter().map(|(at, _)| *at).eq((7..20_000).step_by(100)));

    let columns = (0..2000).map(|at| match at % 10 {
        0 => format!("column_{at} UInt8 DEFAULT {}, ", at % 7),
        _ => format!("column_{at} String, "),
    });
    let columns = String::from_iter(columns);
    let create = format!("CREATE TABLE t ({columns} CONSTRAINT c CHECK column_10 = 3) ENGINE Null");
    let table = stage.set(&create).await?;
    let long = format!(r#"{{"column_1": "{}"}}"#, "x".repeat(3 << 20));
    let blocks = [block(&table, &long)?, block(&table, r#"{"column_10": 1}"#)?];
    assert_eq!(blamed(&stage.rehearsal(&table).await?, &blocks).await?, [1]);
    Ok(())
}

#[tokio::test]
async fn a_limit_on_selects_blames_nothing() -> Result<()> {
    let mut user = user(&["SELECT, INSERT ON DATABASE.t"]);
    user.profile.push(("max_rows_to_read", "5000"));
    let stage = Stage::new(Version::Current, Some(user)).await?;
    let table = stage.set("CREATE TABLE t (n UInt8, CONSTRAINT c CHECK n > 0) ENGINE Null").await?;
    let rows = block(&table, &format!("[{}]", [r#"{"n": 1}"#; 6000].join(",")))?;
    assert!(stage.rehearsal(&table).await?.run(&[&rows]).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn what_is_not_a_rows_fault_has_its_own_cause() -> Result<()> {
    let mut user = user(&["SELECT, INSERT, dictGet ON DATABASE.*"]);
    user.profile.push(("max_memory_usage", "100000000"));
    let stage = Stage::new(Version::Current, Some(user)).await?;
    let dictionary = "CREATE TABLE source ENGINE Memory AS SELECT 'secret' AS n, '' AS name;
        CREATE DICTIONARY names (n UInt64, name String) PRIMARY KEY n LAYOUT(HASHED()) LIFETIME(0)
        SOURCE(CLICKHOUSE(QUERY 'SELECT toUInt64(n), name FROM DATABASE.source'));
        CREATE TABLE t (n UInt64, s String DEFAULT dictGet('DATABASE.names', 'name', n)) ENGINE Null";
    for (statements, cause, is_rehearsed) in [
        (dictionary, Cause::Expression, true),
        (
            "CREATE TABLE t (n UInt64, a Array(UInt64) MATERIALIZED range(n)) ENGINE Null",
            Cause::TooBig,
            true,
        ),
        (
            "CREATE TABLE t (n UInt64, CONSTRAINT rowmill_fence CHECK n = 0) ENGINE Null",
            Cause::Fenced,
            false,
        ),
    ] {
        let table = stage.set(statements).await?;
        let rows = block(&table, r#"{"n": 50000000}"#)?;
        let real = stage.insert(&table, &rows).await.err().context("it is stored")?;
        assert_eq!(real.cause, cause, "{real}");
        assert!(!real.without_values().message.contains("secret"));
        let rehearsal = stage.rehearsal(&table).await?;
        let rehearsed = rehearsal.run(&[&rows]).await.map(|blamed| blamed.len());
        assert_eq!(rehearsed.map_err(|it| it.cause), if is_rehearsed { Err(cause) } else { Ok(0) });
        assert_eq!(rehearsal.is_self_contained(), cause != Cause::Expression);
    }
    Ok(())
}
