//! Random values of random nested types go through every format into the engine, and come back equal.

use std::collections::HashMap;

use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{Schema, Writer};
use fastrand::Rng;
use rowmill_devstack::clickhouse::Version;
use rowmill_devstack::pubsub::Message;
use rowmill_devstack::pubsub::proto::{SCHEMA_ENCODING, SCHEMA_NAME};
use serde_json::Value;

use super::assert_errors;
use super::random::Type;
use crate::support::{Result, Stack, transform};

const COLUMNS: usize = 50;
const DEPTH: u32 = 3;
const ROWS: usize = 30;

#[tokio::test]
async fn random_values_come_back_equal() -> Result<()> {
    round_trip(1, Version::Current, false).await
}

#[tokio::test]
async fn random_values_come_back_equal_through_a_transform() -> Result<()> {
    round_trip(2, Version::Current, true).await
}

#[tokio::test]
async fn random_values_come_back_equal_from_an_older_server() -> Result<()> {
    round_trip(3, Version::Older, false).await?;
    round_trip(4, Version::Older, true).await
}

async fn round_trip(seed: u64, version: Version, transformed: bool) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let row = Type::tuple(rng, COLUMNS, DEPTH);
    let stack = Stack::on(version, Default::default()).await?;
    let columns = row.clickhouse().replacen("Tuple(", "(_message_id String, ", 1);
    stack.sql(&format!("CREATE TABLE events {columns} ENGINE = MergeTree ORDER BY ()")).await?;
    let schema = Schema::parse(row.avro())?;
    let name = stack.create_schema(&row.avro().to_string()).await?.name;
    let avro = |data: Vec<u8>, encoding| {
        Message::new(data)
            .with_attribute(SCHEMA_NAME, &name)
            .with_attribute(SCHEMA_ENCODING, encoding)
    };

    let mut expected = Vec::new();
    for _ in 0..ROWS {
        let sample = row.sample(rng);
        let mut file = Writer::new(&schema, Vec::new())?;
        file.append_value_ref(&sample.avro)?;
        let messages = [
            // The transform reads a `serde_json::Value`, which holds no bare number past 64 bits.
            Message::new(if transformed { sample.stored.to_string() } else { sample.json }),
            avro(
                GenericDatumWriter::builder(&schema).build()?.write_value_to_vec(sample.avro)?,
                "BINARY",
            ),
            avro(sample.avro_json.to_string().into(), "JSON"),
            Message::new(file.into_inner()?),
        ];
        let ids = stack.pubsub.publish(&stack.topic, messages)?;
        expected.extend(ids.into_iter().map(|id| (id, sample.stored.clone())));
    }
    let module = if transformed { transform("reserialize") } else { String::new() };
    stack.drain(&format!("source.schemas = {name:?}\n{module}")).await?;

    assert_errors(&stack, &[]).await?;
    let select = "SELECT * FROM events SETTINGS date_time_output_format = 'iso',
        output_format_json_quote_64bit_integers = 1, output_format_json_quote_decimals = 1,
        output_format_decimal_trailing_zeros = 1 FORMAT JSONEachRow";
    let mut stored = HashMap::new();
    for line in stack.sql(select).await?.lines() {
        let row: Value = serde_json::from_str(line)?;
        stored.insert(row["_message_id"].as_str().unwrap().to_owned(), row);
    }
    assert_eq!(stored.len(), expected.len());
    for (id, row) in &expected {
        for (column, value) in row.as_object().unwrap() {
            assert_eq!(
                as_floats(&stored[id][column]),
                as_floats(value),
                "{column} of message {id}"
            );
        }
    }
    Ok(())
}

/// ClickHouse prints a whole float without a point. Wide integers are strings, so they stay exact.
fn as_floats(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.iter().map(as_floats).collect(),
        Value::Object(entries) => {
            entries.iter().map(|(key, value)| (key, as_floats(value))).collect()
        }
        other => other.clone(),
    }
}
