//! The view that gives each version in a journal the time in which it was valid.

use std::hash::BuildHasher;

use rowmill_abi::declare::{
    CHANGED_AT, IS_DELETED, KEY, MOVED_FROM, Mode, OVERRIDES_UNTIL, UNCHANGED, VERSION,
};
use rowmill_rows::columns::PUBLISH_TIME;
use rowmill_rows::sql;

use super::layout::{Layout, table_name};
use super::rules::Rules;

pub const MARK: &str = "rowmill history ";

pub fn name(base: &str) -> String {
    format!("{base}__history")
}

/// Tells whether a view was made for the journal's present columns.
pub fn comment(journal: &Layout) -> String {
    let columns: Vec<_> = journal.columns.iter().map(|c| (&c.name, c.kind.to_string())).collect();
    format!("{MARK}{:x}", foldhash::quality::FixedState::default().hash_one(columns))
}

/// A version is valid until the next or a truncation. Times that run against the versions are
/// moved back, so that ranges never overlap.
pub fn create_view(rules: &Rules, base: &str, journal: &Layout) -> String {
    let hidden = [
        VERSION,
        IS_DELETED,
        CHANGED_AT,
        UNCHANGED,
        KEY,
        MOVED_FROM,
        OVERRIDES_UNTIL,
        PUBLISH_TIME,
    ];
    let (mut values, mut named) = (String::new(), String::new());
    for (index, name) in journal.stored().filter(|name| !hidden.contains(name)).enumerate() {
        let (column, text) = (sql::name(name), sql::string(name));
        values += &format!(
            "argMaxIf(tuple({column}), {VERSION}, NOT {IS_DELETED} AND NOT has({UNCHANGED}, {text})) OVER earlier AS _rowmill_{index}, "
        );
        named += &format!("tupleElement(_rowmill_{index}, 1) AS {column}, ");
    }
    let table = |mode| sql::table(&rules.database, &table_name(base, mode));
    format!(
        "CREATE OR REPLACE VIEW {view} AS (
        SELECT {named}_rowmill_unknown AS {UNCHANGED}, {VERSION}, _valid_from, _valid_to
        FROM (
            SELECT {values}{VERSION}, {IS_DELETED}, _valid_from,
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
        comment = sql::string(&comment(journal)),
        truncations = table(Mode::Truncations),
        journal = table(Mode::Journal),
    )
}
