//! How `try` and `schema` cut files into messages.

use crate::samples::in_folder;
use crate::support::{Result, assert_contains};

const TABLE: (&str, &[u8]) = (
    "t.sql",
    b"CREATE TABLE t (order_id UInt8, price Decimal(9, 2), code String, _message_id String)",
);

#[tokio::test]
async fn try_reads_csv_by_the_columns_of_the_table() -> Result<()> {
    let csv = b"Orders\n\nOrder ID;Price;Code\n1;1.234,5;1,5\n-1;2;x\n";
    let tried = in_folder(&[TABLE, ("stdin", csv)], "try --table-file t.sql").await?;
    assert_eq!(
        tried.stdout.trim_end(),
        r#"{"order_id":1,"price":"1234.50","code":"1,5","_message_id":"1"}"#
    );
    assert_contains(&tried.stderr, &["stdin:5: convert failed: column order_id cannot hold"]);
    Ok(())
}

#[tokio::test]
async fn a_json_array_is_one_message_unless_it_is_split() -> Result<()> {
    let files = [TABLE, ("a.json", br#"[{"order_id":1},{"order_id":-1}]"#)];
    let whole = in_folder(&files, "try --table-file t.sql a.json").await?;
    assert_contains(&whole.stderr, &["messages: 1, rows: 0, dropped: 0, failed: 1"]);
    let split = in_folder(&files, "try --table-file t.sql a.json --split-arrays").await?;
    assert_contains(&split.stderr, &["messages: 2, rows: 1, dropped: 0, failed: 1"]);
    Ok(())
}

#[tokio::test]
async fn a_bad_line_does_not_make_json_lines_csv_or_binary() -> Result<()> {
    for bad in ["started", "{\"order_id\":1,", "{\"code\":\"\x01\"}"] {
        let lines = format!("{bad}\n{{\"order_id\":2}}\n");
        let tried =
            in_folder(&[TABLE, ("stdin", lines.as_bytes())], "try --table-file t.sql").await?;
        assert_contains(&tried.stderr, &["stdin:1: decode failed", "messages: 2, rows: 1"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_binary_file_is_one_message() -> Result<()> {
    let files: [(_, &[u8]); 2] =
        [("t.sql", b"CREATE TABLE t (_raw_message String)"), ("stdin", b"\x08\x01\n{}\n\x10\x02")];
    let tried = in_folder(&files, "try --table-file t.sql").await?;
    assert_eq!(tried.stdout.trim_end(), r#"{"_raw_message":"\b\u0001\n{}\n\u0010\u0002"}"#);
    Ok(())
}

#[tokio::test]
async fn with_an_avro_schema_a_sample_is_a_datum_in_either_encoding() -> Result<()> {
    let schema =
        br#"{"type":"record","name":"R","fields":[{"name":"code","type":["null","string"]}]}"#;
    let files = [
        TABLE,
        ("r.avsc", schema),
        ("c.toml", b"source.avro_schema = 'r.avsc'"),
        ("binary", b"\x02\x02a"),
        ("text", b"{\"code\":{\"string\":\"b\"}}\n{\"code\":5}"),
        ("short", b"\x02\x08a"),
    ];
    let tried = in_folder(&files, "try -c c.toml --table-file t.sql binary text short").await?;
    assert_contains(&tried.stdout, &[r#""a","_message_id":"1""#, r#""b","_message_id":"2""#]);
    assert_contains(&tried.stderr, &["text:2: decode failed", "short: decode failed"]);
    Ok(())
}

#[tokio::test]
async fn schema_says_where_it_stops_reading() -> Result<()> {
    let csv = format!("id\n{}text\n", "1\n".repeat(100_000));
    let proposal = in_folder(&[("big.csv", csv.as_bytes())], "schema big.csv").await?;
    assert_contains(&proposal.stdout, &["`id` Int64"]);
    assert_contains(&proposal.stderr, &["only the first 100000 samples", "big.csv:100002"]);
    Ok(())
}
