//! Each format gives the same rows, and its bad records are kept with their place.

use rowmill_devstack::events::{self, COLUMNS};
use serde_json::json;

use super::{Loader, numbered};
use crate::support::{Need, Result, attribute, gzip, transform};

#[tokio::test]
async fn every_format_and_compression_gives_the_same_rows_once() -> Result<()> {
    let loader = Loader::new("id UInt32, name String").await?;
    loader.write_binary_files().await?;
    let lines = numbered(1..=5000);
    let array = format!("[{}]", lines.trim().replace('\n', ","));
    let csv: String = (1..=5000).map(|id| format!("{id},n{id}\n")).collect();
    let csv = format!("id,name\n{csv}");
    loader.write("numbered.jsonl", &lines)?;
    loader.write("numbered.jsonl.gz", [gzip(&lines[..999])?, gzip(&lines[999..])?].concat())?;
    loader.write("numbered-array.json", &array)?;
    loader.write(
        "numbered-pretty",
        serde_json::to_vec_pretty(&array.parse::<serde_json::Value>()?)?,
    )?;
    loader.write("numbered.csv.zst", zstd::encode_all(csv.as_bytes(), 1)?)?;
    loader.write("numbered.tsv", csv.replace(',', "\t"))?;
    for name in ["numbered-none.parquet", "numbered-null.avro"] {
        loader.write(&format!("{name}.gz"), gzip(std::fs::read(loader.path(name))?)?)?;
    }
    loader.write("numbered-empty.csv", "")?;

    loader.load("numbered*").await?.expect([75_000, 75_000, 0, 0, 0]);
    loader.load("numbered*").await?.expect([75_000, 0, 75_000, 0, 0]);
    let copies =
        "SELECT id, count() AS copies FROM events WHERE name = concat('n', id) GROUP BY id";
    assert_eq!(
        loader.sql(&format!("SELECT count(), min(copies), max(copies) FROM ({copies})")).await?,
        "5000\t15\t15"
    );
    Ok(())
}

#[tokio::test]
async fn exports_of_bigquery_keep_every_value() -> Result<()> {
    let loader = Loader::new(
        "id Int64, ts Nullable(DateTime64(6, 'UTC')), dt Nullable(DateTime64(6, 'UTC')), day Nullable(Date32),
        clock Nullable(String), amount Nullable(Decimal(38, 9)), huge Nullable(Decimal(76, 38)), raw String,
        tags Array(String), address Tuple(city String, zip Int64), items Nested(sku String, count Nullable(Int64))",
    )
    .await?;
    loader.write_binary_files().await?;
    let scalars = [
        ("id", "9007199254740993"),
        ("ts", "2026-03-01 09:26:53.589793 UTC"),
        ("dt", "2026-03-01T10:26:53.000001"),
        ("day", "2026-03-01"),
        ("clock", "09:26:53.500000"),
        ("amount", "-0.000000001"),
        ("huge", "12345678901234567890123456789012345678.5"),
    ];
    let mut row = json!({"tags": ["a", "é"], "address": {"city": "Delft", "zip": "2611"}, "items": [{"sku": "x", "count": "2"}, {"sku": "y"}]});
    scalars.iter().for_each(|(name, value)| row[name] = json!(value));
    loader.write(
        "bigquery.json",
        format!("{row}\n{}\n", json!({"id": "2", "tags": [], "items": []})),
    )?;
    let (names, values) = (scalars.map(|(name, _)| name), scalars.map(|(_, value)| value));
    loader
        .write("bigquery.csv", format!("{}\n{}\n2,,,,,,\n", names.join(","), values.join(",")))?;

    loader.load("bigquery.*").await?.expect([8, 8, 0, 0, 0]);
    assert_eq!(
        loader.sql("SELECT count(), id, ts, dt, day, clock, amount, huge FROM events GROUP BY ALL ORDER BY id").await?,
        "4\t2\t\\N\t\\N\t\\N\t\\N\t\\N\t\\N\n\
         4\t9007199254740993\t2026-03-01 09:26:53.589793\t2026-03-01 10:26:53.000001\t2026-03-01\t09:26:53.500000\t-0.000000001\t12345678901234567890123456789012345678.5"
    );
    assert_eq!(
        loader.sql("SELECT count(), countIf(hex(raw) = '00FF'), tags, address, items.sku, items.count FROM events WHERE tags != [] GROUP BY ALL").await?,
        "3\t2\t['a','é']\t('Delft',2611)\t['x','y']\t[2,NULL]"
    );
    Ok(())
}

#[tokio::test]
async fn other_parquet_types_are_exact() -> Result<()> {
    let loader = Loader::new(
        "small Int8, big UInt64, single Float32, flag Bool, kind String, uuid UUID, nanos DateTime64(9, 'UTC'),
        counts Map(String, Int32), grid Array(Array(Nullable(Int16))), nothing Nullable(String)",
    )
    .await?;
    loader.write_binary_files().await?;
    loader.load("types.parquet").await?.expect([1, 1, 0, 0, 0]);
    assert_eq!(
        loader.sql("SELECT COLUMNS('^[a-z]') FROM events").await?,
        "-128\t18446744073709551615\t0.1\ttrue\tk\t00000000-0000-0000-0000-000000000001\t2026-03-01 09:26:53.123456789\t{'a':1}\t[[1,NULL],[]]\t\\N"
    );
    Ok(())
}

#[tokio::test]
async fn parquet_times_without_a_zone_are_not_guessed() -> Result<()> {
    let loader = Loader::new("ts DateTime64(6, 'Asia/Tokyo')").await?;
    loader.stack.grant(&[Need::Replace("events"), Need::SideTable]).await?;
    loader.write_binary_files().await?;
    loader.load("int96.parquet").await?.failed("--zoneless utc");
    for (meaning, shown) in [("utc", "09:00:00"), ("local", "00:00:00")] {
        loader
            .load(&format!("int96.parquet --mode replace --zoneless {meaning}"))
            .await?
            .expect([1, 1, 0, 0, 0]);
        assert_eq!(
            loader.sql("SELECT ts FROM events").await?,
            format!("2299-12-31 {shown}.000000")
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_typed_transform_reads_csv_as_it_reads_json() -> Result<()> {
    // Fields that name no column reach the transform with nothing to say what they are.
    let columns = COLUMNS
        .replace("is_mobile Bool, ", "")
        .replace("user_id UInt64, ", "")
        .replace("session_id String, ", "");
    let mut loader = Loader::new(&columns).await?;
    loader.settings = transform("enrich");
    let mut events: Vec<_> = events::generate(1).take(50).map(|event| json!(event)).collect();
    events[0]["session_id"] = json!("12.50");
    let line = |cells: Vec<String>| cells.join(",") + "\n";
    let cell = |value: &serde_json::Value| match value {
        serde_json::Value::Null => String::new(),
        _ => format!(
            "\"{}\"",
            value.as_str().map_or(value.to_string(), Into::into).replace('"', "\"\"")
        ),
    };
    let objects = || events.iter().filter_map(serde_json::Value::as_object);
    let header = objects().take(1).map(|event| line(event.keys().cloned().collect()));
    let rows = objects().map(|event| line(event.values().map(cell).collect()));
    loader.write("events.csv", header.chain(rows).collect::<String>())?;
    loader.write("events.json", serde_json::to_vec(&events)?)?;

    loader.load("events.csv events.json").await?.expect([100, 100, 0, 0, 0]);
    let distinct = "SELECT DISTINCT COLUMNS('^[a-z]') FROM events WHERE country = upper(country)";
    assert_eq!(loader.sql(&format!("SELECT count() FROM ({distinct})")).await?, "50");
    Ok(())
}

#[tokio::test]
async fn bad_records_go_to_a_file_with_their_place() -> Result<()> {
    let loader = Loader::new(
        "id UInt16, name String, CONSTRAINT lucky CHECK id != 13, CONSTRAINT last CHECK id != 5000",
    )
    .await?;
    loader.write_binary_files().await?;
    loader.write("a.jsonl", "{\"id\":1}\n\n{\"id\":-1}\n{\"id\":\n{\"id\":2}")?;
    loader.write("b.csv", "id,name\n3,\"two\nlines\"\nx,y\n4\n5,z\n")?;
    let ended = loader.load("a.jsonl b.csv numbered-zstd.parquet --rejects rejects.jsonl").await?;
    ended.expect([5008, 5002, 0, 0, 6]).says("a.jsonl, line 3: column id cannot hold -1");

    let mut found: Vec<_> = loader
        .rejects()?
        .iter()
        .map(|entry| {
            json!([entry["file"], entry["line"], entry["record"], entry["stage"], entry["data"]])
                .to_string()
        })
        .collect();
    found.sort();
    let expected = [
        json!(["a.jsonl", 3, null, "convert", "{\"id\":-1}"]),
        json!(["a.jsonl", 4, null, "decode", "{\"id\":"]),
        json!(["b.csv", 4, null, "convert", "x,y"]),
        json!(["b.csv", 5, null, "decode", "4"]),
        json!(["numbered-zstd.parquet", null, 13, "insert", "{\"id\":13,\"name\":\"n13\"}"]),
        json!(["numbered-zstd.parquet", null, 5000, "insert", "{\"id\":5000,\"name\":\"n5000\"}"]),
    ];
    assert_eq!(found, expected.map(|entry| entry.to_string()));
    Ok(())
}

#[tokio::test]
async fn bad_records_go_to_the_configured_dead_letters_as_json() -> Result<()> {
    let mut loader = Loader::new("id UInt8, name String").await?;
    loader.stack.grant(&[Need::CreateDeadLetterTable("dead")]).await?;
    loader.settings =
        format!("dead_letter = {{ table = \"dead\", topic = {:?} }}", loader.stack.dead_topic);
    loader.write("a.csv", "id,name\n1,a\n256,b\n")?;
    loader
        .load("a.csv")
        .await?
        .expect([2, 1, 0, 0, 1])
        .says("the dead-letter table dead. `dlq replay` leaves them alone");

    let letter = "SELECT subscription, splitByChar(':', message_id)[2], raw_message FROM dead";
    assert_eq!(loader.sql(letter).await?, "a.csv\t3\t{\"id\":\"256\",\"name\":\"b\"}");
    let [dead] = &loader.stack.dead_letters().await?[..] else {
        panic!("expected one dead letter")
    };
    assert_eq!(attribute(dead, "rowmill_stage"), "convert");
    Ok(())
}

#[tokio::test]
async fn a_file_that_is_cut_short_fails_the_load() -> Result<()> {
    let loader = Loader::new("id UInt32, name String").await?;
    loader.write_binary_files().await?;
    loader.write("lines.gz", gzip(numbered(1..=100))?)?;
    loader.write("array.json", "[{\"id\":1},{\"id\":2}]   ")?;
    for name in ["lines.gz", "array.json", "numbered-deflate.avro", "numbered-snappy.parquet"] {
        let whole = std::fs::read(loader.path(name))?;
        loader.write(name, &whole[..whole.len() - 4])?;
        loader.load(name).await?.failed(&format!("cannot read {name}"));
    }
    loader
        .load("array.json")
        .await?
        .failed("first delete the rows WHERE startsWith(_message_id, '");
    loader.write("book.xlsx", b"PK\x03\x04\x14\0\0\0")?;
    loader.load("book.xlsx").await?.failed("it is not JSON, CSV, Avro or Parquet");
    Ok(())
}
