//! Proposes a `CREATE TABLE` for what a pipeline will bring.

mod from_avro;
mod from_rows;

pub use from_avro::avro_columns;
pub use from_rows::Shape;

use crate::columns::{PUBLISH_TIME, is_metadata};
use crate::sql;
use crate::sql::exactly_once::{IDENTITY_COLUMNS, PROJECTION, WINDOW, with_note_on_deletes};

/// A column's name and type.
pub type Column = (String, String);

/// A MergeTree in time order, ready for exactly-once delivery.
pub fn create_table(table: &str, columns: &[Column]) -> String {
    let columns = columns.iter().filter(|(name, _)| !is_metadata(name));
    let first_of = |kind: &str| columns.clone().find(|(_, found)| found.starts_with(kind));
    let time = first_of("DateTime").map(|(name, _)| sql::name(name));
    let mut elements: Vec<_> =
        columns.map(|(name, kind)| format!("{} {kind}", sql::name(name))).collect();
    elements.extend(IDENTITY_COLUMNS.map(|(name, kind)| format!("{name} {kind}")));
    elements.extend(time.is_some().then(|| format!("PROJECTION {PROJECTION}")));
    let time = time.unwrap_or(PUBLISH_TIME.into());
    with_note_on_deletes(format!(
        "CREATE TABLE {} (\n    {}\n)\nENGINE = MergeTree\nPARTITION BY toYYYYMM({time})\n\
         -- Put first the columns that most queries filter by.\nORDER BY {time}\nSETTINGS {WINDOW};\n",
        sql::name(table),
        elements.join(",\n    "),
    ))
}

/// Containers cannot be Nullable. For them, null is empty.
fn nullable(kind: String) -> String {
    match kind.as_str() {
        "LowCardinality(String)" => "LowCardinality(Nullable(String))".into(),
        _ if is_container(&kind) => kind,
        _ => format!("Nullable({kind})"),
    }
}

fn is_container(kind: &str) -> bool {
    ["Array(", "Map(", "Tuple(", "JSON"].iter().any(|container| kind.starts_with(container))
}

/// An array with nulls among its containers is kept as JSON text, which alone holds it exactly.
fn array(items: String, has_nulls: bool) -> String {
    match has_nulls {
        true if is_container(&items) => "String".into(),
        true => format!("Array({})", nullable(items)),
        false => format!("Array({items})"),
    }
}
