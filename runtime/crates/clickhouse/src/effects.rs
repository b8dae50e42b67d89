//! What each change that exactly-once asks for means to a table's other writers and readers.

use rowmill_rows::columns::ColumnDefinition;
use rowmill_rows::sql;

use crate::exactly_once::{FENCE_NAME, REBUILD_ON_DELETE};

pub fn of_new_columns(table: &str, before: &[ColumnDefinition], added: &[&str]) -> [String; 3] {
    let given = before.iter().filter(|column| column.is_stored());
    let (given, added) = (sql::names(given.map(|column| &column.name)), added.join(", "));
    [
        format!(
            "Inserts into {table} that go by position will fail: INSERT … VALUES, CSV or TSV without names, RowBinary, \
            and INSERT … SELECT *. First have each name its columns: INSERT INTO {table} ({given})"
        ),
        format!(
            "SELECT * FROM {table} will return more columns, and so break a copy into another table. \
            For those of today, write SELECT * EXCEPT ({added})"
        ),
        format!(
            "A table that exchanges partitions with {table} will need the same columns and projections"
        ),
    ]
}

pub fn of_fence(table: &str, replaces_another: bool) -> String {
    let old = if replaces_another { ", and the one that has its name now is dropped" } else { "" };
    format!("Other writers' inserts into {table} pass the constraint {FENCE_NAME}{old}")
}

pub fn of_window(table: &str) -> String {
    format!(
        "With a deduplication window, {table} will silently drop an insert that repeats a recent one exactly. \
        A writer that means to repeat rows must give each insert its own insert_deduplication_token"
    )
}

pub fn of_projection(table: &str, has_setting_for_deletes: bool) -> [String; 2] {
    let deletes = match has_setting_for_deletes {
        true => {
            "will be slower, as it rebuilds the projections of each part that it touches".into()
        }
        false => {
            format!("will fail for the projection, unless it has SETTINGS {REBUILD_ON_DELETE}")
        }
    };
    [
        format!("DELETE FROM {table} {deletes}"),
        format!(
            "The projection takes disk space, and is built for all the rows of {table} by a mutation in the background"
        ),
    ]
}
