//! The tables that a pipeline may write, read again before each batch.

mod declared;
mod store;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use rowmill_engine::failure::Failure;
use rowmill_engine::mill::Destinations;
use rowmill_rows::mapping::Mapping;
use rowmill_rows::sql;

use crate::config::Delivery;
use crate::definition::Definition;
use crate::guarantee;
use crate::requests::{Client, Server};
use crate::table::Table;
use crate::tables::{RejectedDeclaration, Resolver, Rules};

/// The tables as they were at one moment.
#[derive(Default)]
pub struct Tables {
    all: Vec<Arc<Table>>,
    resolver: Arc<Resolver>,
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

pub struct CatalogSettings {
    /// The default table, and the other names and patterns that rows may go to.
    pub patterns: Vec<String>,
    pub mapping: Mapping,
    pub rules: Rules,
    pub delivery: Delivery,
    /// What stops the source from keeping its half of exactly-once, if anything does.
    pub source_obstacle: Option<String>,
}

pub struct Catalog {
    client: Arc<Client>,
    patterns: Vec<String>,
    mapping: Mapping,
    rules: Arc<Rules>,
    delivery: Delivery,
    source_obstacle: Option<String>,
    /// The base names of the tables that were declared so far.
    watched: Mutex<BTreeSet<String>>,
    rejected: Mutex<Vec<RejectedDeclaration>>,
    current: Mutex<Arc<Tables>>,
}

impl Catalog {
    pub fn new(client: Arc<Client>, settings: CatalogSettings) -> Self {
        let CatalogSettings { patterns, mapping, rules, delivery, source_obstacle } = settings;
        let appends_collapse = delivery == Delivery::ExactlyOnce && source_obstacle.is_some();
        let rules = Arc::new(Rules { appends_collapse, ..rules });
        let (watched, rejected, current) = Default::default();
        Self {
            client,
            patterns,
            mapping,
            rules,
            delivery,
            source_obstacle,
            watched,
            rejected,
            current,
        }
    }

    /// Checks the tables, and waits for a server that cannot be reached.
    pub async fn open(client: Arc<Client>, settings: CatalogSettings) -> anyhow::Result<Self> {
        let (catalog, telemetry) = (Self::new(client.clone(), settings), &client.telemetry);
        telemetry
            .patiently("reach ClickHouse", || catalog.create_database(client.server()))
            .await?;
        telemetry.patiently("reach ClickHouse", || catalog.refresh(client.server())).await?;
        catalog.check_configured_columns()?;
        Ok(catalog)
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
            && *current.resolver == resolver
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
        let resolver = Arc::new(resolver);
        let destinations = all.iter().map(|table| table.destination(self.client.has_quorum()));
        let default = Some(self.rules.default.as_str());
        let destinations = Destinations::new(destinations.collect(), default, resolver.clone());
        let tables = Arc::new(Tables { destinations: Arc::new(destinations), resolver, all });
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
