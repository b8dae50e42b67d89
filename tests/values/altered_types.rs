//! A column whose type changes, by an ALTER during an insert or as a managed table widens it.

use std::time::Duration;

use rowmill_rows::sql;
use rowmill_rows::types::Type;

use super::assert_errors;
use crate::support::{Result, Stack};

/// A type, what it becomes, a value, and a test of the column `c`.
const CHANGES: [[&str; 4]; 8] = [
    ["Tuple(a UInt8, b UInt8)", "Tuple(b UInt8, a UInt8)", r#"{"a":1,"b":2}"#, "c.a = 1"],
    [
        "Array(Tuple(t Tuple(a UInt8, b UInt8)))",
        "Array(Tuple(t Tuple(b UInt8, a UInt8)))",
        r#"[{"t":{"a":1,"b":2}}]"#,
        "tupleElement(tupleElement(c[1], 't'), 'a') = 1",
    ],
    ["Enum8('a' = 1, 'b' = 2)", "Enum8('b' = 1, 'a' = 2)", r#""a""#, "c = 'a'"],
    ["Array(Enum8('a' = 1, 'b' = 2))", "Array(Enum8('b' = 1, 'a' = 2))", r#"["a"]"#, "c[1] = 'a'"],
    ["DateTime('UTC')", "DateTime('Asia/Tokyo')", r#""2001-09-09T01:46:40Z""#, "c = 1000000000"],
    ["DateTime64(3)", "DateTime64(6)", r#""2001-09-09T01:46:40Z""#, "toUInt32(c) = 1000000000"],
    ["Decimal(9, 2)", "Decimal(9, 3)", "1.25", "toString(c) = '1.25'"],
    ["Variant(String, UInt8)", "Variant(Date, String)", r#""text""#, "c.String = 'text'"],
];

#[tokio::test]
async fn a_type_that_changes_during_an_insert_changes_no_value() -> Result<()> {
    let stack = Stack::new("c UInt8").await?;
    let mut rowmill = stack.run("")?;
    // The server refuses some of these changes in one ALTER.
    let replace = async |kind: &str| {
        let table = format!("events (c {kind}) ENGINE = MergeTree ORDER BY ()");
        stack.sql(&format!("CREATE OR REPLACE TABLE {table}")).await
    };
    for [before, after, value, test] in CHANGES {
        let message = format!(r#"{{"c":{value}}}"#);
        replace(before).await?;
        stack.publish([&message])?;
        stack.settle(&mut rowmill).await?;

        let inserts = stack.proxy.traffic().inserts;
        stack.proxy.set_faults(|faults| faults.latency = Duration::from_millis(700));
        stack.publish([&message])?;
        rowmill.until("it is on its way", async || stack.proxy.traffic().inserts > inserts).await?;
        stack.proxy.set_faults(|faults| faults.latency = Duration::ZERO);
        replace(after).await?;
        stack.settle(&mut rowmill).await?;
        let wrong = stack.sql(&format!("SELECT countIf(NOT ({test})) FROM events")).await?;
        assert_eq!(wrong, "0", "{before} to {after}");
    }
    assert_errors(&stack, &[]).await
}

/// Types, each with its least and its greatest value.
const EXTREMES: [[&str; 3]; 21] = [
    ["Int8", "-128", "127"],
    ["UInt32", "0", "4294967295"],
    ["Int64", "-9223372036854775808", "9223372036854775807"],
    ["UInt64", "0", "18446744073709551615"],
    ["UInt128", "0", "340282366920938463463374607431768211455"],
    ["Decimal(9, 2)", "-9999999.99", "9999999.99"],
    ["Decimal(18, 18)", "-0.999999999999999999", "0.999999999999999999"],
    ["Float32", "-3.4028235e38", "0.1"],
    ["Float64", "-1e308", "0.1"],
    ["String", "", "text"],
    ["FixedString(2)", "a", "ab"],
    ["UUID", "00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"],
    ["Date", "1970-01-01", "2149-06-06"],
    ["Date32", "0001-01-01", "9999-12-31"],
    ["DateTime('UTC')", "1970-01-01 00:00:00", "2106-02-07 06:28:15"],
    ["DateTime64(3, 'UTC')", "0001-01-01 00:00:00", "9999-12-31 23:59:59.999"],
    ["DateTime64(3, 'Asia/Tokyo')", "1900-01-01 00:00:00", "2299-12-31 23:59:59.999"],
    ["DateTime64(6, 'UTC')", "0001-01-01 00:00:00", "9999-12-31 23:59:59.999999"],
    ["DateTime64(7, 'UTC')", "0001-01-01 00:00:00", "9999-12-31 23:59:59.9999999"],
    ["DateTime64(8, 'UTC')", "1900-01-01 00:00:00", "2299-12-31 23:59:59.99999999"],
    ["DateTime64(9, 'UTC')", "1900-01-01 00:00:00", "2262-01-01 00:00:00.999999999"],
];

#[tokio::test]
async fn a_wider_type_holds_every_old_value() -> Result<()> {
    let stack = Stack::empty().await?;
    for [old, least, greatest] in EXTREMES {
        let kind = Type::parse(old);
        for wider in EXTREMES.map(|[other, ..]| kind.widened(&Type::parse(other))) {
            for value in [least, greatest].into_iter().filter(|_| wider != kind) {
                // A cast back would restore a FixedString's zero bytes.
                let is_whole = match kind {
                    Type::FixedString(bytes) => format!("length(new) = {bytes}"),
                    _ => "true".into(),
                };
                let query = format!(
                    "WITH CAST({}, {old}) AS old, CAST(old, {}) AS new SELECT CAST(new, {old}) = old AND {is_whole}",
                    sql::string(value),
                    sql::string(&wider.to_string()),
                    old = sql::string(old),
                );
                let answer = stack.sql(&query).await?;
                assert!(["1", "true"].contains(&&*answer), "{value} from {old} to {wider}");
            }
        }
    }
    Ok(())
}
