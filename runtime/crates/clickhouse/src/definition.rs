//! A table's definition, as the server gives it.

use rowmill_engine::failure::Failure;
use rowmill_rows::columns::{Calendar, ColumnDefinition};
use rowmill_rows::sql;
use serde::Deserialize;

use crate::requests::Server;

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
    #[serde(skip)]
    pub columns: Vec<ColumnDefinition>,
    /// The columns that it is ordered by.
    #[serde(skip)]
    pub key: Vec<String>,
    pub comment: String,
    #[serde(flatten)]
    pub calendar: Calendar,
}

#[derive(Deserialize)]
struct Columns {
    table: String,
    columns: Vec<ColumnDefinition>,
    key: Vec<String>,
}

/// An SQL condition on `system.tables`: whether the table remembers deduplication tokens.
pub const DEDUPLICATES: &str = r"if(match(engine, '^(Replicated|Shared)'),
    NOT match(engine_full, '\\breplicated_deduplication_window = 0\\b'),
    match(engine_full, 'non_replicated_deduplication_window = [1-9]'))";

/// An SQL expression on `system.tables`: the database and name of each view that the table feeds.
pub const VIEWS: &str = "arraySort(arrayZip(dependencies_database, dependencies_table))";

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
        // They come before every insert, and as one join they cost the server twice as much.
        let tables = format!(
            r"SELECT name, engine, comment, toBool({DEDUPLICATES}) AS deduplicates,
                toBool(match(create_table_query, 'ORDER BY \\(?`?_publish_time\\b')) AS finds_by_publish_time,
                {VIEWS} AS views,
                timezone() AS server_zone, toBool(toYear(toDate32OrZero('9999-01-01')) = 9999) AS wide
            FROM system.tables WHERE database = {database} AND ({})",
            matches("name"),
        );
        let columns = format!(
            "SELECT table, arraySort(groupArrayIf(name, is_in_sorting_key)) AS key,
                arraySort((column, at) -> at, groupArray([name, type, default_kind, default_expression]), groupArray(position)) AS columns
            FROM system.columns WHERE database = {database} AND ({}) GROUP BY table",
            matches("table"),
        );
        let mut tables: Vec<Self> = server.fetch(tables, &[]).await?;
        tables.sort_by(|one, other| one.name.cmp(&other.name));
        for Columns { table, columns, key } in server.fetch(columns, &[]).await? {
            if let Ok(at) = tables.binary_search_by(|known| known.name.cmp(&table)) {
                (tables[at].columns, tables[at].key) = (columns, key);
            }
        }
        // One may have been dropped between the two.
        tables.retain(|table| !table.columns.is_empty());
        Ok(tables)
    }

    pub async fn find(server: Server<'_>, name: &str) -> Result<Option<Self>, Failure> {
        Ok(Self::fetch(server, &[name.into()]).await?.pop())
    }

    pub fn is_in_cloud(&self) -> bool {
        self.engine.starts_with("Shared")
    }

    pub fn is_replicated(&self) -> bool {
        self.engine.starts_with("Replicated")
    }

    /// What makes this server wait for the rows that other replicas have stored.
    pub fn sync_statement(&self, sql_name: &str) -> Option<String> {
        self.is_replicated().then(|| format!("SYSTEM SYNC REPLICA {sql_name} LIGHTWEIGHT"))
    }

    /// The engine's name without `Replicated` or `Shared`.
    pub fn family(&self) -> &str {
        self.engine.trim_start_matches("Replicated").trim_start_matches("Shared")
    }
}
