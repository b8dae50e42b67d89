//! Real captures, shuffled and delivered twice, against their source tables' final rows.

use std::collections::{BTreeMap, BTreeSet};

use rowmill_devstack::pubsub::Message;
use serde_json::Value;

use super::{captured, debezium, deliver_badly, read_capture};
use crate::support::{Result, Stack};

/// Debezium sends a column's default in place of NULL.
const DEFAULT_FOR_NULL: &str = "products 7 status";
/// Debezium skips TRUNCATE, so these rows outlive it.
const NOT_TRUNCATED: [&str; 4] = ["scratch 1", "scratch 3", "scratch 4", "scratch 5"];
/// BIGINT UNSIGNED arrives as a signed number, so these are negative.
const WRAPPED: [&str; 5] = [
    "all_types 14 c_u64",
    "all_types 203 c_u64",
    "all_types 206 c_u64",
    "all_types 215 c_u64",
    "all_types 228 c_u64",
];

/// The scales and units that events without schemas lack, and the column that MySQL's wrap.
const TYPES: &str = r#"
    [transform.params.types]
    "postgres_noschema.*.products.price" = "Decimal(10,2)"
    "postgres_noschema.*.*.amount" = "Decimal(12,4)"
    "postgres_noschema.*.*.c_u64" = "Decimal(20,0)"
    "postgres_noschema.*.*.c_dec" = "Decimal(12,2)"
    "postgres_noschema.*.*.c_dec38" = "Decimal(38,10)"
    "postgres_noschema.*.*.c_date" = "Date"
    "postgres_noschema.*.*.c_time" = "MicroTime"
    "postgres_noschema.*.*.c_ts" = "MicroTimestamp"
    "postgres_noschema.*.*.c_ts3" = "Timestamp"
    "postgres_noschema.*.*.c_tstz" = "ZonedTimestamp"
    "postgres_noschema.*.*.c_bytes" = "Bytes"
    "mysql_compressed.*.*.c_u64" = "UInt64"
"#;

#[tokio::test]
async fn each_capture_gives_its_final_rows() -> Result<()> {
    let postgres = [&[DEFAULT_FOR_NULL][..], &NOT_TRUNCATED].concat();
    let mysql = [&[DEFAULT_FOR_NULL][..], &WRAPPED].concat();
    let captures: [(_, &[_]); _] = [
        ("postgres", &postgres),
        ("postgres-unwrap", &postgres),
        ("postgres-noschema", &postgres),
        ("postgres-truncate", &[DEFAULT_FOR_NULL]),
        ("postgres-snapshot-race", &[]),
        ("mysql", &mysql),
        ("mysql-compressed", &[DEFAULT_FOR_NULL]),
    ];
    // Each gets a topic prefix of its own, so that one process can take them all.
    let mut messages = Vec::new();
    for (capture, _) in captures {
        let prefix = format!(r#""name":"{}"#, capture.replace('-', "_"));
        messages.extend(captured(capture)?.into_iter().map(|message| {
            let data = String::from_utf8_lossy(&message.data).replace(r#""name":"shop"#, &prefix);
            Message { data: data.into(), ..message }
        }));
    }
    let config = debezium("table_name = '{prefix}_{table}'", TYPES);
    let stack = Stack::managed().await?;
    deliver_badly(&stack, &config, &messages, 7).await?;

    let (mut found, mut unknowable) = (BTreeMap::new(), BTreeMap::new());
    for (capture, names) in captures {
        found.insert(capture, differences(&stack, capture).await?);
        unknowable.insert(capture, names.iter().map(ToString::to_string).collect());
    }
    assert_eq!(found, unknowable);

    // The expected sum is that of the source's rows.
    let manual = include_str!("../../docs/cdc.md");
    let checksum =
        manual.split_once("-- ClickHouse\n").and_then(|(_, rest)| rest.split_once(';')).unwrap().0;
    assert_eq!(
        stack.sql(&checksum.replace("products", "postgres_products")).await?,
        "24\t47374662143"
    );
    Ok(())
}

/// The rows and values in which the copy differs from the source.
async fn differences(stack: &Stack, capture: &str) -> Result<BTreeSet<String>> {
    let mut differences = BTreeSet::new();
    for source in read_capture(capture, "final")? {
        let table = source["table"].as_str().unwrap();
        let mut copy = read_copy(stack, &format!("{}_{table}", capture.replace('-', "_"))).await?;
        for row in source["rows"].as_array().unwrap() {
            let id = row_id(row);
            let Some((stored, types)) = copy.0.remove(&id).map(|row| (row, &copy.1)) else {
                panic!("{table} lacks {id}")
            };
            for (column, value) in row.as_object().unwrap() {
                if !is_same(value.as_str(), &stored[column], &types[column]) {
                    println!(
                        "{table} {id} {column}: {value:.80} is stored as {:.80}",
                        stored[column]
                    );
                    differences.insert(format!("{table} {id} {column}"));
                }
            }
        }
        differences.extend(copy.0.keys().map(|id| format!("{table} {id}")));
    }
    Ok(differences)
}

fn row_id(row: &Value) -> String {
    ["id", "order_id", "line_code"].iter().filter_map(|name| row.get(name)).map(text).collect()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// The rows by their keys, and the columns' types.
async fn read_copy(
    stack: &Stack,
    table: &str,
) -> Result<(BTreeMap<String, Value>, BTreeMap<String, String>)> {
    let query = format!(
        "SELECT * REPLACE (lower(hex(c_bytes)) AS c_bytes) FROM {table} FINAL SETTINGS
        output_format_json_quote_decimals = 1, output_format_json_quote_64bit_integers = 1 FORMAT JSONEachRow"
    );
    let mut rows = BTreeMap::new();
    for line in stack.sql(&query).await?.lines() {
        let row: Value = serde_json::from_str(line)?;
        assert!(rows.insert(row_id(&row), row).is_none(), "a key is repeated");
    }
    let described = stack.sql(&format!("DESCRIBE {table}")).await?;
    let types = described.lines().filter_map(|line| line.split_once('\t'));
    Ok((rows, types.map(|(name, kind)| (name.into(), kind.into())).collect()))
}

/// `source` is the value as its database prints it.
fn is_same(source: Option<&str>, stored: &Value, kind: &str) -> bool {
    let trimmed = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    match (source, stored) {
        // An array is never Nullable.
        (None, _) => stored.is_null() || stored.as_array().is_some_and(Vec::is_empty),
        (_, Value::Null) => false,
        (Some(source), Value::Array(items)) => {
            source == format!("{{{}}}", items.iter().map(array_item).collect::<Vec<_>>().join(","))
        }
        (Some(source), _) if kind.contains("Float") => source.parse().ok() == stored.as_f64(),
        (Some(source), _)
            if kind.contains("Decimal")
                || kind.contains("DateTime")
                || source.get(2..3) == Some(":")
 // Debezium sends a numeric without a scale, such as 1.50, with no trailing zeros.
 || source.parse::<f64>().is_ok() =>
        {
            trimmed(source.trim_end_matches("+00")) == trimmed(&text(stored))
        }
        (Some(source), _) if source.starts_with(['{', '[']) => {
            serde_json::from_str::<Value>(source).unwrap()
                == serde_json::from_str::<Value>(&text(stored)).unwrap()
        }
        (Some(source), _) => source == text(stored),
    }
}

/// As PostgreSQL prints it.
fn array_item(item: &Value) -> String {
    let is_special = |c: char| c.is_whitespace() || "\"\\{},".contains(c);
    match text(item) {
        _ if item.is_null() => "NULL".into(),
        text if text.is_empty()
            || text.eq_ignore_ascii_case("null")
            || text.contains(is_special) =>
        {
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
        }
        text => text,
    }
}
