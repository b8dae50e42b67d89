//! The reader against apache-avro, and its bounds.

use apache_avro::Schema as Parsed;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use fastrand::Rng;
use serde_json::json;

use super::{AvroReader, CONTAINER_MAGIC, Schema, read_container};
use crate::decode::{Clock, Documents, Reader, Time, Token};
use crate::rejection::Checked;

fn random_schema(rng: &mut Rng, depth: u32) -> serde_json::Value {
    let name = format!("space.N{}", rng.u64(..));
    let logical = |kind, logical| json!({"type": kind, "logicalType": logical});
    match rng.usize(..if depth == 0 { 15 } else { 30 }) {
        index @ 0..8 => {
            json!(["null", "boolean", "int", "long", "float", "double", "bytes", "string"][index])
        }
        8 => logical("int", "date"),
        9 => logical("int", "time-millis"),
        10 => logical("long", "timestamp-micros"),
        11 => logical("long", "local-timestamp-nanos"),
        12 => json!({"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 0}),
        13 => json!({"type": "enum", "name": name, "symbols": ["a", "b", "c"]}),
        14 => json!({"type": "fixed", "name": name, "size": rng.u8(..5)}),
        15..19 => json!({"type": "array", "items": random_schema(rng, depth - 1)}),
        19..22 => json!({"type": "map", "values": random_schema(rng, depth - 1)}),
        22..25 => {
            json!(["null", "string", {"type": "array", "items": random_schema(rng, depth - 1)}])
        }
        _ => {
            let fields = (0..rng.u8(..5))
                .map(|n| json!({"name": format!("f{n}"), "type": random_schema(rng, depth - 1)}));
            json!({"type": "record", "name": name, "fields": fields.collect::<Vec<_>>()})
        }
    }
}

fn random_value(rng: &mut Rng, schema: &Parsed) -> Value {
    let (int, long) = (rng.i32(..) >> rng.u8(..32), rng.i64(..) >> rng.u8(..64));
    let text: String = (0..rng.u8(..4)).map(|_| rng.char(..)).collect();
    let bytes = |length: usize| long.to_le_bytes()[..length].to_vec();
    let length = rng.usize(..4);
    match schema {
        Parsed::Null => Value::Null,
        Parsed::Boolean => Value::Boolean(rng.bool()),
        Parsed::Int => Value::Int(int),
        Parsed::Long => Value::Long(long),
        Parsed::Float => Value::Float(f32::from_bits(rng.u32(..))),
        Parsed::Double => Value::Double(f64::from_bits(rng.u64(..))),
        Parsed::Bytes => Value::Bytes(bytes(length)),
        Parsed::String => Value::String(text),
        Parsed::Date => Value::Date(int),
        Parsed::TimeMillis => Value::TimeMillis(int),
        Parsed::TimestampMicros => Value::TimestampMicros(long),
        Parsed::LocalTimestampNanos => Value::LocalTimestampNanos(long),
        Parsed::Decimal(_) => {
            Value::Decimal(apache_avro::Decimal::new(bytes(rng.usize(1..=8))).unwrap())
        }
        Parsed::Fixed(fixed) => Value::Fixed(fixed.size, bytes(fixed.size)),
        Parsed::Enum(kinds) => Value::Enum(length as u32 % 3, kinds.symbols[length % 3].clone()),
        Parsed::Array(array) => {
            Value::Array((0..length).map(|_| random_value(rng, &array.items)).collect())
        }
        Parsed::Map(map) => Value::Map(
            (0..length).map(|n| (format!("{n}{text}"), random_value(rng, &map.types))).collect(),
        ),
        Parsed::Union(union) => {
            let branch = length % union.variants().len();
            Value::Union(branch as u32, Box::new(random_value(rng, &union.variants()[branch])))
        }
        Parsed::Record(record) => Value::Record(
            record
                .fields
                .iter()
                .map(|field| (field.name.clone(), random_value(rng, &field.schema)))
                .collect(),
        ),
        other => panic!("{other:?} is not generated"),
    }
}

fn assert_reads(reader: &mut AvroReader, expected: &Value) {
    if let Value::Union(_, inner) = expected {
        return assert_reads(reader, inner);
    }
    let time = |clock, digits, ticks| Token::Time(Time { clock, digits, ticks });
    match (reader.token().unwrap(), expected) {
        (Token::Array(mut array), Value::Array(items)) => {
            for item in items {
                assert!(reader.next_item(&mut array).unwrap());
                assert_reads(reader, item);
            }
            assert!(!reader.next_item(&mut array).unwrap());
        }
        (Token::Object(mut object), Value::Record(fields)) => {
            for (name, value) in fields {
                assert_eq!(reader.next_key(&mut object).unwrap(), Some(name.as_str()));
                assert_reads(reader, value);
            }
            assert_eq!(reader.next_key(&mut object).unwrap(), None);
        }
        (Token::Object(mut object), Value::Map(entries)) => {
            let mut unseen = entries.clone();
            while let Some(key) = reader.next_key(&mut object).unwrap() {
                let value = unseen.remove(key).unwrap();
                assert_reads(reader, &value);
            }
            assert!(unseen.is_empty());
        }
        (Token::Float32(read), Value::Float(value)) => assert_eq!(read.to_bits(), value.to_bits()),
        (Token::Float64(read), Value::Double(value)) => assert_eq!(read.to_bits(), value.to_bits()),
        (Token::Number(digits), Value::Decimal(value)) => {
            let bytes = Vec::<u8>::try_from(value).unwrap();
            let sign = -i128::from(bytes[0] >= 0x80);
            let value = bytes.iter().fold(sign, |sum, byte| sum << 8 | i128::from(*byte));
            assert_eq!(digits, value.to_string().as_bytes());
        }
        (token, scalar) => assert_eq!(
            token,
            match scalar {
                Value::Null => Token::Null,
                Value::Boolean(value) => Token::Bool(*value),
                Value::Int(value) => Token::Int((*value).into()),
                Value::Long(value) => Token::Int(*value),
                Value::Bytes(bytes) | Value::Fixed(_, bytes) => Token::Bytes(bytes),
                Value::String(text) | Value::Enum(_, text) => Token::Text(text),
                Value::Date(days) => time(Clock::Date, 0, (*days).into()),
                Value::TimeMillis(ticks) => time(Clock::TimeOfDay, 3, (*ticks).into()),
                Value::TimestampMicros(ticks) => time(Clock::Instant, 6, *ticks),
                Value::LocalTimestampNanos(ticks) => time(Clock::Local, 9, *ticks),
                other => panic!("{other:?} was read as {token:?}"),
            }
        ),
    }
}

#[test]
fn random_data_of_random_schemas_reads_as_in_apache_avro() -> anyhow::Result<()> {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..500 {
        let definition = random_schema(rng, 4).to_string();
        let (theirs, ours) = (Parsed::parse_str(&definition)?, Schema::parse(&definition)?);
        for _ in 0..5 {
            let writer = GenericDatumWriter::builder(&theirs).build()?;
            let bytes = writer.write_value_to_vec(random_value(rng, &theirs))?;
            let expected =
                GenericDatumReader::builder(&theirs).build()?.read_value(&mut &bytes[..])?;
            let mut reader = AvroReader::new(&ours, &bytes);
            assert_reads(&mut reader, &expected);
            assert!(reader.at_end());
            if let Some((_, cut)) = bytes.split_last() {
                assert!(AvroReader::new(&ours, cut).skip().is_err());
            }
        }
    }
    Ok(())
}

#[test]
fn a_block_may_state_its_size() -> anyhow::Result<()> {
    let schema = Schema::parse(r#"{"type":"array","items":"int"}"#)?;
    let expected = Value::Array([1, 2, 3].map(Value::Int).into());
    assert_reads(&mut AvroReader::new(&schema, &[3, 4, 2, 4, 2, 6, 0]), &expected);
    Ok(())
}

struct Skip;

impl Documents for Skip {
    fn document<R: Reader>(&mut self, reader: &mut R) -> Checked {
        reader.skip()
    }
}

fn long(value: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    crate::protobuf::write_varint(2 * value as u64, &mut bytes);
    bytes
}

/// Reads a file whose blocks are all alike, and returns its error.
fn file_error(
    schema: &str,
    codec: &str,
    blocks: usize,
    records: usize,
    block: &[u8],
) -> Option<String> {
    let sized = |bytes: &[u8]| [&long(bytes.len()), bytes].concat();
    let header =
        ["avro.schema", schema, "avro.codec", codec].map(|text| sized(text.as_bytes())).concat();
    let blocks = [long(records), sized(block), vec![0; 16]].concat().repeat(blocks);
    let file = [CONTAINER_MAGIC, &long(2), &header, &[0; 17], &blocks].concat();
    read_container(&file, &mut Skip).err().map(|error| error.reason)
}

#[test]
fn a_small_file_cannot_claim_much_work_or_memory() {
    let nulls = r#"{"type":"array","items":"null"}"#;
    let endless = r#"{"type":"record","name":"R","fields":[{"name":"r","type":"R"}]}"#;
    let long_symbol =
        json!({"type": "enum", "name": "E", "symbols": ["a".repeat(1025)]}).to_string();
    let mebibyte = zstd::encode_all(&[long(1 << 20), vec![0; 1 << 20]].concat()[..], 1).unwrap();
    for (error, expected) in [
        (file_error(r#""null""#, "null", 1, 1 << 60, b""), "far more values"),
        (file_error(nulls, "null", 1, 1, &long(1 << 40)), "far more values"),
        (
            file_error(nulls, "null", 10_000, 1, &[long(1_000_000), long(0)].concat()),
            "far more values",
        ),
        (file_error(r#""bytes""#, "null", 1, 1, &long(1 << 60)), "ends early"),
        (file_error(r#""bytes""#, "zstandard", 100, 1, &mebibyte), "64 MiB"),
        (file_error(r#""bytes""#, "zstandard", 1, 1, &mebibyte.repeat(10_000)), "64 MiB"),
        (file_error(r#""bytes""#, "xz", 1, 1, b""), "codec"),
        (file_error(endless, "null", 1, 1, b""), "200 levels"),
        (file_error(&long_symbol, "null", 1, 1, b"\0"), "1024 bytes"),
        (file_error(&" ".repeat(2 << 20), "null", 1, 1, b""), "1048576 bytes"),
    ] {
        assert!(
            error.as_ref().is_some_and(|error| error.contains(expected)),
            "{error:?} lacks {expected}"
        );
    }
}

#[test]
fn a_file_with_nested_defaults_is_read() {
    let mut schema = json!({"type": "record", "name": "R0", "fields": []});
    for level in 1..38 {
        let fields = json!([
            {"name": "a", "type": schema, "default": {}},
            {"name": "b", "type": format!("R{}", level - 1), "default": {}},
        ]);
        schema = json!({"type": "record", "name": format!("R{level}"), "fields": fields});
    }
    assert_eq!(file_error(&schema.to_string(), "null", 0, 0, b""), None);
}
