//! What a rehearsal blames is just what the server rejects.

use anyhow::{Context, Result, ensure};
use rowmill_devstack::clickhouse::Version;
use rowmill_engine::failure::Failure;
use rowmill_engine::store::Rehearsal as _;

use super::stage::{Stage, block};

struct Case {
    /// `t` is the table that is written.
    statements: &'static str,
    good: &'static [&'static str],
    /// Each is named at once, for a constraint.
    violating: &'static [&'static str],
    /// Each fails the whole rehearsal.
    throwing: &'static [&'static str],
    is_self_contained: bool,
}

const CASE: Case = Case {
    statements: "",
    good: &[r#"{"n": 1}"#, r#"[{"n": 2}, {"n": 3}]"#],
    violating: &[],
    throwing: &[],
    is_self_contained: true,
};
const ZERO: &[&str] = &[r#"{"n": 0}"#, r#"[{"n": 1}, {"n": 0}]"#];

const TABLES: &[Case] = &[
    Case { statements: "CREATE TABLE t (n UInt8) ENGINE Null", ..CASE },
    Case {
        statements: "CREATE TABLE t (n Nullable(UInt8), `it's` String, CONSTRAINT plain CHECK n,
            CONSTRAINT `a ' b` CHECK `it's` != 'CHECK, )', CONSTRAINT hint ASSUME n > 9,
            CONSTRAINT rowmill_fence CHECK getSetting('log_comment') != 'late') ENGINE Null",
        good: &[r#"{"n": 1}"#],
        violating: &[r#"{"n": 0}"#, r#"{"n": 2}"#, "{\"n\": null}", r#"{"n":1,"it's":"CHECK, )"}"#],
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (n UInt8, last UInt8 DEFAULT ttl + 1 COMMENT 'x',
            ttl UInt8 DEFAULT intDiv(100, n), s LowCardinality(String) DEFAULT toString(last),
            CONSTRAINT c CHECK s != '51') ENGINE Null",
        good: &[r#"{"n": 1}"#, r#"{"n": 0, "ttl": 5}"#, r#"{"n": 2, "s": "x"}"#],
        violating: &[r#"{"n": 2}"#, r#"{"n": 1, "ttl": 50}"#],
        throwing: ZERO,
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (n UInt8, a Array(UInt8) DEFAULT [intDiv(100, n)],
            b Nullable(UInt8) DEFAULT 7, m Map(String, UInt8) DEFAULT map('k', n),
            e Enum8('x' = 1, 'y' = 2) DEFAULT 'y', CONSTRAINT c CHECK notEmpty(a),
            CONSTRAINT d CHECK b IS NOT NULL AND m['k'] != 9) ENGINE Null",
        good: &[r#"{"n": 1}"#, r#"{"n": 0, "a": [1]}"#, r#"[{"n": 1, "b": 1}, {"n": 9, "m": {}}]"#],
        violating: &[r#"{"n": 1, "a": []}"#, r#"[{"n": 1}, {"n": 1, "b": null}]"#, r#"{"n": 9}"#],
        throwing: ZERO,
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (raw String EPHEMERAL '1', other UInt8 EPHEMERAL,
            n UInt8 MATERIALIZED toUInt8(raw) + other, never UInt8 ALIAS intDiv(1, n),
            sure UInt8 MATERIALIZED nullIf(n, 7), span UInt64 MATERIALIZED factorial(n)) ENGINE Null",
        good: &[r#"{"other": 1}"#, r#"{"raw": "0"}"#],
        throwing: &[r#"{"raw": "secret"}"#, r#"{"raw": "7"}"#, r#"{"raw": "99"}"#],
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (n UInt8, type UInt8 ALIAS n - 6, at DateTime DEFAULT now()
                TTL at + INTERVAL intDiv(9, n - 7) + 99 DAY,
                INDEX i intDiv(9, type) TYPE minmax, CONSTRAINT c CHECK n != 0)
            ENGINE MergeTree PARTITION BY intDiv(9, n - 4) ORDER BY (intDiv(9, n), intDiv(9, n - 5))
            TTL at + INTERVAL intDiv(9, n - 8) + 99 DAY DELETE",
        violating: ZERO,
        throwing: &[r#"{"n": 4}"#, r#"{"n": 5}"#, r#"{"n": 6}"#, r#"{"n": 7}"#, r#"{"n": 8}"#],
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (j JSON(n UInt8), p Tuple(x UInt8, y UInt8), d Dynamic,
            l Nested(a UInt8, b UInt8), extra JSON DEFAULT '{}',
            CONSTRAINT c CHECK j.n + p.x + arraySum(l.a) != 3 AND d IS NULL) ENGINE Null",
        good: &[r#"{"j": {"n": 1}}"#, r#"{"extra": {"a": 1}}"#],
        violating: &[r#"{"j": {"n": 1}, "p": {"x": 1, "y": 0}, "l": [{"a": 1, "b": 0}]}"#],
        ..CASE
    },
    Case {
        statements: "CREATE TABLE allowed ENGINE Memory AS SELECT number + 1 AS n FROM numbers(3);
            CREATE TABLE t (n UInt8, CONSTRAINT c CHECK n IN (SELECT n FROM DATABASE.allowed)) ENGINE Null",
        violating: ZERO,
        is_self_contained: false,
        ..CASE
    },
    // A DEFAULT is no business of a row that gives a value, however the server evaluates it.
    Case {
        statements: "CREATE TABLE t (n UInt8, s LowCardinality(String),
            a Array(UInt8) DEFAULT arrayMap(x -> intDiv(x, n), [1]), b UInt8 DEFAULT toUInt8(s),
            c UInt8 DEFAULT intDiv(1, n) + toUInt8(s), d UInt8 DEFAULT if(n < 9, intDiv(1, n), 0),
            e Array(UInt8) DEFAULT arrayMap(n -> n + b, [1])) ENGINE Null",
        good: &[r#"{"n": 1, "s": "1"}"#, r#"{"n": 0, "s": "x", "a": [], "b": 1, "c": 1, "d": 1}"#],
        throwing: &[r#"{"n": 0, "s": "1"}"#, r#"{"n": 1, "s": "secret"}"#],
        ..CASE
    },
    // Only keys and the aggregates' arguments are evaluated, and both parts of a TTL.
    Case {
        statements: "CREATE TABLE t (n UInt8, CONSTRAINT c CHECK n != 0,
                PROJECTION a (SELECT intDiv(9, n - 4) AS k, sum(intDiv(9, n * (n - 5))),
                    intDiv(9, max(n) - 1) GROUP BY k),
                PROJECTION b (SELECT n, intDiv(9, n - 2) ORDER BY intDiv(9, n - 6), n))
            ENGINE MergeTree ORDER BY n
            TTL toDate('2090-01-01') + intDiv(9, n - 7) WHERE intDiv(9, n - 8) = 99",
        violating: ZERO,
        throwing: &[r#"{"n": 4}"#, r#"{"n": 5}"#, r#"{"n": 6}"#, r#"{"n": 7}"#, r#"{"n": 8}"#],
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (n UInt8, m Int16) ENGINE MergeTree ORDER BY (n, intDiv(n, 2))
            TTL toDate('2090-01-01') + intDiv(9, n) GROUP BY n, intDiv(n, 2) SET m = max(intDiv(9, n - 1))",
        throwing: ZERO,
        ..CASE
    },
    // A row that is replaced within the insert never reaches a projection.
    Case {
        statements: "CREATE TABLE t (id UInt8, n UInt8, PROJECTION p (SELECT sum(intDiv(9, n))))
            ENGINE ReplacingMergeTree ORDER BY id SETTINGS deduplicate_merge_projection_mode = 'rebuild'",
        good: &[r#"[{"id": 1, "n": 0}, {"id": 1, "n": 1}]"#],
        throwing: &[r#"{"n": 0}"#],
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (n Int8) ENGINE CollapsingMergeTree(n) ORDER BY tuple(n + 1)",
        good: &[r#"{"n": 1}"#, r#"{"n": -1}"#],
        violating: ZERO,
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (n Int8, v UInt8) ENGINE VersionedCollapsingMergeTree(n, v) ORDER BY v",
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (n Int8, v UInt8) ENGINE VersionedCollapsingMergeTree(n, v) ORDER BY v
            SETTINGS add_implicit_sign_column_constraint_for_collapsing_engine = 1",
        good: &[r#"{"n": 1}"#],
        violating: ZERO,
        ..CASE
    },
    // The server hides the key, and a SELECT has other settings.
    Case {
        statements: "CREATE TABLE t (n UInt8, CONSTRAINT c CHECK n != 0,
            s String MATERIALIZED encrypt('aes-128-ecb', toString(n), '1234567812345678'),
            CONSTRAINT d CHECK s != '',
            CONSTRAINT e CHECK getSetting('insert_deduplication_token') != '') ENGINE Null",
        violating: ZERO,
        is_self_contained: false,
        ..CASE
    },
];

const VIEWS: &[Case] = &[
    Case {
        statements: "CREATE TABLE t (n UInt8) ENGINE Null;
            CREATE MATERIALIZED VIEW `it's` ENGINE MergeTree ORDER BY intDiv(9, n - 4)
            AS SELECT t.n AS n, throwIf(n = 0) AS x FROM t",
        throwing: &[r#"{"n": 0}"#, r#"{"n": 4}"#],
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (n Nullable(UInt8), s String DEFAULT '1', m UInt8 MATERIALIZED 2,
                CONSTRAINT c CHECK s != 'no') ENGINE Null;
            CREATE TABLE u (n UInt8, s UInt8, m UInt8, zero UInt8, d Int8 DEFAULT intDiv(9, n - 4),
                l Nested(a UInt8, b UInt8),
                CONSTRAINT c CHECK n != 5 AND m = 2 AND zero = 0 AND length(l.b) = 1) ENGINE Null;
            CREATE MATERIALIZED VIEW v TO u AS SELECT n, s, m, [1] AS `l.a` FROM t AS x
                WHERE toUInt8(x.s) != 9;
            CREATE TABLE w (x Int8, CONSTRAINT c CHECK x != 7) ENGINE Null;
            CREATE MATERIALIZED VIEW v2 TO w AS SELECT x FROM u ARRAY JOIN [n, intDiv(9, n - 6)] AS x",
        good: &[r#"{"n": 1}"#, r#"{"n": 4, "s": "9"}"#],
        violating: &[r#"{"n": 1, "s": "no"}"#, r#"{"n": 5}"#, r#"{"n": 7}"#],
        throwing: &[r#"{"n": null}"#, r#"{"n": 1, "s": "secret"}"#, r#"{"n": 4}"#, r#"{"n": 6}"#],
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (n UInt8) ENGINE Null;
            CREATE TABLE u (n UInt8, rows AggregateFunction(count), CONSTRAINT c CHECK n != 0)
                ENGINE AggregatingMergeTree ORDER BY n;
            CREATE MATERIALIZED VIEW v TO u AS SELECT n, countState(*) AS rows FROM t GROUP BY n;
            CREATE MATERIALIZED VIEW total ENGINE Null AS SELECT throwIf(max(n) = 4) AS x FROM t",
        throwing: &[r#"{"n": 0}"#, r#"{"n": 4}"#],
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (n UInt8, m UInt8 MATERIALIZED 1) ENGINE Null;
            CREATE TABLE u (n UInt8, m UInt8, CONSTRAINT c CHECK n != 0 AND m = 0) ENGINE Null;
            CREATE MATERIALIZED VIEW v TO u AS SELECT * FROM t",
        throwing: ZERO,
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (n UInt8) ENGINE Null;
            CREATE MATERIALIZED VIEW v ENGINE Null AS WITH few AS (SELECT n FROM t WHERE n != 4)
            SELECT intDiv(9, n * (n - 4)) AS x FROM few",
        good: &[r#"{"n": 1}"#, r#"{"n": 4}"#],
        throwing: ZERO,
        is_self_contained: false,
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (n UInt8) ENGINE Null;
            CREATE TABLE known ENGINE Memory AS SELECT toUInt8(number + 1) AS n, 1 AS m FROM numbers(3);
            CREATE TABLE u (m UInt8, CONSTRAINT c CHECK m = 1) ENGINE Null;
            CREATE MATERIALIZED VIEW v TO u AS SELECT m FROM t LEFT JOIN known USING n",
        violating: ZERO,
        is_self_contained: false,
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (n UInt8) ENGINE Null;
            CREATE TABLE known ENGINE Memory AS SELECT toUInt8(0) AS n, 1 AS m;
            CREATE TABLE u (m Nullable(UInt8), CONSTRAINT c CHECK m IS NULL) ENGINE Null;
            CREATE MATERIALIZED VIEW v TO u AS SELECT m FROM t LEFT JOIN known USING n
                SETTINGS join_use_nulls = 1",
        violating: ZERO,
        is_self_contained: false,
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (n UInt8) ENGINE Null;
            CREATE MATERIALIZED VIEW v ENGINE Null DEFINER = default SQL SECURITY DEFINER
            AS SELECT intDiv(9, n) AS x FROM t",
        throwing: ZERO,
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (n UInt8) ENGINE Null;
            CREATE TABLE u (n UInt8, gone UInt8, l Nested(a UInt8, b UInt8))
                ENGINE ReplacingMergeTree(n, gone) ORDER BY n;
            CREATE MATERIALIZED VIEW v TO u AS SELECT n, if(n = 4, 2, 1) AS gone,
                [1] AS `l.a`, if(n = 5, [], [1]) AS `l.b` FROM t;
            CREATE TABLE w (n UInt8, PROJECTION p (SELECT n, sum(intDiv(9, n)) GROUP BY n))
                ENGINE MergeTree PARTITION BY n ORDER BY n;
            CREATE MATERIALIZED VIEW v2 TO w AS SELECT n FROM t",
        violating: &[r#"{"n": 4}"#, r#"{"n": 5}"#],
        throwing: ZERO,
        ..CASE
    },
    // Wherever it names its table, it reads the insert's rows and no others.
    Case {
        statements: "CREATE TABLE t (n UInt8) ENGINE MergeTree ORDER BY n; INSERT INTO t VALUES (7);
            CREATE MATERIALIZED VIEW v ENGINE Null AS SELECT intDiv(9, a.n) + throwIf(b.n = 7) AS x
            FROM t AS a CROSS JOIN t AS b WHERE a.n IN (SELECT n FROM t)",
        throwing: ZERO,
        is_self_contained: false,
        ..CASE
    },
    Case {
        statements: "CREATE TABLE t (n UInt8) ENGINE MergeTree ORDER BY n;
            CREATE MATERIALIZED VIEW v ENGINE Null
            AS SELECT throwIf(n NOT IN (SELECT n FROM t)) AS x FROM t",
        is_self_contained: false,
        ..CASE
    },
    // The second view never runs, as the first gives it nothing.
    Case {
        statements: "CREATE TABLE t (n UInt8) ENGINE Null; CREATE TABLE u (n UInt8) ENGINE Null;
            CREATE MATERIALIZED VIEW v TO u AS SELECT n FROM t WHERE n > 9;
            CREATE TABLE w (rows UInt64, CONSTRAINT c CHECK rows > 0) ENGINE Null;
            CREATE MATERIALIZED VIEW v2 TO w AS SELECT count() AS rows FROM u",
        is_self_contained: false,
        ..CASE
    },
];

#[tokio::test]
async fn a_table_is_rehearsed_exactly() -> Result<()> {
    check_all(TABLES).await
}

#[tokio::test]
async fn views_are_rehearsed_exactly() -> Result<()> {
    check_all(VIEWS).await
}

async fn check_all(cases: &[Case]) -> Result<()> {
    let mut faults = Vec::new();
    for version in [Version::Current, Version::Older] {
        let stage = Stage::new(version, None).await?;
        for case in cases {
            let checked = check(&stage, case).await;
            let describe = |fault| format!("{version:?}: {}\n{fault:#}", case.statements);
            faults.extend(checked.err().map(describe));
        }
    }
    ensure!(faults.is_empty(), faults.join("\n\n"));
    Ok(())
}

async fn check(stage: &Stage, case: &Case) -> Result<()> {
    let table = stage.set(case.statements).await?;
    let rehearsal = stage.rehearsal(&table).await?;
    let mill = |messages: &[&str]| -> Result<Vec<_>> {
        messages.iter().map(|json| block(&table, json)).collect()
    };
    let (good, violating) = (mill(case.good)?, mill(case.violating)?);
    let mut blocks: Vec<_> = good.iter().chain(&violating).collect();

    let mut rejected = Vec::new();
    for (at, block) in blocks.iter().enumerate() {
        rejected.extend(stage.insert(&table, block).await.err().map(|failure| (at, gist(failure))));
    }
    ensure!(rejected.iter().map(|(at, _)| *at).eq(good.len()..blocks.len()), "{rejected:?}");
    let blamed = rehearsal.run(&blocks).await?.into_iter();
    let blamed: Vec<_> = blamed.map(|(at, failure)| (at, gist(failure))).collect();
    ensure!(blamed == rejected, "{blamed:?} is not {rejected:?}");

    blocks.truncate(good.len());
    for (json, bad) in case.throwing.iter().zip(&mill(case.throwing)?) {
        let real = stage.insert(&table, bad).await.err().context(format!("{json} is stored"))?;
        let rehearsed = rehearsal.run(&[&blocks[..], &[bad]].concat()).await;
        let rehearsed = rehearsed.err().context(format!("{json} passes"))?;
        let (real, rehearsed) = (gist(real), gist(rehearsed));
        ensure!(rehearsed == real && !real.contains("secret"), "{rehearsed} is not {real}");
    }
    ensure!(rehearsal.is_self_contained() == case.is_self_contained, "self-contained, or not");
    Ok(())
}

/// All but the server's own words.
fn gist(failure: Failure) -> String {
    format!("{:?}", failure.without_values())
}
