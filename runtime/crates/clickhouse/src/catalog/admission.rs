//! Decides whether one table can be written, and gives it what rowmill may add by itself.

use std::sync::Arc;

use rowmill_engine::failure::{Cause, Failure};
use rowmill_engine::mill::Behaviour;
use tokio::time::Instant;

use super::Catalog;
use super::dry::Dry;
use super::tables::Entry;
use crate::claims::ClaimsTable;
use crate::config::Delivery;
use crate::definition::Definition;
use crate::exactly_once::CLAIMS_TABLE;
use crate::guarantee::{self, Assessment};
use crate::requests::Server;
use crate::table::Table;
use crate::tables::MARK;

impl Catalog {
    /// A fault of the table is kept in its entry. Only a server that does not answer is an error.
    pub(super) async fn admit(
        &self,
        server: Server<'_>,
        definition: Definition,
        before: Option<&Arc<Entry>>,
    ) -> Result<Arc<Entry>, Failure> {
        if self.dry.as_ref().is_some_and(|dry| dry.is_imagined(&definition.name)) {
            return Dry::admit_imagined(&self.mapping, server, definition).map(Arc::new);
        }
        let started = Instant::now();
        let same = before.filter(|entry| entry.definition.as_ref() == Some(&definition));
        let mut entry = Entry::new(Some(definition.clone()));
        if let Some(same) = same {
            (entry.table, entry.assessment) = (same.table.clone(), same.assessment.clone());
            entry.servers = same.servers.clone();
        }
        let was_fit = entry.servers.contains(&server.id().0);
        match self.examine(server, definition, &mut entry).await {
            Ok(()) => _ = entry.servers.insert(server.id().0),
            // It says nothing against what was found before.
            Err(failure) if failure.cause == Cause::Passing && was_fit => {}
            Err(failure) => {
                if failure.cause == Cause::Passing {
                    server.execute("SELECT 1".into()).await?;
                }
                entry.servers.clear();
                entry.failure = Some(failure);
            }
        }
        if let Some(table) = &entry.table {
            let real = self.behaviour(table, &entry.assessment);
            entry.behaviour = self.dry.as_ref().map_or(real, |dry| dry.behaviour(real));
        }
        (entry.assessed, entry.took) = (Instant::now(), started.elapsed());
        if self.may_change
            && same.is_none_or(|same| same.failure.is_some() != entry.failure.is_some())
        {
            self.report(&entry);
        }
        Ok(Arc::new(entry))
    }

    async fn examine(
        &self,
        server: Server<'_>,
        definition: Definition,
        entry: &mut Entry,
    ) -> Result<(), Failure> {
        let mut table = self.assess(server, definition, entry).await?;
        if self.delivery == Delivery::ExactlyOnce {
            if self.manages(&table) && !entry.assessment.for_table.is_empty() {
                if self.may_change {
                    let altered = bring_up_to_date(server, &table, &entry.assessment).await?;
                    (entry.definition, entry.table) = (Some(altered.clone()), None);
                    table = self.assess(server, altered, entry).await?;
                } else if entry.assessment.obstacles.len() == entry.assessment.for_table.len() {
                    // Each has its statement, which the start will run.
                    entry.assessment.obstacles.clear();
                }
            }
            if !entry.assessment.obstacles.is_empty() {
                return Err(entry.assessment.refusal());
            }
        }
        if entry.servers.contains(&server.id().0) {
            return Ok(());
        }
        table.try_access(server).await?;
        if self.needs_claims(&entry.assessment) {
            self.open_claims(server, &table.definition).await?;
        }
        Ok(())
    }

    async fn assess(
        &self,
        server: Server<'_>,
        definition: Definition,
        entry: &mut Entry,
    ) -> Result<Arc<Table>, Failure> {
        if definition.name == CLAIMS_TABLE {
            return Err(Failure::operator(format!(
                "{CLAIMS_TABLE} is rowmill's own table of claims: name another"
            )));
        }
        let table = match &entry.table {
            Some(table) => table.clone(),
            None => Table::new(definition, &server.client.database, &self.mapping)
                .map_err(Failure::operator)?
                .into(),
        };
        entry.table = Some(table.clone());
        let mut assessment = guarantee::assess(server, &table).await?;
        assessment.obstacles.extend(self.replicas.obstacle(server, &table.definition).await?);
        entry.assessment = assessment;
        Ok(table)
    }

    fn manages(&self, table: &Table) -> bool {
        self.rules.tables.create && table.definition.comment.starts_with(MARK)
    }

    pub fn needs_claims(&self, assessment: &Assessment) -> bool {
        self.delivery == Delivery::ExactlyOnce && !assessment.collapses
    }

    fn behaviour(&self, table: &Table, assessment: &Assessment) -> Behaviour {
        let definition = &table.definition;
        let has_quorum = self.client.has_quorum() || definition.has_quorum;
        Behaviour {
            order_matters: definition.family() != "MergeTree",
            has_identity: table.identity.is_some(),
            needs_claims: self.needs_claims(assessment),
            replaces: definition.family() == "ReplacingMergeTree",
            deduplicates: definition.deduplicates,
            feeds_views: assessment.feeds_views,
            is_distributed: definition.engine == "Distributed",
            needs_confirmation: has_quorum
                || definition.is_replicated()
                || definition.is_in_cloud(),
        }
    }

    async fn open_claims(&self, server: Server<'_>, data: &Definition) -> Result<(), Failure> {
        let found = match self.may_change {
            true => Some(ClaimsTable::find_or_create(server, &self.rules, data).await?),
            false => ClaimsTable::find(server, data).await?,
        };
        match found {
            Some(table) => *self.claims.lock().unwrap() = Some(table),
            None => ClaimsTable::check_creatable(server, &self.rules, data).await?,
        }
        Ok(())
    }

    /// Creates the table of claims if it is missing, as after a DROP. `None` if no fit table needs it.
    pub async fn create_claims(&self, server: Server<'_>) -> Result<Option<ClaimsTable>, Failure> {
        let tables = self.current();
        let claimed = tables
            .iter()
            .filter(|(_, entry)| entry.behaviour.needs_claims && entry.failure.is_none())
            .filter_map(|(_, entry)| entry.definition.as_ref());
        let Some(data) = claimed.max_by_key(|data| data.is_replicated() || data.is_in_cloud())
        else {
            return Ok(None);
        };
        let table = ClaimsTable::find_or_create(server, &self.rules, data).await?;
        *self.claims.lock().unwrap() = Some(table.clone());
        Ok(Some(table))
    }

    fn report(&self, Entry { definition, table, assessment, failure, .. }: &Entry) {
        match (definition, table, failure) {
            (_, Some(table), None) => {
                if table.identity.is_some() && !assessment.for_speed.is_empty() {
                    tracing::warn!(
                        "to keep the check for duplicates cheap as the table grows, run:{}",
                        guarantee::script(&assessment.for_speed)
                    );
                }
                let columns = table.plan.column_names().count();
                tracing::info!(table = table.sql_name, columns, "read the table's definition");
            }
            // One that is named is reported by the start, or by its messages.
            (Some(Definition { name, .. }), _, Some(failure)) if !self.is_named(name) => {
                tracing::warn!(table = name, "any message for this table will wait: {failure}");
            }
            _ => {}
        }
    }
}

/// Gives a managed table what it lacks, as it is from an earlier release or has been given a view.
async fn bring_up_to_date(
    server: Server<'_>,
    table: &Table,
    assessment: &Assessment,
) -> Result<Definition, Failure> {
    let (name, mut outcome) = (&table.definition.name, Ok(()));
    for statement in &assessment.for_table {
        outcome = outcome.and(server.execute(statement.clone()).await);
    }
    // A statement also fails if another replica was first.
    match Definition::find(server, name).await? {
        Some(altered) if altered != table.definition => {
            tracing::info!(table = name, action = "ALTER TABLE", "changed a managed table");
            Ok(altered)
        }
        _ => outcome.map(|()| table.definition.clone()),
    }
}
