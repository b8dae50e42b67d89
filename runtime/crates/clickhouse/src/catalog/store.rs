//! The catalog as the store that the engine writes to.

use std::sync::Arc;
use std::time::Duration;

use opentelemetry::KeyValue;
use rowmill_engine::failure::{Cause, Failure};
use rowmill_engine::mill::{Destinations, MilledChunk};
use rowmill_engine::store::{HeldRows, Insert, InsertFailure, ServerId, Store, Unsettled};
use rowmill_rows::message::Message;
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::Catalog;
use crate::table::Table;

impl Store for Catalog {
    fn server(&self) -> ServerId {
        self.client.server().id()
    }

    fn destinations(&self) -> Arc<Destinations> {
        self.current().destinations.clone()
    }

    fn longest_insert(&self) -> Duration {
        self.client.longest_insert()
    }

    async fn read_tables(&self, server: ServerId) -> Result<(), Failure> {
        self.refresh(self.client.server_of(server)).await.map(drop)
    }

    async fn prepare(&self, server: ServerId, chunks: &[MilledChunk]) -> Result<bool, Failure> {
        self.reconcile(self.client.server_of(server), chunks).await
    }

    async fn held_rows(
        &self,
        server: ServerId,
        table: &str,
        messages: &[&Message],
    ) -> Result<Vec<HeldRows>, Failure> {
        self.table(table)?.held_rows(self.client.server_of(server), messages).await
    }

    async fn insert(&self, server: ServerId, insert: Insert<'_>) -> Result<(), InsertFailure> {
        let Insert { table: name, frames, token, over_by } = insert;
        let (client, table) = (&self.client, self.table(name)?);
        let (started, span) = (Instant::now(), insert_span(&client.database, name));
        let insert =
            client.server_of(server).insert_before(over_by, &table.insert_statement, frames, token);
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

    async fn settle(&self, insert: &Unsettled) -> Result<(), Failure> {
        self.client.settle(insert).await
    }

    async fn has_run_since(&self, server: ServerId, since: Instant) -> Result<bool, Failure> {
        self.client.server_of(server).has_run_since(since).await
    }

    async fn complete(&self, server: ServerId, chunks: &[MilledChunk]) -> Result<(), Failure> {
        self.correct(self.client.server_of(server), chunks).await
    }
}

impl Catalog {
    fn table(&self, name: &str) -> Result<Arc<Table>, Failure> {
        let table = self.current().get(name).cloned();
        table.ok_or_else(|| Failure::new(Cause::TableChanged, "a table is gone"))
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
