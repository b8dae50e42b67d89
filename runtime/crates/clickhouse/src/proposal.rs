//! The `CREATE TABLE` that `rowmill schema` proposes.

use rowmill_rows::columns::{PUBLISH_TIME, is_metadata};
use rowmill_rows::proposal::Column;
use rowmill_rows::sql;
use rowmill_rows::types::Type;

use crate::exactly_once::{FENCE, FENCE_NAME, IDENTITY_COLUMNS, PROJECTION, with_note_on_deletes};

/// A MergeTree in time order, ready for exactly-once delivery.
pub fn create_table(table: &str, columns: &[Column]) -> String {
    let columns = columns.iter().filter(|(name, _)| !is_metadata(name));
    let time = columns.clone().find(|(_, kind)| matches!(kind, Type::DateTime64 { .. }));
    let time = time.map(|(name, _)| sql::name(name));
    let mut elements: Vec<_> =
        columns.map(|(name, kind)| format!("{} {kind}", sql::name(name))).collect();
    elements.extend(IDENTITY_COLUMNS.map(|(name, kind)| format!("{name} {kind}")));
    elements.extend(time.is_some().then(|| format!("PROJECTION {PROJECTION}")));
    elements.push(format!("CONSTRAINT {FENCE_NAME} {FENCE}"));
    let time = time.unwrap_or(PUBLISH_TIME.into());
    with_note_on_deletes(format!(
        "CREATE TABLE {} (\n    {}\n)\nENGINE = MergeTree\nPARTITION BY toYYYYMM({time})\n\
         -- Put first the columns that most queries filter by.\nORDER BY {time};\n",
        sql::name(table),
        elements.join(",\n    "),
    ))
}
