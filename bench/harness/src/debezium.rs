//! The benchmark's events as Debezium's inserts into a PostgreSQL table, each with its schema.

use std::sync::LazyLock;

use rowmill_devstack::pubsub::Message;

use crate::backlog::Source;

pub fn message(source: &mut Source) -> Message {
    static SCHEMA: LazyLock<String> = LazyLock::new(schema);
    let (event, number) = (source.event().json(), source.events_taken);
    let row = String::from_utf8_lossy(&event).replacen('{', &format!(r#"{{"id":{number},"#), 1);
    let (lsn, millis) = (number * 600, 1_700_000_000_000 + number);
    let source = format!(
        r#"{{"connector":"postgresql","name":"web","ts_ms":{millis},"snapshot":"false","db":"web","sequence":"[\"{lsn}\",\"{lsn}\"]","schema":"public","table":"events","txId":{number},"lsn":{lsn}}}"#
    );
    let payload =
        format!(r#"{{"before":null,"after":{row},"source":{source},"op":"c","ts_ms":{millis}}}"#);
    let data = format!(r#"{{"schema":{},"payload":{payload}}}"#, *SCHEMA);
    Message::new(data).with_ordering_key(format!(r#"{{"id":{number}}}"#))
}

fn schema() -> String {
    let fields = |names: &str, kind: &str| {
        let field = |name| format!(r#"{{"type":{kind},"optional":true,"field":"{name}"}}"#);
        names.split(' ').map(field).collect::<Vec<_>>().join(",")
    };
    let record = |name: &str, fields: &[String]| {
        format!(r#""struct","fields":[{}],"name":"web.public.events.{name}""#, fields.join(","))
    };
    let (text, integer) = (r#""string""#, r#""int64""#);
    let row = record(
        "Value",
        &[
            fields("id user_id duration_ms", integer),
            fields("event_id session_id event url referrer country user_agent", text),
            fields("ts", r#""string","name":"io.debezium.time.ZonedTimestamp""#),
            fields("price", r#""double""#),
            fields("is_mobile", r#""boolean""#),
            fields("tags", r#""array","items":{"type":"string"}"#),
            fields("props", r#""map","keys":{"type":"string"},"values":{"type":"string"}"#),
        ],
    );
    let source = [
        fields("connector name snapshot db sequence schema table", text),
        fields("ts_ms txId lsn", integer),
    ];
    let envelope = [
        fields("before after", &row),
        fields("source", &record("Source", &source)),
        fields("op", text),
        fields("ts_ms", integer),
    ];
    format!(r#"{{"type":{}}}"#, record("Envelope", &envelope))
}
