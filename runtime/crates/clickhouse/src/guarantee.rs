//! Whether a table can keep the exactly-once promise, and the statements that would let it.

use rowmill_engine::failure::Failure;
use rowmill_rows::sql;
use serde::Deserialize;

use crate::definition::{DEDUPLICATES, VIEWS};
use crate::exactly_once::{
    IDENTITY_COLUMNS, PROJECTION, REBUILD_ON_DELETE, REPLICATED_WINDOW, WINDOW,
};
use crate::requests::Server;
use crate::table::Table;

/// How a table avoids doubled rows, and what it lacks.
#[derive(Debug, Default)]
pub struct Assessment {
    /// Repeats collapse by the table's own key, so no exactly-once subscription is needed.
    pub collapses: bool,
    /// Why exactly-once cannot hold.
    pub obstacles: Vec<String>,
    /// Statements that remove the obstacles, where any can, and keep the check cheap.
    pub statements: Vec<String>,
}

pub async fn assess(server: Server<'_>, table: &Table) -> Result<Assessment, Failure> {
    let (name, definition) = (&table.sql_name, &table.definition);
    let (engine, is_replacing) = (&definition.engine, definition.family() == "ReplacingMergeTree");
    // A view sees each insert, whatever the table makes of it later.
    let collapses = is_replacing && definition.views.is_empty();
    let (mut obstacles, mut statements) = (Vec::new(), Vec::new());
    if is_replacing || definition.family() == "MergeTree" {
        if table.identity.is_none() && !collapses {
            let wanted =
                IDENTITY_COLUMNS.map(|(column, kind)| format!("{column} {kind}")).join(", ");
            let why = if is_replacing { ", as it feeds a materialized view" } else { "" };
            obstacles.push(format!("{name} needs the identity columns{why}: {wanted}"));
            statements.extend(add_identity_columns(table));
        }
        if !definition.finds_by_publish_time && (table.identity.is_some() || !collapses) {
            let has_setting = has_table_setting_for_deletes(server).await?;
            statements.extend(add_projection(name, is_replacing, has_setting));
        }
        if server.client.has_several_urls() && definition.family() == engine {
            obstacles.push(format!("{name} is not replicated, so one server cannot tell what another holds: give clickhouse.url one address, or use a Replicated{engine}"));
        }
    } else {
        obstacles.push(format!("{name} is a {engine}, and only a MergeTree or a ReplacingMergeTree can tell a repeated row from a new one"));
    }
    if !definition.views.is_empty() && definition.family().ends_with("MergeTree") {
        let Targets { mut forgetful, hidden } =
            view_targets(server, definition.views.clone()).await?;
        obstacles.extend(hidden.iter().map(|[database, view]| format!(
            "the table that the view {} fills is gone or hidden, so a repeated insert might double its rows: create it, or GRANT SHOW COLUMNS on it and on {}.*",
            sql::table(database, view),
            sql::name(database),
        )));
        forgetful.extend((!definition.deduplicates).then(|| (name.clone(), engine.clone())));
        let names: Vec<_> = forgetful.iter().map(|(name, _)| name.as_str()).collect();
        if !forgetful.is_empty() {
            obstacles.push(format!("{name} feeds a materialized view, and repeating an insert for the view's sake would double rows in {}", names.join(", ")));
        }
        statements.extend(forgetful.iter().map(|(name, engine)| set_window(name, engine)));
    } else if !statements.is_empty() && !definition.deduplicates {
        // For an insert that the network holds up until after its retry.
        statements.push(set_window(name, engine));
    }
    Ok(Assessment { collapses, obstacles, statements })
}

fn add_identity_columns(table: &Table) -> Option<String> {
    let is_absent = |(column, _): &&(&str, &str)| {
        table.definition.columns.iter().all(|known| known.name != *column)
    };
    let absent = IDENTITY_COLUMNS.iter().filter(is_absent);
    let additions: Vec<_> =
        absent.map(|(column, kind)| format!("ADD COLUMN {column} {kind}")).collect();
    (!additions.is_empty())
        .then(|| format!("ALTER TABLE {} {}", table.sql_name, additions.join(", ")))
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

/// What is wrong with the tables that some views feed, directly or through others.
struct Targets {
    /// The MergeTree tables that ignore tokens, with their engines.
    forgetful: Vec<(String, String)>,
    /// The views whose table is not listed, as it is not for a user without a grant on both.
    hidden: Vec<[String; 2]>,
}

async fn view_targets(server: Server<'_>, mut views: Vec<[String; 2]>) -> Result<Targets, Failure> {
    #[derive(Deserialize)]
    struct Target {
        database: String,
        name: String,
        engine: String,
        forgets: bool,
        views: Vec<[String; 2]>,
    }
    let (mut seen, mut forgetful, mut hidden) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(view) = views.pop() {
        if seen.contains(&view) {
            continue;
        }
        let [database, name] = view.each_ref().map(|part| sql::string(part));
        // A view's target is named after TO, or is an inner table that is named after the view.
        // Without SHOW COLUMNS, a table may be listed with its definition left blank.
        let query = format!(
            r"WITH (
                SELECT (replaceAll(any(create_table_query), '`', ''), toString(any(uuid))) FROM system.tables
                WHERE database = {database} AND name = {name}
            ) AS view
            SELECT database, name, engine, toBool(engine LIKE '%MergeTree' AND NOT {DEDUPLICATES}) AS forgets,
                {VIEWS} AS views
            FROM system.tables
            WHERE create_table_query != '' AND (startsWith(view.1, concat('CREATE MATERIALIZED VIEW ', {database}, '.', {name}, ' TO ', database, '.', name, ' '))
                OR database = {database} AND name IN (concat('.inner_id.', view.2), concat('.inner.', {name})))"
        );
        let targets = server.fetch::<Target>(query, &[]).await?;
        hidden.extend(targets.is_empty().then(|| view.clone()));
        for target in targets {
            let name = sql::table(&target.database, &target.name);
            forgetful.extend(target.forgets.then_some((name, target.engine)));
            views.extend(target.views);
        }
        seen.push(view);
    }
    Ok(Targets { forgetful, hidden })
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
            assert_eq!(set_window("t", engine), expected);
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
