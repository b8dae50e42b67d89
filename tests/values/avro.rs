//! Avro from Pub/Sub schemas, from a schema file, and in container files.

use apache_avro::types::Value;
use apache_avro::{Codec, Schema, Writer};
use rowmill_devstack::pubsub::proto::{SCHEMA_ENCODING, SCHEMA_NAME};
use rowmill_devstack::pubsub::{Encoding, Message};

use super::assert_errors;
use crate::support::{Result, Stack};

const FIRST: &str = r#"{"type":"record","name":"E","fields":[{"name":"id","type":"int"}]}"#;
const SECOND: &str = r#"{"type":"record","name":"E","fields":[
    {"name":"name","type":["null","string"],"default":null},{"name":"id","type":"int"}]}"#;

#[tokio::test]
async fn each_message_is_read_with_its_own_revision_which_is_fetched_once() -> Result<()> {
    let mut stack = Stack::new("id UInt8, name String").await?;
    let first = stack.use_schema(FIRST, Encoding::Binary).await?;
    stack.publish([b"\x02"])?;
    let mut rowmill = stack.drain("").await?;
    let calls = stack.pubsub.get_schema_calls();

    stack.pubsub.client().commit_schema(&first.name, SECOND).await?;
    for _ in 0..3 {
        let pair = [
            Message::new(&b"\x02"[..]).with_schema_revision(&first.revision_id),
            Message::new(&b"\x02\x02x\x04"[..]),
        ];
        stack.pubsub.publish(&stack.topic, pair.iter().cycle().take(100).cloned())?;
        stack.settle(&mut rowmill).await?;
    }
    assert_eq!(stack.pubsub.get_schema_calls(), calls + 1);
    let counts = "SELECT id, name, count() FROM events GROUP BY ALL ORDER BY id";
    assert_eq!(stack.sql(counts).await?, "1\t\t151\n2\tx\t150");

    let foreign = stack.pubsub.client().create_schema("foreign", FIRST).await?.name;
    let bad = [
        Message::new(&b"\x02"[..]).with_attribute(SCHEMA_NAME, foreign),
        Message::new(&b"\x02"[..]).with_schema_revision("00000000"),
        Message::new(&b"\x00\x02\x02"[..]),
        Message::new(&b"\x02\xfe\xff\xff\xff\xff\x01"[..]),
        Message::new(&b"\x04"[..]),
    ];
    stack.pubsub.publish(&stack.topic, bad)?;
    stack.settle(&mut rowmill).await?;
    assert_errors(
        &stack,
        &["not the topic's", "does not exist", "left over", "ends early", "union branch 2"],
    )
    .await
}

#[tokio::test]
async fn messages_wait_while_the_schema_service_is_down() -> Result<()> {
    let mut stack = Stack::new("id UInt8, name String").await?;
    stack.use_schema(SECOND, Encoding::Json).await?;
    stack.pubsub.set_faults(|faults| faults.refuse_get_schema = true);
    stack.publish([
        r#"{"name":{"string":"x"},"id":1}"#,
        r#"{"id":2,"name":null}"#,
        r#"{"id":3}"#,
        r#"{"name":"x","id":4}"#,
        r#"{"name":null}"#,
    ])?;
    let mut rowmill = stack.run("")?;
    rowmill.until("it has tried again", async || stack.pubsub.get_schema_calls() > 2).await?;
    assert_errors(&stack, &[]).await?;

    stack.pubsub.set_faults(|faults| faults.refuse_get_schema = false);
    stack.settle(&mut rowmill).await?;
    assert_eq!(stack.sql("SELECT * FROM events ORDER BY id").await?, "1\tx\n2\t\n3\t");
    assert_errors(&stack, &["must name its type", r#""id" is missing"#]).await
}

#[tokio::test]
async fn a_schema_file_serves_bare_messages_and_those_of_a_deleted_schema() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    std::fs::write(stack.folder.path().join("event.avsc"), format!("\u{feff}{FIRST}\r\n"))?;
    let deleted = |data: &'static str, encoding| {
        Message::new(data)
            .with_attribute(SCHEMA_NAME, "_deleted-schema_")
            .with_attribute(SCHEMA_ENCODING, encoding)
    };
    let messages =
        [Message::new("\x02"), deleted("\x04", "BINARY"), deleted(r#"{"id":3}"#, "JSON")];
    stack.pubsub.publish(&stack.topic, messages)?;
    stack.drain(r#"source.avro_schema = "event.avsc""#).await?;
    assert_eq!(stack.sql("SELECT id FROM events ORDER BY id").await?, "1\n2\n3");
    Ok(())
}

#[tokio::test]
async fn container_files_are_read_with_every_codec() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    let schema = Schema::parse_str(FIRST)?;
    for codec in ["null", "deflate", "snappy", "zstandard"] {
        let mut file = Writer::with_codec(&schema, Vec::new(), codec.parse::<Codec>().unwrap())?;
        for id in 1..=3 {
            file.append_value(Value::Record(vec![("id".into(), Value::Int(id))]))?;
            file.flush()?;
        }
        let file = file.into_inner()?;
        stack.publish([&file[..], &file[..file.len() - 1]])?;
    }
    stack.drain("").await?;
    assert_eq!(stack.sql("SELECT count(), sum(id) FROM events").await?, "12\t24");
    assert_errors(&stack, &["ends early"; 4]).await
}

#[tokio::test]
async fn logical_named_and_recursive_types_find_their_columns() -> Result<()> {
    let fields = [
        (r#"{"type":"int","logicalType":"date"}"#, "-1", "Date32", "1969-12-31"),
        (r#"{"type":"int","logicalType":"time-millis"}"#, "1500", "Time64(3)", "00:00:01.500"),
        (r#"{"type":"long","logicalType":"time-micros"}"#, "1", "String", "00:00:00.000001"),
        (
            r#"{"type":"long","logicalType":"timestamp-millis"}"#,
            "-1",
            "DateTime64(3, 'UTC')",
            "1969-12-31 23:59:59.999",
        ),
        (r#"{"type":"long","logicalType":"timestamp-micros"}"#, "5", "Int64", "5"),
        (
            r#"{"type":"long","logicalType":"timestamp-nanos"}"#,
            "5",
            "String",
            "1970-01-01T00:00:00.000000005Z",
        ),
        (
            r#"{"type":"long","logicalType":"local-timestamp-millis"}"#,
            "86400000",
            "DateTime('Asia/Tokyo')",
            "1970-01-02 00:00:00",
        ),
        (
            r#"{"type":"long","logicalType":"local-timestamp-micros"}"#,
            "1",
            "String",
            "1970-01-01T00:00:00.000001",
        ),
        (
            r#"{"type":"long","logicalType":"local-timestamp-nanos"}"#,
            "1",
            "DateTime64(9, 'UTC')",
            "1970-01-01 00:00:00.000000001",
        ),
        (
            r#"{"type":"fixed","name":"n.Money","size":2,"logicalType":"decimal","precision":4,"scale":2}"#,
            r#""\u00ff\u00fb""#,
            "Decimal(9, 2)",
            "-0.05",
        ),
        (r#"["null","n.Money"]"#, r#"{"n.Money":"\u0007\u00d1"}"#, "Float64", "20.01"),
        (
            r#"{"type":"bytes","logicalType":"big-decimal"}"#,
            r#""\u0002\u0005\u0003""#,
            "UInt16",
            "500",
        ),
        (
            r#"{"type":"fixed","name":"Id","size":16,"logicalType":"uuid"}"#,
            r#""0123456789abcdef""#,
            "UUID",
            "30313233-3435-3637-3839-616263646566",
        ),
        (
            r#"{"type":"fixed","name":"Span","size":12,"logicalType":"duration"}"#,
            r#""\u0001\u0000\u0000\u0000\u0002\u0000\u0000\u0000\u0003\u0000\u0000\u0000""#,
            "Tuple(months UInt32, days UInt32, milliseconds UInt32)",
            "(1,2,3)",
        ),
        (
            r#"{"type":"fixed","name":"Ip","size":4}"#,
            r#""\u00c0\u0000\u0002\u0001""#,
            "IPv4",
            "192.0.2.1",
        ),
        (r#"{"type":"string","logicalType":"made-up"}"#, r#""x""#, "String", "x"),
        (
            r#"{"type":"enum","name":"Kind","symbols":["a","b"]}"#,
            r#""b""#,
            "Enum8('b' = 1, 'a' = 2)",
            "b",
        ),
        (r#""double""#, r#""NaN""#, "Float32", "nan"),
        (
            r#"{"type":"record","name":"List","fields":[{"name":"n","type":"bytes"},{"name":"next","type":["null","List"]}]}"#,
            r#"{"n":"a","next":{"List":{"n":"b","next":null}}}"#,
            "JSON",
            r#"{"n":"YQ==","next":{"n":"Yg=="}}"#,
        ),
    ];
    let (mut schema, mut message, mut columns, mut expected) = (vec![], vec![], vec![], vec![]);
    for (index, (avro, value, column, stored)) in fields.into_iter().enumerate() {
        schema.push(format!(r#"{{"name":"f{index}","type":{avro}}}"#));
        message.push(format!(r#""f{index}":{value}"#));
        columns.push(format!("f{index} {column}"));
        expected.push(stored);
    }
    let mut stack = Stack::new(&columns.join(",")).await?;
    let schema = format!(r#"{{"type":"record","name":"All","fields":[{}]}}"#, schema.join(","));
    stack.use_schema(&schema, Encoding::Json).await?;
    stack.publish([format!("{{{}}}", message.join(","))])?;
    stack.drain("").await?;
    assert_errors(&stack, &[]).await?;
    assert_eq!(stack.sql("SELECT * FROM events").await?, expected.join("\t"));
    Ok(())
}
