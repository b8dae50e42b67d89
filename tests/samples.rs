//! `try` and `schema`.

use apache_avro::types::Value;
use apache_avro::{Schema, Writer};
use rowmill_devstack::clickhouse::Database;
use rowmill_devstack::events;

use crate::support::{Finished, Result, Rowmill, Stack, assert_contains, finish, transform};

/// Runs a command in a new folder that has these files.
pub async fn in_folder(files: &[(&str, &[u8])], words: &str) -> Result<Finished> {
    let folder = tempfile::Builder::new().prefix("données de test ").tempdir()?;
    for (name, content) in files {
        std::fs::write(folder.path().join(name), content)?;
    }
    let mut command = Rowmill::command();
    if let Ok(input) = std::fs::File::open(folder.path().join("stdin")) {
        command.stdin(input);
    }
    finish(command.current_dir(&folder).args(words.split(' '))).await
}

const TABLE: &[u8] = "\u{feff}-- orders\r\ncreate table if not exists shop.`order lines` on cluster main (\r\n\
    id BIGINT UNSIGNED NOT NULL COMMENT 'it''s, (the) id', price Decimal32(2) CODEC(ZSTD(1)),\r\n\
    at DateTime('Europe/Berlin') DEFAULT now() TTL at + INTERVAL 1 DAY, state Enum('new', 'paid'), note text NULL,\r\n\
    parts Nested(sku String, n INT), total Float64 MATERIALIZED price * 2, /* ; */ INDEX i id TYPE minmax\r\n\
    ) ENGINE = MergeTree ORDER BY (id, at);".as_bytes();
const ROW: &str = r#"{"id":1,"price":"4.50","at":"2026-03-14T08:00:00Z","state":"paid","note":null,"parts.sku":["é"],"parts.n":[2]}"#;

#[tokio::test]
async fn try_shows_the_same_row_however_the_sample_is_saved() -> Result<()> {
    let clean = r#"{"id":1,"price":4.5,"at":"2026-03-14 09:00","state":"paid","parts":[{"sku":"é","n":2}]}"#;
    let pretty = serde_json::to_string_pretty(&serde_json::from_str::<serde_json::Value>(clean)?)?;
    for sample in [
        clean.into(),
        format!("\u{feff}\r\n{}\r\n\r\n", pretty.replace('\n', "\r\n")),
        format!("[{pretty}]"),
    ] {
        let tried =
            in_folder(&[("t.sql", TABLE), ("stdin", sample.as_bytes())], "try --table-file t.sql")
                .await?;
        assert_eq!((tried.success, tried.stdout.trim_end()), (true, ROW));
    }
    Ok(())
}

#[tokio::test]
async fn try_reads_a_table_file_as_the_server_reads_it() -> Result<()> {
    let columns = r"primary INT(11), a$b FLOAT(10, 2), `x.y\tz` CHARACTER VARYING(3), n UInt8--it's
        , at DateTime(3, 'UTC'), day TIMESTAMP(0, 'UTC'), ip INET4, code BINARY(2), // it's
        e Enum('a' = - 5, 'it''s'), f Enum('a' = 300, 'b'), d decimal64(2), o UInt8 DEFAULT 1 NULL,
        p Nullable(UInt8) DEFAULT NULL, `q``r` Nested(s TINYTEXT)";
    let sample = r#"{"primary":1,"a$b":0.5,"x.y\tz":"x","n":1,"at":"2026-03-14T08:00:00.123Z",
        "day":0,"ip":"192.0.2.1","code":"se","e":-4,"f":301,"d":1.5,"q`r":[{"s":"t"}]}"#;
    let stack = Stack::new(columns).await?;
    let file = stack.folder.path().join("sample.json");
    std::fs::write(&file, sample)?;
    let live = finish(stack.command(&["try"], "")?.arg(file)).await?;
    assert_contains(&live.stdout, &["00.123Z", r#""e":"it's","f":"b""#]);

    let shown = stack.sql("SHOW CREATE TABLE events FORMAT TSV").await?;
    let copied = format!(
        "CREATE TABLE base ({columns}) ENGINE = Null
         CREATE TABLE events ON CLUSTER c AS db.base ENGINE = Distributed(c, db, base)"
    );
    for sql in [shown, copied] {
        let files = [
            ("t.sql", sql.as_bytes()),
            ("c.toml", b"clickhouse.table = 'events'"),
            ("stdin", sample.as_bytes()),
        ];
        let tried = in_folder(&files, "try --config c.toml --table-file t.sql").await?;
        assert_eq!(tried.stdout, live.stdout, "{}", tried.stderr);
    }
    for (sql, cause) in [
        ("CREATE TABLE t (a UInt8); ALTER TABLE t ADD COLUMN b UInt8", "SHOW CREATE TABLE"),
        ("CREATE TABLE t (a.b UInt8)", "backquotes"),
        ("CREATE TABLE t (a FixedString(99999999999999))", "1 to 16777215 bytes"),
    ] {
        let tried = in_folder(&[("t.sql", sql.as_bytes())], "try --table-file t.sql").await?;
        assert_contains(&tried.stderr, &[cause]);
    }
    Ok(())
}

#[tokio::test]
async fn try_keeps_to_the_listed_tables_and_says_why_it_drops() -> Result<()> {
    let line = r#"{"sku":"a","quantity":1,"unit_price":1}"#;
    let order = format!(r#""id":1,"placed_at":"2026-03-14","currency":"eur","lines":[{line}]"#);
    let samples = format!("{{{order}}}\n{{{order},\"test\":true}}");
    for (tables, outcome) in [("*r_l*s", "rows: 2"), ("order_*_lines", "does not allow it")] {
        let config = format!("clickhouse = {{ table = 'orders', tables = ['{tables}'] }}\n");
        let config = config + &transform("orders");
        let files = [
            ("t.sql", &include_bytes!("../configs/orders.sql")[..]),
            ("c.toml", config.as_bytes()),
            ("stdin", samples.as_bytes()),
        ];
        let tried = in_folder(&files, "try --config c.toml --table-file t.sql").await?;
        assert_contains(&tried.stderr, &[outcome, "stdin:2: dropped: test order"]);
    }
    Ok(())
}

#[tokio::test]
async fn redact_leaves_other_values_as_they_are_without_it() -> Result<()> {
    let schema = Schema::parse_str(
        r#"{"type": "record", "name": "R", "fields": [
            {"name": "text", "type": "bytes"}, {"name": "float", "type": "double"},
            {"name": "ticks", "type": {"type": "int", "logicalType": "time-millis"}}]}"#,
    )?;
    let mut writer = Writer::new(&schema, Vec::new())?;
    writer.append_value(Value::Record(vec![
        ("text".into(), Value::Bytes(b"ab".into())),
        ("float".into(), Value::Double(f64::NAN)),
        ("ticks".into(), Value::TimeMillis(5)),
    ]))?;
    let config = transform("redact") + "params.remove = ['ip']";
    let files = [
        ("t.sql", &b"CREATE TABLE t (text String, float Nullable(Float64), ticks Int32)"[..]),
        ("c.toml", config.as_bytes()),
        ("s.json", br#"{"text":{"z":1.50,"a":[1e3,123456789012345678901234567890]}}"#),
        ("s.avro", &writer.into_inner()?),
    ];
    let plain = in_folder(&files, "try --table-file t.sql s.json s.avro").await?;
    let redacted = in_folder(&files, "try -c c.toml --table-file t.sql s.json s.avro").await?;
    assert!(plain.success && redacted.success, "{}{}", plain.stderr, redacted.stderr);
    assert_eq!(redacted.stdout, plain.stdout);
    Ok(())
}

#[tokio::test]
async fn try_gives_each_failure_its_place_and_cause() -> Result<()> {
    let samples = b"{\"id\":1,\"state\":\"new\"}\n\n{\"id\":-1}\nnot json\n{\"id\":2,\"state\":\"\\u001b[2J\"}";
    let tried = in_folder(
        &[("t.sql", TABLE), ("s.jsonl", samples)],
        "try --table-file t.sql s.jsonl --bench",
    )
    .await?;
    assert!(!tried.success && !tried.stdout.contains("\"at\"") && !tried.stderr.contains('\u{1b}'));
    assert_contains(
        &tried.stderr,
        &[
            "s.jsonl:3: convert failed: column id cannot hold -1",
            "s.jsonl:4: decode failed",
            "rows: 1, dropped: 0, failed: 3",
            "µs for a message",
        ],
    );

    let config = transform("misbehave");
    let files =
        [("t.sql", TABLE), ("c.toml", config.as_bytes()), ("stdin", br#"{"id":1,"do":"panic"}"#)];
    let tried = in_folder(&files, "try --config c.toml --table-file t.sql").await?;
    assert_contains(&tried.stderr, &["stdin:1: transform failed", "told to panic", "src/lib.rs:"]);
    Ok(())
}

#[tokio::test]
async fn try_compares_with_expected_rows_in_any_spelling() -> Result<()> {
    let compare = async |expected: &str| {
        let files = [
            ("t.sql", TABLE),
            ("stdin", br#"{"id":1,"price":4.5,"state":"paid"}"#),
            ("rows", expected.as_bytes()),
        ];
        in_folder(&files, "try --table-file t.sql --expect rows").await
    };
    assert!(compare(r#"{"state":"paid","price":"4.50","id":1.0}"#).await?.success);
    for (expected, cause) in [
        (r#"{"id":1,"price":4.51,"state":"paid"}"#, "4.51"),
        (r#"{"id":1,"prize":4.5,"state":"paid"}"#, "\"prize\" matches no column"),
        ("", "expected no more rows"),
    ] {
        let compared = compare(expected).await?;
        assert!(!compared.success);
        assert_contains(&compared.stderr, &[cause]);
    }
    Ok(())
}

#[tokio::test]
async fn try_reads_a_live_table_and_writes_nothing() -> Result<()> {
    let stack = Stack::new("id UInt8, anything Dynamic, region String").await?;
    let sample = stack.folder.path().join("sample.json");
    std::fs::write(&sample, r#"{"id":"7","anything":{"a":[1,2],"b":[0.5,"x",null,true]}}"#)?;
    let mut command =
        stack.command(&["try", "--attribute", "r=eu"], "columns.region.attribute = 'r'")?;
    let tried = finish(command.arg(sample)).await?;
    assert_eq!(
        tried.stdout.trim_end(),
        r#"{"id":7,"anything":{"a":[1,2],"b":[0.5,"x",null,true]},"region":"eu"}"#
    );
    assert_eq!(stack.proxy.traffic().inserts, 0);
    Ok(())
}

/// Creates the proposed table on the real engine. Returns its columns, without the identity ones.
async fn proposed_columns(files: &[(&str, &[u8])], words: &str) -> Result<String> {
    let (proposal, database) = (in_folder(files, words).await?, Database::create().await?);
    database.sql(&proposal.stdout).await?;
    assert_contains(
        &proposal.stdout,
        &["_message_id String", "_row_index UInt32", "_publish_time DateTime64"],
    );
    let columns = "SELECT name, type FROM system.columns WHERE database = currentDatabase() AND name NOT LIKE '\\_%' FORMAT TSVRaw";
    Ok(database.sql(columns).await?.replace('\t', " ").replace('\n', ", "))
}

#[tokio::test]
async fn schema_proposes_types_that_hold_every_sample() -> Result<()> {
    let samples = br#"{"id":"3f2b8c1e-7a4d-4e9b-a1c5-0d6e9f8a7b21","created_at":1773478013589,"n":1,"big":18446744073709551615,"a`b":[1,null],"o":{"x":1},"m":{"k":"v"},"old":"1850-01-01"}
        {"id":"4f2b8c1e-7a4d-4e9b-a1c5-0d6e9f8a7b21","created_at":1773478013590,"n":1.5,"big":-1,"day":"2026-03-14","old":"2000-01-01"}"#;
    assert_eq!(
        proposed_columns(&[("stdin", samples)], "schema").await?,
        "id UUID, created_at DateTime64(3, 'UTC'), n Float64, big String, a`b Array(Nullable(Int64)), o JSON, \
         m Map(String, String), old String, day Nullable(Date32)"
    );
    let config = transform("misbehave");
    let files = [("c.toml", config.as_bytes()), ("stdin", br#"{"id":1,"do":"fan-out","times":2}"#)];
    assert_eq!(proposed_columns(&files, "schema --config c.toml").await?, "id Int64, n Int64");
    Ok(())
}

#[tokio::test]
async fn an_avro_schema_or_file_gives_a_table_that_its_records_fit() -> Result<()> {
    let schema = Schema::parse_str(events::AVRO_SCHEMA)?;
    let mut writer = Writer::new(&schema, Vec::new())?;
    let reader = apache_avro::reader::datum::GenericDatumReader::builder(&schema).build()?;
    for event in events::generate(1).take(3) {
        writer.append_value(reader.read_value(&mut event.avro().as_slice())?)?;
    }
    let container = writer.into_inner()?;
    let files = [("e.avsc", events::AVRO_SCHEMA.as_bytes()), ("e.avro", &container)];
    let columns = proposed_columns(&files, "schema e.avsc").await?;
    assert_contains(
        &columns,
        &[
            "event_id UUID, ts DateTime64(3, 'UTC')",
            "referrer Nullable(String)",
            "props Map(String, String)",
        ],
    );
    assert_eq!(proposed_columns(&files, "schema e.avro").await?, columns);

    let table = in_folder(&files, "schema e.avro").await?.stdout;
    let tried =
        in_folder(&[files[1], ("t.sql", table.as_bytes())], "try --table-file t.sql e.avro")
            .await?;
    assert_eq!((tried.success, tried.stdout.lines().count()), (true, 3));
    Ok(())
}
