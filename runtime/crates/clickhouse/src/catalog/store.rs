//! The catalog as the store that the engine writes to.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use opentelemetry::KeyValue;
use rowmill_engine::failure::{Cause, Failure};
use rowmill_engine::mill::{Destinations, Notes};
use rowmill_engine::store::{Claim, ClaimsSeen, HeldRows, Insert, InsertFailure, ServerId, Store};
use rowmill_rows::message::Message;
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::Catalog;
use crate::claims::ClaimsTable;
use crate::definition::Definition;
use crate::rehearsal::Rehearsal;
use crate::requests::UNKNOWN_TABLE;

impl Store for Catalog {
    type Rehearsal = Rehearsal;

    fn server(&self) -> ServerId {
        self.client.server().id()
    }

    async fn server_name(&self, server: ServerId) -> Result<String, Failure> {
        let tables = self.current();
        match tables
            .iter()
            .filter_map(|(_, entry)| entry.definition.as_ref())
            .any(Definition::is_in_cloud)
        {
            true => Ok(String::new()),
            false => self.client.server_of(server).name().await,
        }
    }

    fn longest_insert(&self) -> Duration {
        self.client.longest_insert()
    }

    fn destinations(&self) -> Arc<Destinations> {
        self.current().destinations.clone()
    }

    async fn read_tables(&self, since: Instant) -> Result<(), Failure> {
        Catalog::read_tables(self, since).await
    }

    fn check_table(&self, table: &str) -> Result<(), Failure> {
        Catalog::check_table(self, table)
    }

    async fn prepare(&self, waiting: &[&Notes]) -> Result<(), Failure> {
        Catalog::prepare(self, waiting).await
    }

    async fn write_claims(
        &self,
        server: ServerId,
        sequence: u64,
        claims: &[(u32, Option<Claim>)],
    ) -> Result<(), Failure> {
        let server = self.client.server_of(server);
        let written = self.open_claims_table()?.write(server, self.process, sequence, claims).await;
        if written.as_ref().is_err_and(|failure| failure.code == Some(UNKNOWN_TABLE)) {
            self.create_claims(server).await?;
        }
        written
    }

    async fn read_claims(&self, server: ServerId, slots: &[u32]) -> Result<ClaimsSeen, Failure> {
        self.open_claims_table()?.read(self.client.server_of(server), self.process, slots).await
    }

    async fn is_running(&self, server_name: &str, query_id: &str) -> Option<bool> {
        match server_name {
            "" => None,
            _ => self.client.is_running(server_name, query_id).await,
        }
    }

    async fn held_rows(
        &self,
        server: ServerId,
        table: &str,
        messages: &[&Message],
    ) -> Result<Vec<HeldRows>, Failure> {
        self.table_on(server, table)?.held_rows(self.client.server_of(server), messages).await
    }

    async fn rehearsal(&self, server: ServerId, table: &str) -> Result<Rehearsal, Failure> {
        Rehearsal::read(self.client.clone(), server, self.table_on(server, table)?).await
    }

    async fn insert(&self, server: ServerId, insert: Insert<'_>) -> Result<(), InsertFailure> {
        if self.dry.is_some() {
            return Ok(());
        }
        let Insert { table: name, frames, token, query_id, deadline } = insert;
        let (client, table) = (&self.client, self.table_on(server, name)?);
        let (started, span) = (Instant::now(), insert_span(&client.database, name));
        let insert = client.server_of(server).insert(
            &table.insert_statement,
            frames,
            token,
            query_id,
            deadline,
        );
        let result = insert.instrument(span.clone()).await;
        span.record("otel.status_code", result.is_err().then_some("error"));
        let mut labels = vec![
            KeyValue::new("db.system.name", "clickhouse"),
            KeyValue::new("db.namespace", client.database.clone()),
            KeyValue::new("db.collection.name", name.to_owned()),
            KeyValue::new("db.operation.name", "INSERT"),
        ];
        if let Err(InsertFailure { failure, .. }) = &result {
            labels.push(KeyValue::new("error.type", format!("{:?}", failure.cause)));
        }
        client.telemetry.metrics.insert_time.record(started.elapsed().as_secs_f64(), &labels);
        result
    }

    async fn has_run_since(&self, server: ServerId, since: Instant) -> Result<bool, Failure> {
        self.client.server_of(server).has_run_since(since).await
    }

    async fn complete(
        &self,
        server: ServerId,
        table: &str,
        published: RangeInclusive<i64>,
    ) -> Result<(), Failure> {
        if self.dry.is_some() {
            return Ok(());
        }
        Catalog::complete(self, server, table, published).await
    }

    fn view_names(&self, table: &str) -> Vec<String> {
        let tables = self.current();
        tables.entries.get(table).map(|entry| entry.assessment.views.clone()).unwrap_or_default()
    }
}

impl Catalog {
    fn open_claims_table(&self) -> Result<ClaimsTable, Failure> {
        let missing =
            || Failure::new(Cause::TableChanged, "the table of claims is yet to be opened");
        self.claims_table().ok_or_else(missing)
    }
}

fn insert_span(database: &str, table: &str) -> Span {
    tracing::info_span!(
        "insert",
        otel.name = format!("INSERT {table}"),
        otel.kind = "client",
        otel.status_code = tracing::field::Empty,
        db.system.name = "clickhouse",
        db.operation.name = "INSERT",
        db.namespace = database,
        db.collection.name = table,
    )
}
