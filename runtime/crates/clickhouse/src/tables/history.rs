//! The view that gives each version in a journal the time in which it was valid.

use rowmill_abi::declare::{
    CHANGED_AT, IS_DELETED, KEY, MOVED_FROM, Mode, OVERRIDES_UNTIL, UNCHANGED, VERSION,
};
use rowmill_rows::columns::{ColumnDefinition, PUBLISH_TIME};
use rowmill_rows::sql;
use rowmill_rows::types::Type;

use super::layout::{Layout, table_name};
use super::rules::Rules;

/// The view's comment starts with this.
pub const MARK: &str = "rowmill history ";
/// The journal's own columns, which the view does not show as values.
const HIDDEN: [&str; 8] =
    [VERSION, IS_DELETED, CHANGED_AT, UNCHANGED, KEY, MOVED_FROM, OVERRIDES_UNTIL, PUBLISH_TIME];
const ADDED: [&str; 4] = [UNCHANGED, VERSION, "_valid_from", "_valid_to"];

pub fn name(base: &str) -> String {
    format!("{base}__history")
}

pub fn values(journal: &Layout) -> impl Iterator<Item = &ColumnDefinition> {
    journal.columns.iter().filter(|column| column.is_stored() && !HIDDEN.contains(&&*column.name))
}

/// Whether the view was made for the journal's present columns.
pub fn is_current(view: &Layout, journal: &Layout) -> bool {
    fn shape(column: &ColumnDefinition) -> (&str, Type) {
        (&column.name, column.kind.deep_values())
    }
    let is_value = |column: &&ColumnDefinition| !ADDED.contains(&&*column.name);
    view.columns.iter().filter(is_value).map(shape).eq(values(journal).filter(is_value).map(shape))
}

/// A version is valid until the next or a truncation. Times that run against the versions are
/// moved back, so that ranges never overlap.
pub fn create_view(rules: &Rules, base: &str, journal: &Layout) -> String {
    let (mut values_then, mut named) = (String::new(), String::new());
    for (index, ColumnDefinition { name, kind, .. }) in values(journal).enumerate() {
        let (column, text) = (sql::name(name), sql::string(name));
        values_then += &format!(
            "argMaxIf(tuple({column}), {VERSION}, NOT {IS_DELETED} AND NOT has({UNCHANGED}, {text})) OVER earlier AS _rowmill_{index}, "
        );
        // The cast keeps the type as it is, by which the view is known to be current.
        let kind = sql::string(&kind.deep_values().to_string());
        named += &format!("CAST(tupleElement(_rowmill_{index}, 1), {kind}) AS {column}, ");
    }
    let table = |mode| sql::table(&rules.database, &table_name(base, mode));
    format!(
        "CREATE OR REPLACE VIEW {view} AS (
        SELECT {named}_rowmill_unknown AS {UNCHANGED}, {VERSION}, _valid_from, _valid_to
        FROM (
            SELECT {values_then}{VERSION}, {IS_DELETED}, _valid_from,
                groupArrayIntersectIf({UNCHANGED}, NOT {IS_DELETED}) OVER earlier AS _rowmill_unknown,
                arrayReduce('minOrNull', arrayPushBack(
                    arrayMap(t -> greatest(t.2, _valid_from), arrayFilter(t -> t.1 > {VERSION}, _rowmill_truncations)),
                    _rowmill_next)) AS _valid_to
            FROM (
                SELECT *, lagInFrame(toNullable(_valid_from)) OVER (PARTITION BY {KEY} ORDER BY {VERSION} DESC) AS _rowmill_next
                FROM (
                    SELECT *, (SELECT groupArray(({VERSION}, {CHANGED_AT})) FROM {truncations}) AS _rowmill_truncations,
                        countIf({MOVED_FROM} != '') OVER (PARTITION BY {KEY} ORDER BY {VERSION}) AS _rowmill_life,
                        min({CHANGED_AT}) OVER (PARTITION BY {KEY} ORDER BY {VERSION} DESC) AS _valid_from
                    FROM {journal} FINAL
                )
            )
            WINDOW earlier AS (PARTITION BY {KEY}, _rowmill_life ORDER BY {VERSION})
        )
        WHERE NOT {IS_DELETED}
        ) COMMENT {comment}",
        view = rules.target(&name(base)),
        comment = sql::string(&format!("{MARK}of {base}")),
        truncations = table(Mode::Truncations),
        journal = table(Mode::Journal),
    )
}
