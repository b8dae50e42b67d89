//! A seeded mutation fuzz. A panic would end the process, and the same message would then come again.

use std::sync::Arc;

use fastrand::Rng;

use super::{Calendar, ColumnDefinition, Plan, Rows};
use crate::decode::avro::{self, Schema};
use crate::decode::{Documents, Encoding, MsgpackReader, MsgpackWriter, Payload, Reader, read_all};
use crate::mapping::Mapping;
use crate::message::Message;
use crate::rejection::Checked;
use crate::types::Type;

const ROUNDS: usize = 30;

const TYPES: [&str; 24] = [
    "UInt8",
    "Int256",
    "Float32",
    "BFloat16",
    "Decimal(76, 30)",
    "Bool",
    "String",
    "FixedString(3)",
    "UUID",
    "IPv4",
    "Date",
    "DateTime64(9, 'Europe/Berlin')",
    "DateTime64(0, 'Europe/Berlin')",
    "Time64(3)",
    "Enum8('a' = 1)",
    "Array(LowCardinality(Nullable(String)))",
    "Map(UInt8, Nullable(Float64))",
    "Tuple(a Array(Int8), b Nullable(Date32))",
    "Variant(Array(Int8), Date, Map(String, Dynamic), String, Tuple(a Int8))",
    "Dynamic",
    "JSON",
    "JSON(a Array(Int8), b Nullable(DateTime), c Dynamic)",
    "Point",
    "Nested(a Array(Int8), b String)",
];

/// Avro types, each with a value in Avro's JSON encoding.
const VALUES: [(&str, &str); 19] = [
    (r#""long""#, "-9223372036854775808"),
    (r#""double""#, "1741944413.589e0"),
    (r#""string""#, r#""2025-03-14T09:26:59.560+01:00[Europe/Berlin]""#),
    (r#""string""#, r#""Fri, 14 Mar 2025 9:26:53.5 PM +0100 CET""#),
    (r#""string""#, r#""9999/12/31 23:59:59 Asia/Tokyo""#),
    (r#""string""#, r#""-100:26:53.5""#),
    (r#""string""#, r#""{\"a\":[1],\"b\":\"é\"}""#),
    (r#"{"type":"int","logicalType":"date"}"#, "2147483647"),
    (r#"{"type":"long","logicalType":"time-micros"}"#, "9223372036854775807"),
    (r#"{"type":"long","logicalType":"local-timestamp-millis"}"#, "253402300799999"),
    (r#"{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}"#, r#""\u00ffa""#),
    (r#"{"type":"bytes","logicalType":"big-decimal"}"#, r#""\u0002\u0005\u0003""#),
    (r#"{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}"#, r#""0123456789abcdef""#),
    (r#"{"type":"fixed","name":"D","size":12,"logicalType":"duration"}"#, r#""0123456789ab""#),
    (r#"{"type":"enum","name":"E","symbols":["a"],"default":"a"}"#, r#""a""#),
    (r#"{"type":"array","items":["null","float"]}"#, r#"[{"float":1.5},null]"#),
    (r#"{"type":"map","values":"boolean"}"#, r#"{"1":true,"2":false}"#),
    (RECORD, r#"{"a":[1,2],"b":{"R":{"a":[]}}}"#),
    (
        r#"{"type":"array","items":{"type":"map","values":{"type":"array","items":"int"}}}"#,
        r#"[{"a":[1],"b":[]},{}]"#,
    ),
];
const RECORD: &str = r#"{"type":"record","name":"R","fields":[{"name":"a","type":{"type":"array","items":"int"}},
    {"name":"b","type":["null","R"],"default":null}]}"#;

impl Documents for Rows {
    fn document<R: Reader>(&mut self, reader: &mut R) -> Checked {
        self.read(reader, &Message::default(), &[])
    }
}

fn table(columns: &[(&str, &str)]) -> Rows {
    let columns =
        columns.iter().map(|(name, kind)| ColumnDefinition::new(*name, Type::parse(kind)));
    let calendar = Calendar { server_zone: "UTC".into(), wide: true };
    let plan = Plan::new(&columns.collect::<Vec<_>>(), &calendar, &Mapping::default());
    Rows::new(Arc::new(plan.unwrap()))
}

fn mutate(rng: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    const WORDS: [&[u8]; 12] = [
        b"0",
        b"9999",
        b"-",
        b".",
        b"e99",
        b":",
        b"\"",
        b"null",
        b"[",
        b"{}",
        "é".as_bytes(),
        b"\xfe\xff\xff\xff",
    ];
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.u8(..3) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..3));
        let random = [rng.u8(..)];
        let word =
            if rng.bool() { WORDS[rng.usize(..WORDS.len())] } else { &random[..rng.usize(..2)] };
        bytes.splice(start..end, word.iter().copied());
    }
    bytes
}

/// Whatever the outcome, every column must end with the same number of rows.
fn end_message(rows: &mut Rows, result: Checked) {
    match result {
        Ok(()) => _ = rows.commit_message(),
        Err(_) => rows.discard_message(),
    }
    assert!(rows.filler.columns.iter().all(|column| column.rows() == rows.count()));
}

#[test]
fn damaged_payloads_of_any_format_never_panic_or_leave_a_partial_row() -> anyhow::Result<()> {
    let rng = &mut Rng::with_seed(1);
    let mut tables: Vec<_> = TYPES.iter().map(|kind| table(&[("v", kind)])).collect();
    tables.push(table(&[("v.a", "Array(Dynamic)"), ("v.b", "Array(String)")]));
    for (kind, value) in VALUES {
        let definition =
            format!(r#"{{"type":"record","name":"Row","fields":[{{"name":"v","type":{kind}}}]}}"#);
        let schema = Arc::new(Schema::parse(&definition)?);
        let json = format!(r#"{{"v":{value}}}"#).into_bytes();
        let binary = avro::json_to_binary(&schema, &json).unwrap();
        let parsed = apache_avro::Schema::parse_str(&definition)?;
        let mut file = apache_avro::Writer::new(&parsed, Vec::new())?;
        file.flush()?;
        let mut file = file.into_inner()?;
        let sync = file[file.len() - 16..].to_vec();
        file.extend([&[2, 2 * binary.len() as u8], &binary[..], &sync].concat());
        let mut msgpack = Vec::new();
        avro::read_container(&file, &mut MsgpackWriter(&mut msgpack)).unwrap();
        let payloads = [
            (&json, Encoding::Json),
            (&file, Encoding::Json),
            (&json, Encoding::AvroJson(schema.clone())),
            (&binary, Encoding::AvroBinary(schema)),
        ];
        for rows in &mut tables {
            for _ in 0..ROUNDS {
                for (payload, encoding) in &payloads {
                    let damaged = mutate(rng, payload);
                    let result = Payload::open(&damaged, encoding).and_then(|it| it.read(rows));
                    end_message(rows, result);
                }
                let result = read_all(&mut MsgpackReader::new(&mutate(rng, &msgpack)), rows);
                end_message(rows, result);
            }
            rows.write_blocks(true, &mut Vec::new());
        }
    }
    Ok(())
}
