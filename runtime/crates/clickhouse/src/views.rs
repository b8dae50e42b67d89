//! The materialized views that an insert reaches, and the tables that they fill.

use rowmill_engine::failure::{Cause, Failure};
use rowmill_rows::sql;
use serde::Deserialize;

use crate::definition::{Definition, VIEWS, WINDOW_SIZE};
use crate::requests::{SYNTAX_ERROR, Server};

/// A database, and a name in it.
type Name = [String; 2];

pub struct View {
    /// Quoted, with its database.
    pub sql_name: String,
    /// `None` if it is gone, or if it or the view is hidden from the user.
    pub target: Option<Target>,
}

#[derive(Clone)]
pub struct Target {
    pub sql_name: String,
    pub engine: String,
    pub window: u64,
}

#[derive(Deserialize)]
struct Listed {
    name: String,
    id: String,
    engine: String,
    statement: String,
    window_size: u64,
    views: Vec<Name>,
}

/// The views that the server lists, once for each way by which the table's rows reach them.
pub async fn listed(server: Server<'_>, table: &Definition) -> Result<Vec<View>, Failure> {
    let mut waiting: Vec<_> = table.views.iter().map(|view| vec![view.clone()]).collect();
    let mut views = Vec::new();
    while let Some(way) = waiting.pop() {
        let Some((view @ [database, name], earlier)) = way.split_last() else { continue };
        if earlier.contains(view) {
            continue;
        }
        let target = target_of(server, view).await?.map(|(database, found)| {
            waiting.extend(found.views.into_iter().map(|next| [&way[..], &[next]].concat()));
            let sql_name = sql::table(&database, &found.name);
            Target { sql_name, engine: found.engine, window: found.window_size }
        });
        views.push(View { sql_name: sql::table(database, name), target });
    }
    Ok(views)
}

/// How many views an insert runs. A newer server lists only those that the user has a grant on,
/// but the plan of an insert has a step for each. 0 if the server cannot explain an insert.
pub async fn count(server: Server<'_>, table: &str, columns: &str) -> Result<usize, Failure> {
    #[derive(Deserialize)]
    struct Line {
        explain: String,
    }
    let query = format!("EXPLAIN PIPELINE INSERT /* never run */ INTO {table} ({columns}) VALUES");
    // Each thread would have its own copy of the steps.
    match server.fetch::<Line>(query, &[("max_insert_threads", "1")]).await {
        Err(failure) if failure.code == Some(SYNTAX_ERROR) => Ok(0),
        Err(failure) if failure.cause != Cause::Passing => Err(failure.without_values()),
        lines => {
            let is_view = |line: &&Line| line.explain.contains("ExecutingInnerQueryFromView");
            Ok(lines?.iter().filter(is_view).count())
        }
    }
}

/// With its database.
async fn target_of(server: Server<'_>, view: &Name) -> Result<Option<(String, Listed)>, Failure> {
    let [database, name] = view;
    let Some(found) = find(server, database, &[name]).await? else { return Ok(None) };
    let inner = [format!(".inner_id.{}", found.id), format!(".inner.{name}")];
    let (database, names) = match named_target(&found.statement) {
        Some([database, name]) => (database, vec![name]),
        None => (database.clone(), inner.into()),
    };
    let names: Vec<_> = names.iter().collect();
    Ok(find(server, &database, &names).await?.map(|target| (database, target)))
}

async fn find(
    server: Server<'_>,
    database: &str,
    names: &[&String],
) -> Result<Option<Listed>, Failure> {
    let names: Vec<_> = names.iter().map(|name| sql::string(name)).collect();
    // Without SHOW COLUMNS, a table may be listed with its definition left blank.
    let query = format!(
        "SELECT name, toString(uuid) AS id, engine, create_table_query AS statement,
            {WINDOW_SIZE} AS window_size, {VIEWS} AS views
        FROM system.tables WHERE database = {} AND name IN ({}) AND create_table_query != ''",
        sql::string(database),
        names.join(", ")
    );
    let settings = [("show_table_uuid_in_table_create_query_if_not_nil", "0")];
    Ok(server.fetch(query, &settings).await?.pop())
}

/// The table after TO, in a view's definition.
fn named_target(statement: &str) -> Option<Name> {
    let (_, rest) = qualified_name(statement.strip_prefix("CREATE MATERIALIZED VIEW ")?)?;
    Some(qualified_name(rest.strip_prefix(" TO ")?)?.0)
}

fn qualified_name(text: &str) -> Option<(Name, &str)> {
    fn part(text: &str) -> Option<(String, &str)> {
        if text.starts_with(['`', '"']) {
            return sql::unquote(text);
        }
        let (name, rest) = text.split_at(text.find(['.', ' '])?);
        Some((name.into(), rest))
    }
    let (database, rest) = part(text)?;
    let (name, rest) = part(rest.strip_prefix('.')?)?;
    Some(([database, name], rest))
}
