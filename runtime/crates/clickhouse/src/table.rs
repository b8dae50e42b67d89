//! A table that rows can be written to.

use std::sync::Arc;

use anyhow::{Context, Result};
use rowmill_engine::failure::Failure;
use rowmill_engine::mill::{Behaviour, Destination};
use rowmill_engine::store::HeldRows;
use rowmill_rows::columns::{Plan, frames};
use rowmill_rows::mapping::Mapping;
use rowmill_rows::message::Message;
use rowmill_rows::sql;

use crate::definition::Definition;
use crate::identity::Identity;
use crate::requests::Server;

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

    pub(crate) fn destination(&self, has_quorum: bool) -> Destination {
        let definition = &self.definition;
        let behaviour = Behaviour {
            order_matters: definition.family() != "MergeTree",
            has_identity: self.identity.is_some(),
            replaces: definition.family() == "ReplacingMergeTree",
            deduplicates: definition.deduplicates,
            feeds_views: !definition.views.is_empty(),
            is_distributed: definition.engine == "Distributed",
            needs_claims: false,
            needs_confirmation: has_quorum,
            is_load_balanced: definition.is_in_cloud(),
        };
        Destination { name: definition.name.as_str().into(), plan: self.plan.clone(), behaviour }
    }

    /// None, if the table cannot be asked.
    pub(crate) async fn held_rows(
        &self,
        server: Server<'_>,
        messages: &[&Message],
    ) -> Result<Vec<HeldRows>, Failure> {
        match &self.identity {
            Some(identity) => identity.held_rows(server, &self.definition, messages).await,
            None => Ok(Vec::new()),
        }
    }

    /// Has the server check the grants, settings and column types, with an insert of no rows.
    pub async fn try_access(&self, server: Server<'_>) -> Result<(), Failure> {
        let is_written = |name: &str| self.plan.column_names().any(|written| written == name);
        let mut columns = self.definition.columns.iter();
        // An insert of no rows would pass, and every real one would be taken for bad data.
        if let Some(column) = columns.find(|each| each.kind.holds_json() && is_written(&each.name))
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
