//! Whether a table can keep the exactly-once promise, and the statements that would let it.

use rowmill_engine::failure::{Cause, Failure};
use rowmill_rows::sql;

use crate::effects;
use crate::exactly_once::{
    FENCE, FENCE_NAME, IDENTITY_COLUMNS, PROJECTION, REBUILD_ON_DELETE, REPLICATED_WINDOW, WINDOW,
    is_fence,
};
use crate::requests::Server;
use crate::table::Table;
use crate::views::{self, Target, View};

/// Each partition of each insert takes a place in a window, so a smaller one can forget a token
/// before it is used again.
const SMALLEST_WINDOW: u64 = 1000;

/// How a table avoids doubled rows, and what it lacks.
#[derive(Clone, Debug, Default)]
pub struct Assessment {
    /// Repeats collapse by the table's own key, so it needs no identity, fence or claims.
    pub collapses: bool,
    /// Even if the user cannot see them.
    pub feeds_views: bool,
    /// The names of those that the user can see, chained ones included.
    pub views: Vec<String>,
    /// Why exactly-once cannot hold.
    pub obstacles: Vec<String>,
    /// Statements that remove the obstacles in the table itself.
    pub for_table: Vec<String>,
    /// The same, for the tables that its views fill.
    pub for_targets: Vec<String>,
    /// Statements that keep the check for stored rows cheap.
    pub for_speed: Vec<String>,
    /// What all those statements change for others.
    pub effects: Vec<String>,
}

pub async fn assess(server: Server<'_>, table: &Table) -> Result<Assessment, Failure> {
    let (name, definition) = (&table.sql_name, &table.definition);
    let mut found = Assessment { feeds_views: !definition.views.is_empty(), ..Default::default() };
    let is_replacing = definition.family() == "ReplacingMergeTree";
    if !is_replacing && definition.family() != "MergeTree" {
        found.views = definition.views.iter().map(|[at, view]| sql::table(at, view)).collect();
        found.obstacles.push(engine_obstacle(name, &definition.engine));
        return Ok(found);
    }
    found.assess_views(server, table).await?;
    // A view sees each insert, whatever the table makes of it later.
    found.collapses = is_replacing && !found.feeds_views;
    if !found.collapses {
        found.assess_identity_and_fence(table);
    }
    if !definition.finds_by_publish_time && (table.identity.is_some() || !found.collapses) {
        let has_setting = has_table_setting_for_deletes(server).await?;
        found.for_speed = add_projection(name, is_replacing, has_setting);
        found.effects.extend(effects::of_projection(name, has_setting));
    }
    Ok(found)
}

fn engine_obstacle(name: &str, engine: &str) -> String {
    match engine {
        "Distributed" => format!(
            "{name} is a Distributed table. A shard's insert runs on after the query that a claim names has ended, \
            and a replica behind it may lag when it is asked, so rowmill cannot know which rows are stored. \
            Write to a shard's own table instead, with that shard's replicas in clickhouse.url, and read through {name}; \
            to fill several shards, give each its own subscription, with a filter"
        ),
        _ => format!(
            "{name} is a {engine}, and only a MergeTree or a ReplacingMergeTree can tell a repeated row from a new one"
        ),
    }
}

impl Assessment {
    /// In an order in which they can be run.
    pub fn statements(&self) -> impl Iterator<Item = &String> {
        self.for_table.iter().chain(&self.for_targets).chain(&self.for_speed)
    }

    /// The statements and their effects, as lines that follow a heading. Empty if there are none.
    pub fn changes(&self) -> String {
        let heading = if self.effects.is_empty() { "" } else { "\nFor other writers and readers:" };
        format!("{}{heading}{}", script(self.statements()), bullets(&self.effects))
    }

    pub fn refusal(&self) -> Failure {
        let (obstacles, statements) = (bullets(&self.obstacles), self.changes());
        let run = if statements.is_empty() { "" } else { "\nIn ClickHouse, run:" };
        Failure::operator(format!(
            "exactly-once delivery cannot hold:{obstacles}{run}{statements}\n\
             Or accept that a crash may double rows, with delivery = \"at-least-once\"."
        ))
    }

    fn assess_identity_and_fence(&mut self, table: &Table) {
        let (name, fence) = (&table.sql_name, &table.definition.fence);
        let is_replacing = table.definition.family() == "ReplacingMergeTree";
        let why = if is_replacing { ", as it feeds a materialized view" } else { "" };
        if table.identity.is_none() {
            let wanted =
                IDENTITY_COLUMNS.map(|(column, kind)| format!("{column} {kind}")).join(", ");
            self.obstacles.push(format!("{name} needs the identity columns{why}: {wanted}"));
            self.add_identity_columns(table);
        }
        if !is_fence(fence) {
            self.obstacles.push(format!(
                "{name} needs the constraint {FENCE_NAME}{why}, which refuses an insert of rowmill's that comes too late"
            ));
            let drop = match fence.is_empty() {
                true => String::new(),
                false => format!("DROP CONSTRAINT {FENCE_NAME}, "),
            };
            self.for_table
                .push(format!("ALTER TABLE {name} {drop}ADD CONSTRAINT {FENCE_NAME} {FENCE}"));
            self.effects.push(effects::of_fence(name, !fence.is_empty()));
        }
    }

    fn add_identity_columns(&mut self, table: &Table) {
        let (name, columns) = (&table.sql_name, &table.definition.columns);
        let (added, additions): (Vec<_>, Vec<_>) = IDENTITY_COLUMNS
            .into_iter()
            .filter(|(column, _)| columns.iter().all(|known| known.name != *column))
            .map(|(column, kind)| (column, format!("ADD COLUMN {column} {kind}")))
            .unzip();
        if !added.is_empty() {
            self.for_table.push(format!("ALTER TABLE {name} {}", additions.join(", ")));
            self.effects.extend(effects::of_new_columns(name, columns, &added));
        }
    }

    /// An insert is repeated for the sake of its views, so all that it reaches must ignore a repeat.
    async fn assess_views(&mut self, server: Server<'_>, table: &Table) -> Result<(), Failure> {
        let (name, definition) = (&table.sql_name, &table.definition);
        let mut listed = views::listed(server, definition).await?;
        let columns = sql::names(table.plan.column_names().take(1));
        match views::count(server, name, &columns).await {
            Ok(count) if count <= listed.len() => {}
            Err(failure) if failure.cause == Cause::Passing => return Err(failure),
            // The obstacle that names the view says more.
            _ if listed.iter().any(|view| view.target.is_none()) => {}
            Ok(_) => {
                self.feeds_views = true;
                self.obstacles.push(format!(
                    "{name} feeds a materialized view that the user cannot see, so a repeated insert might double its rows: \
                    GRANT SHOW COLUMNS ON {}.*, and on any other database that has such a view or its table",
                    sql::name(&server.client.database)
                ));
            }
            Err(failure) => {
                self.obstacles
                    .push(format!("the server cannot plan an insert into {name}: {failure}"));
            }
        }
        listed.sort_by(|one, other| one.sql_name.cmp(&other.sql_name));
        listed.dedup_by(|one, other| one.sql_name == other.sql_name);
        listed.iter().for_each(|view| self.assess_target(view));
        self.views = listed.into_iter().map(|view| view.sql_name).collect();
        if self.feeds_views && definition.window_size < SMALLEST_WINDOW {
            self.obstacles.push(format!(
                "{name} feeds a materialized view, and repeating an insert for the view's sake would double rows in it: {}",
                lacks_window(definition.window_size)
            ));
            self.for_table.push(set_window(name, &definition.engine));
            self.effects.push(effects::of_window(name));
        }
        Ok(())
    }

    fn assess_target(&mut self, View { sql_name: view, target }: &View) {
        let Some(Target { sql_name: name, engine, window }) = target else {
            return self.obstacles.push(format!(
                "the table that the view {view} fills is gone or hidden, so a repeated insert might double its rows: \
                create it, or GRANT SHOW COLUMNS on the view and on that table"
            ));
        };
        let doubles =
            format!("a repeated insert would double rows in {name}, which the view {view} fills");
        if !engine.ends_with("MergeTree") {
            self.obstacles.extend((engine != "Null").then(|| {
                format!("{doubles}: a {engine} table cannot be relied on to ignore one, so have the view fill a MergeTree")
            }));
        } else if *window < SMALLEST_WINDOW {
            self.obstacles.push(format!("{doubles}: {}", lacks_window(*window)));
            let statement = set_window(name, engine);
            if !self.for_targets.contains(&statement) {
                self.for_targets.push(statement);
                self.effects.push(effects::of_window(name));
            }
        }
    }
}

/// One statement on each line, for a person to copy.
pub fn script<'a>(statements: impl IntoIterator<Item = &'a String>) -> String {
    statements.into_iter().map(|each| format!("\n    {each};")).collect()
}

fn bullets(items: &[String]) -> String {
    items.iter().map(|each| format!("\n  - {each}")).collect()
}

fn lacks_window(size: u64) -> String {
    format!("its deduplication window is {size} blocks, and must be at least {SMALLEST_WINDOW}")
}

/// In 24.8 a `DELETE` itself says what becomes of projections. Later, its table does.
pub async fn has_table_setting_for_deletes(server: Server<'_>) -> Result<bool, Failure> {
    Ok(!server.has_setting("lightweight_mutation_projection_mode").await?)
}

fn add_projection(name: &str, is_replacing: bool, has_setting_for_deletes: bool) -> Vec<String> {
    // Without these, a projection makes DELETE fail, and a ReplacingMergeTree refuses one.
    let settings = [
        has_setting_for_deletes.then_some(REBUILD_ON_DELETE),
        is_replacing.then_some("deduplicate_merge_projection_mode = 'rebuild'"),
    ];
    let changes = settings.into_iter().flatten().map(|setting| format!("MODIFY SETTING {setting}"));
    changes
        .chain([
            format!("ADD PROJECTION {PROJECTION}"),
            "MATERIALIZE PROJECTION rowmill_identity".into(),
        ])
        .map(|change| format!("ALTER TABLE {name} {change}"))
        .collect()
}

/// Makes a table remember deduplication tokens.
pub fn set_window(name: &str, engine: &str) -> String {
    let window = if has_replicated_window(engine) { REPLICATED_WINDOW } else { WINDOW };
    format!("ALTER TABLE {name} MODIFY SETTING {window}")
}

/// Undoes [`set_window`].
pub fn clear_window(name: &str, engine: &str) -> String {
    match has_replicated_window(engine) {
        true => format!("ALTER TABLE {name} MODIFY SETTING replicated_deduplication_window = 0"),
        false => format!("ALTER TABLE {name} RESET SETTING non_replicated_deduplication_window"),
    }
}

fn has_replicated_window(engine: &str) -> bool {
    engine.starts_with("Replicated") || engine.starts_with("Shared")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_engine_is_advised_the_window_that_it_heeds() {
        for (engine, setting) in [
            ("MergeTree", "non_replicated_deduplication_window"),
            ("ReplicatedMergeTree", "replicated_deduplication_window"),
            ("SharedReplacingMergeTree", "replicated_deduplication_window"),
        ] {
            let expected = format!("ALTER TABLE t MODIFY SETTING {setting} = 10000");
            assert!(set_window("t", engine).starts_with(&expected), "{engine}");
        }
    }

    #[test]
    fn a_server_is_advised_only_the_settings_that_it_has() {
        let advice = add_projection("t", true, false).join(";");
        assert!(
            advice.contains("deduplicate_merge") && !advice.contains("lightweight"),
            "{advice}"
        );
    }
}
