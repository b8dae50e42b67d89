//! The tables that a pipeline may write, read again before each batch.

mod corrections;
mod declared;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use crate::clickhouse::{Definition, Server, Table, guarantee};
use crate::columns::Mapping;
use crate::config::{Config, Delivery};
use crate::failure::Failure;
use crate::managed::{Refusal, Rules};
use crate::mill::{Destination, Destinations};
use crate::sql;

/// The tables as they were at one moment.
#[derive(Default)]
pub struct Tables {
    all: Vec<Arc<Table>>,
    /// The same, as the workers need them. A new `Arc` means that something changed.
    pub destinations: Arc<Destinations>,
}

impl Tables {
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.all.iter()
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Table>> {
        self.all.iter().find(|table| table.definition.name == name)
    }
}

pub struct Catalog {
    default: Option<String>,
    patterns: Vec<String>,
    mapping: Mapping,
    delivery: Delivery,
    /// What stops the source from keeping its half of exactly-once, if anything does.
    source_obstacle: Option<String>,
    rules: Arc<Rules>,
    /// The base names of the tables that were declared so far.
    watched: Mutex<BTreeSet<String>>,
    refusals: Mutex<Vec<Refusal>>,
    current: Mutex<Arc<Tables>>,
}

impl Catalog {
    pub fn new(config: &Config, source_obstacle: Option<String>) -> Self {
        let appends_collapse =
            config.delivery == Delivery::ExactlyOnce && source_obstacle.is_some();
        Self {
            rules: Arc::new(Rules { appends_collapse, ..Rules::new(config) }),
            watched: Mutex::default(),
            refusals: Mutex::default(),
            patterns: config.clickhouse.table_patterns(),
            default: config.clickhouse.default_table(),
            mapping: Mapping::from(config),
            delivery: config.delivery,
            source_obstacle,
            current: Mutex::default(),
        }
    }

    pub fn current(&self) -> Arc<Tables> {
        self.current.lock().unwrap().clone()
    }

    pub async fn refresh(&self, server: Server<'_>) -> Result<Arc<Tables>, Failure> {
        let database = &server.client.database;
        let mut definitions = Definition::fetch(server, &self.patterns).await?;
        definitions.retain(|table| {
            let is_incidental = table.engine.ends_with("View")
                || table.name.starts_with(".inner")
                || Some(&table.name) == self.rules.dead_letter_table.as_ref();
            self.patterns.contains(&table.name) || !is_incidental
        });
        let resolver = self.look_up(server, &mut definitions).await?;
        let is_absent = |name: &&String| {
            !resolver.rules.tables.create
                && !name.contains('*')
                && definitions.iter().all(|table| table.name != **name)
        };
        if let Some(name) = self.patterns.iter().find(is_absent) {
            let table = sql::table(database, name);
            return Err(Failure::operator(format!(
                "the table {table} does not exist, or the user has no grant on it: create it, or correct clickhouse.database and clickhouse.table"
            )));
        }

        let current = self.current();
        let known = |definition: &Definition| {
            current.get(&definition.name).filter(|table| table.definition == *definition)
        };
        if definitions.iter().all(|definition| known(definition).is_some())
            && current.destinations.resolver == resolver
        {
            return Ok(current);
        }
        // A table that has gone stays listed, so that its rows wait for it and are not dead-lettered.
        let has_gone = |table: &&Arc<Table>| {
            definitions.iter().all(|found| found.name != table.definition.name)
        };
        let mut all: Vec<_> = current.iter().filter(has_gone).cloned().collect();
        for definition in definitions {
            all.push(match known(&definition) {
                Some(table) => table.clone(),
                None => Arc::new(self.admit(server, definition).await?),
            });
        }
        let destinations = Arc::new(self.destinations(&all).with_resolver(resolver));
        let tables = Arc::new(Tables { destinations, all });
        *self.current.lock().unwrap() = tables.clone();
        Ok(tables)
    }

    async fn admit(&self, server: Server<'_>, definition: Definition) -> Result<Table, Failure> {
        let table = Table::new(definition, &server.client.database, &self.mapping)
            .map_err(Failure::operator)?;
        let mut assessment = guarantee::assess(server, &table).await?;
        let statements: String =
            assessment.statements.iter().map(|each| format!("\n    {each};")).collect();
        if self.delivery == Delivery::ExactlyOnce {
            let of_source = self.source_obstacle.clone().filter(|_| !assessment.collapses);
            assessment.obstacles.extend(of_source);
            if !assessment.obstacles.is_empty() {
                let obstacles: String =
                    assessment.obstacles.iter().map(|each| format!("\n  - {each}")).collect();
                let run = if statements.is_empty() { "" } else { "\nIn ClickHouse, run:" };
                return Err(Failure::operator(format!(
                    "exactly-once delivery cannot hold:{obstacles}{run}{statements}\n\
                     Or accept that a crash may double rows, with delivery = \"at-least-once\"."
                )));
            }
        }
        table.try_access(server).await?;
        if table.identity.is_some() && !statements.is_empty() {
            tracing::warn!(
                "to keep the check for duplicates cheap and complete as the table grows, run:{statements}"
            );
        }
        tracing::info!(
            table = table.sql_name,
            columns = table.plan.column_names().count(),
            "read the table's definition"
        );
        Ok(table)
    }

    fn destinations(&self, tables: &[Arc<Table>]) -> Destinations {
        let destinations = tables.iter().map(|table| Destination {
            name: table.definition.name.as_str().into(),
            plan: table.plan.clone(),
            order_matters: table.definition.family() != "MergeTree",
        });
        Destinations::new(destinations.collect(), self.default.as_deref())
    }

    /// A `[columns]` entry that no table has is most likely a typing mistake.
    pub fn check_configured_columns(&self) -> anyhow::Result<()> {
        let tables = self.current();
        let exists = |name: &String| {
            tables.iter().any(|table| table.plan.column_names().any(|column| column == name))
        };
        match self.mapping.columns.keys().find(|name| !exists(name)) {
            Some(name) if !tables.all.is_empty() && !self.rules.tables.create => {
                anyhow::bail!(
                    "columns.{name} is configured, but no table has such a column to write"
                )
            }
            _ => Ok(()),
        }
    }
}
