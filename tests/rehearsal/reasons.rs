//! What a rehearsal says of a failure, and what a profile's limits make of it.

use anyhow::{Context, Result};
use rowmill_devstack::clickhouse::{User, Version};
use rowmill_engine::failure::Cause;
use rowmill_engine::store::Rehearsal as _;

use super::stage::{Stage, block};

fn numbers(range: std::ops::Range<u32>) -> String {
    format!("[{}]", Vec::from_iter(range.map(|n| format!(r#"{{"n": {n}}}"#))).join(","))
}

#[tokio::test]
async fn a_reason_opens_with_what_rejected_the_row() -> Result<()> {
    let stage = Stage::new(Version::Current, None).await?;
    let statements = "CREATE TABLE t (n UInt8, d Int8 DEFAULT intDiv(9, n - 1),
            INDEX i intDiv(9, n - 2) TYPE minmax, PROJECTION p (SELECT sum(intDiv(9, n - 3))),
            CONSTRAINT c CHECK intDiv(9, n - 4) != 99)
        ENGINE MergeTree ORDER BY n TTL toDate('2090-01-01') + intDiv(9, n - 5);
        CREATE MATERIALIZED VIEW v ENGINE Null AS SELECT intDiv(9, n - 6) AS x FROM t";
    let table = stage.set(statements).await?;
    let rehearsal = stage.rehearsal(&table).await?;
    let owners =
        ["column `d`", "index `i`", "projection `p`", "constraint `c`", "TTL", "materialized view"];
    for (owner, n) in owners.into_iter().zip(1..) {
        let rows = block(&table, &numbers(n..n + 1))?;
        let reason = rehearsal.run(&[&rows]).await.err().context("it passes")?.message;
        assert!(reason.starts_with(&format!("in the {owner} ")), "{reason}");
        assert!(reason.contains("Division by zero"), "{reason}");
        assert!(!reason.contains("__") && !reason.contains("byteSize"), "{reason}");
    }
    Ok(())
}

#[tokio::test]
async fn too_many_partitions_for_a_target_are_met_before_the_insert() -> Result<()> {
    let stage = Stage::new(Version::Current, None).await?;
    let statements = "CREATE TABLE t (n UInt32) ENGINE Null;
        CREATE MATERIALIZED VIEW v ENGINE MergeTree PARTITION BY n ORDER BY n AS SELECT n FROM t";
    let table = stage.set(statements).await?;
    let rehearsal = stage.rehearsal(&table).await?;
    assert!(rehearsal.run(&[&block(&table, &numbers(0..2000))?]).await?.is_empty());
    let rows = block(&table, &numbers(0..2001))?;
    let real = stage.insert(&table, &rows).await.err().context("it is stored")?;
    let rehearsed = rehearsal.run(&[&rows]).await.err().context("it passes")?;
    assert_eq!((rehearsed.cause, rehearsed.place), (real.cause, real.place));
    Ok(())
}

#[tokio::test]
async fn limits_on_selects_stop_neither_an_insert_nor_its_rehearsal() -> Result<()> {
    let mut user = User::new(vec!["SELECT, INSERT ON DATABASE.*".into()]);
    user.profile.extend([
        ("max_rows_to_read", "1000"),
        ("max_columns_to_read", "3"),
        ("max_subquery_depth", "2"),
        ("max_result_rows", "1"),
        ("max_rows_to_group_by", "1"),
    ]);
    let stage = Stage::new(Version::Current, Some(user)).await?;
    let statements = "CREATE TABLE t (n UInt32) ENGINE Null;
        CREATE MATERIALIZED VIEW v ENGINE Null AS SELECT n, sum(intDiv(9, n)) AS x FROM t GROUP BY n";
    let table = stage.set(statements).await?;
    let rehearsal = stage.rehearsal(&table).await?;
    let (good, bad) = (block(&table, &numbers(1..3000))?, block(&table, &numbers(0..1))?);
    stage.insert(&table, &good).await?;
    assert!(rehearsal.run(&[&good]).await?.is_empty());
    let failure = rehearsal.run(&[&good, &bad]).await.err().context("it passes")?;
    assert_eq!(failure.cause, Cause::Rows, "{failure}");
    Ok(())
}

#[tokio::test]
async fn a_limit_on_rows_that_stays_is_met_before_the_insert() -> Result<()> {
    for version in [Version::Current, Version::Older] {
        let stage = Stage::with_settings(version, None, &[("max_rows_to_read", "5000")]).await?;
        let statements =
            "CREATE TABLE t (n UInt32) ENGINE Null; CREATE TABLE u (n UInt32) ENGINE Null;
            CREATE MATERIALIZED VIEW v TO u AS SELECT n FROM t WHERE n % 2 = 0;
            CREATE MATERIALIZED VIEW w ENGINE Null AS SELECT n FROM u";
        let table = stage.set(statements).await?;
        let rehearsal = stage.rehearsal(&table).await?;
        for (count, cause) in [(2000, None), (2001, Some(Cause::TooBig))] {
            let rows = block(&table, &numbers(0..count))?;
            let real = stage.insert(&table, &rows).await.err().map(|it| it.cause);
            let rehearsed = rehearsal.run(&[&rows]).await.err().map(|it| it.cause);
            assert_eq!((real, rehearsed), (cause, cause), "{version:?}: {count}");
        }
    }
    Ok(())
}
