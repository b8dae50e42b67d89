//! The tables that `rowmill schema` proposes, and creates.

use anyhow::{Context, Result, ensure};
use rowmill_rows::columns::{ColumnDefinition, PUBLISH_TIME, is_metadata};
use rowmill_rows::proposal::Column;
use rowmill_rows::types::Type;
use rowmill_rows::{create_table, sql};

use crate::definition::Definition;
use crate::exactly_once::{
    FENCE, FENCE_NAME, IDENTITY_COLUMNS, PROJECTION, REBUILD_ON_DELETE, with_note_on_deletes,
};
use crate::guarantee::has_table_setting_for_deletes;
use crate::requests::Client;
use crate::tables::{DryRun, Rules};

/// Names that say when an event happened, in lower case and without `_`.
const EVENT_TIMES: [&str; 12] = [
    "eventtime",
    "eventtimestamp",
    "eventts",
    "occurredat",
    "timestamp",
    "ts",
    "time",
    "at",
    "createdat",
    "eventdate",
    "date",
    "day",
];

/// Where the tables are to be.
pub struct Site {
    rules: Rules,
    /// `None` without a server. A statement must then suit any, and any database.
    has_setting_for_deletes: Option<bool>,
}

impl Site {
    pub fn offline(rules: Rules) -> Self {
        Self { rules, has_setting_for_deletes: None }
    }

    pub async fn on_server(client: &Client, rules: Rules) -> Result<Self> {
        let has_setting = has_table_setting_for_deletes(client.server()).await?;
        Ok(Self { rules, has_setting_for_deletes: Some(has_setting) })
    }

    /// A MergeTree in time order, ready for exactly-once delivery.
    pub fn create_table(&self, table: &str, columns: &[Column]) -> String {
        let time = event_time(columns);
        let own = columns.iter().filter(|(name, _)| !is_metadata(name));
        let mut elements: Vec<_> =
            own.map(|(name, kind)| format!("{} {kind}", sql::name(name))).collect();
        elements.extend(IDENTITY_COLUMNS.map(|(name, kind)| format!("{name} {kind}")));
        elements.extend(time.map(|_| format!("PROJECTION {PROJECTION}")));
        elements.push(format!("CONSTRAINT {FENCE_NAME} {FENCE}"));
        let settings = [
            time.filter(|(_, kind)| kind.is_nullable()).map(|_| "allow_nullable_key = 1"),
            time.filter(|_| self.has_setting_for_deletes == Some(true)).map(|_| REBUILD_ON_DELETE),
        ];
        let settings: Vec<_> = settings.into_iter().flatten().collect();
        let target = match self.has_setting_for_deletes {
            Some(_) => self.rules.target(table),
            None => sql::name(table) + &self.rules.on_cluster(),
        };
        let time = time.map(|(name, _)| sql::name(name));
        let lines = [
            Some(format!("CREATE TABLE {target} (\n    {}\n)", elements.join(",\n    "))),
            Some(format!("ENGINE = {}", self.rules.engine("MergeTree"))),
            // Never by `_publish_time`, which for loaded rows is in 1970.
            time.as_ref().map(|time| format!("PARTITION BY toYYYYMM({time})")),
            Some("-- Put first the columns that most queries filter by.".into()),
            Some(format!("ORDER BY {}", time.as_deref().unwrap_or(PUBLISH_TIME))),
            (!settings.is_empty()).then(|| format!("SETTINGS {}", settings.join(", "))),
        ];
        with_note_on_deletes(lines.into_iter().flatten().collect::<Vec<_>>().join("\n") + ";\n")
    }

    /// As `tables.create` would make them.
    pub fn create_declared(&self, declared: &DryRun) -> Vec<String> {
        declared.statements(self.has_setting_for_deletes == Some(true))
    }

    /// Runs the statements, and tells `report` what became of each table. It runs none if a table
    /// exists with other columns.
    pub async fn apply(
        &self,
        client: &Client,
        statements: &[String],
        report: impl Fn(String),
    ) -> Result<()> {
        let (server, mut missing) = (client.server(), Vec::new());
        for statement in statements {
            let table = create_table::parse(statement)?.remove(0);
            let name = sql::table(&client.database, &table.name);
            let Some(found) = Definition::find(server, &table.name).await? else {
                missing.push((name, statement));
                continue;
            };
            let (found, proposed) = (spelt(&found.columns), spelt(&table.columns));
            let (lacks, has) = (only_in(&proposed, &found), only_in(&found, &proposed));
            ensure!(
                found.len() == proposed.len() && proposed.iter().all(|it| found.contains(it)),
                "{name} exists with other columns, so nothing was created or changed. \
                Keep it, drop it, or choose another name with --table.\n  \
                only in the proposal: {lacks}\n  only in the table: {has}"
            );
            report(format!("{name} exists with these columns, and is left as it is"));
        }
        if !missing.is_empty() && !server.has_database().await? {
            let name = sql::name(&client.database);
            let created = server.execute(self.rules.create_database()).await;
            created.with_context(|| format!("cannot create the database {name}"))?;
            report(format!("created the database {name}"));
        }
        for (name, statement) in missing {
            let created = server.execute(statement.trim_end_matches([';', '\n']).into()).await;
            created.with_context(|| format!("cannot create {name}"))?;
            report(format!("created {name}"));
        }
        Ok(())
    }
}

/// The likeliest by its name, and else the first that is never NULL. A date counts only by its
/// name, as one of birth would make a thousand partitions.
fn event_time(columns: &[Column]) -> Option<&Column> {
    let rank = |name: &str| {
        let last = name.rsplit('.').next().unwrap_or(name).to_lowercase().replace('_', "");
        EVENT_TIMES.iter().position(|known| *known == last)
    };
    let times = columns.iter().filter(|(name, kind)| match kind.plain() {
        Type::DateTime64 { .. } => !is_metadata(name),
        Type::Date32 => rank(name).is_some(),
        _ => false,
    });
    times.min_by_key(|(name, kind)| (rank(name).unwrap_or(usize::MAX), kind.is_nullable()))
}

/// Without quotes, as servers differ in which of a Tuple's names they quote.
fn spelt(columns: &[ColumnDefinition]) -> Vec<String> {
    let each = columns.iter().map(|it| format!("{} {}", it.name.escape_debug(), it.kind));
    each.map(|text| text.replace('`', "")).collect()
}

fn only_in(these: &[String], others: &[String]) -> String {
    let only: Vec<_> = these.iter().filter(|it| !others.contains(it)).cloned().collect();
    if only.is_empty() { "none".into() } else { only.join(", ") }
}
