//! One table: its definition as the server gives it, and what follows from that.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::client::Server;
use super::identity::Identity;
use crate::columns::{Calendar, ColumnDefinition, Mapping, Plan, frames};
use crate::failure::Failure;
use crate::sql;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Definition {
    pub name: String,
    pub engine: String,
    /// Whether it remembers deduplication tokens.
    pub deduplicates: bool,
    /// Whether rows can be found by `_publish_time` without reading the whole table.
    pub finds_by_publish_time: bool,
    /// The database and name of each materialized view that it feeds.
    pub views: Vec<[String; 2]>,
    pub columns: Vec<ColumnDefinition>,
    /// The columns that it is ordered by.
    pub key: Vec<String>,
    pub comment: String,
    #[serde(flatten)]
    pub calendar: Calendar,
}

/// An SQL condition on `system.tables`: whether the table remembers deduplication tokens.
pub const DEDUPLICATES: &str = r"if(match(engine, '^(Replicated|Shared)'),
    NOT match(engine_full, '\\breplicated_deduplication_window = 0\\b'),
    match(engine_full, 'non_replicated_deduplication_window = [1-9]'))";

impl Definition {
    /// The tables whose names match any of `patterns`, in which `*` stands for any characters.
    pub async fn fetch(server: Server<'_>, patterns: &[String]) -> Result<Vec<Self>, Failure> {
        if patterns.is_empty() {
            return Ok(Vec::new());
        }
        let database = sql::string(&server.client.database);
        let matches = |column: &str| {
            let each = patterns.iter().map(|pattern| match pattern.contains('*') {
                true => format!("{column} LIKE {}", sql::string(&sql::like_pattern(pattern))),
                false => format!("{column} = {}", sql::string(pattern)),
            });
            each.collect::<Vec<_>>().join(" OR ")
        };
        let query = format!(
            r"SELECT name, engine, toBool({DEDUPLICATES}) AS deduplicates,
                toBool(match(create_table_query, 'ORDER BY \\(?`?_publish_time\\b')) AS finds_by_publish_time,
                arraySort(arrayMap((d, t) -> [d, t], dependencies_database, dependencies_table)) AS views,
                columns, key, comment, timezone() AS server_zone,
                toBool(toYear(toDate32OrZero('9999-01-01')) = 9999) AS wide
            FROM (SELECT name, engine, comment, engine_full, create_table_query, dependencies_database, dependencies_table
                FROM system.tables WHERE database = {database} AND ({condition})) AS tables
            INNER JOIN (
                SELECT table, arraySort((column, at) -> at, groupArray(column), groupArray(position)) AS columns,
                    arraySort(groupArrayIf(column[1], is_in_sorting_key)) AS key
                FROM (
                    SELECT table, position, is_in_sorting_key, [name, type, default_kind, default_expression] AS column
                    FROM system.columns WHERE database = {database} AND ({of_table})
                )
                GROUP BY table
            ) AS listed ON listed.table = tables.name
            ORDER BY name",
            of_table = matches("table"),
            condition = matches("name"),
        );
        server.fetch(query, &[]).await
    }

    pub async fn find(server: Server<'_>, name: &str) -> Result<Option<Self>, Failure> {
        Ok(Self::fetch(server, &[name.into()]).await?.pop())
    }

    pub fn is_in_cloud(&self) -> bool {
        self.engine.starts_with("Shared")
    }

    /// The engine's name without `Replicated` or `Shared`.
    pub fn family(&self) -> &str {
        self.engine.trim_start_matches("Replicated").trim_start_matches("Shared")
    }
}

#[derive(Debug)]
pub struct Table {
    pub definition: Definition,
    /// Quoted, with its database.
    pub sql_name: String,
    pub plan: Arc<Plan>,
    pub insert_statement: String,
    /// Set if the table can be asked which rows it holds.
    pub identity: Option<Identity>,
}

impl Table {
    pub fn new(definition: Definition, database: &str, mapping: &Mapping) -> Result<Self> {
        let sql_name = sql::table(database, &definition.name);
        let plan = Plan::new(&definition.columns, &definition.calendar, mapping)
            .with_context(|| format!("the table {sql_name}"))?;
        let columns = sql::names(plan.column_names());
        Ok(Self {
            insert_statement: format!("INSERT INTO {sql_name} ({columns}) FORMAT Native"),
            identity: Identity::of(&definition),
            plan: Arc::new(plan),
            definition,
            sql_name,
        })
    }

    /// Has the server check the grants, settings and column types, with an insert of no rows.
    pub async fn try_access(&self, server: Server<'_>) -> Result<(), Failure> {
        let is_written = |name: &str| self.plan.column_names().any(|written| written == name);
        let mut columns = self.definition.columns.iter();
        // An insert of no rows would pass, and every real one would be taken for bad data.
        if let Some(column) = columns.find(|each| holds_json(&each.kind) && is_written(&each.name))
            && !server.has_setting("output_format_native_write_json_as_string").await?
        {
            return Err(Failure::operator(format!(
                "the JSON column {} of {} needs ClickHouse 24.10 or later: upgrade, or make it a String",
                sql::name(&column.name),
                self.sql_name
            )));
        }
        let block = frames::compress(&self.plan.empty_block(), &mut Vec::new());
        let token = uuid::Uuid::new_v4().to_string();
        server
            .insert(&self.insert_statement, &[block], &token)
            .await
            .map_err(|failed| failed.failure)?;
        self.held_rows(server, &[&Default::default()]).await.map(drop)
    }
}

fn holds_json(kind: &str) -> bool {
    let unquoted = kind.split(['\'', '`']).step_by(2);
    unquoted.flat_map(|text| text.split(['(', ')', ',', ' '])).any(|word| word == "JSON")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_told_from_names_that_hold_the_word() {
        assert!(["JSON", "Array(JSON(a UInt8))", "Tuple(a JSON)"].into_iter().all(holds_json));
        assert!(!["Enum8('JSON' = 1)", "Tuple(rawJSON String)"].into_iter().any(holds_json));
    }
}
