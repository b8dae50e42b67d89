//! Whether the servers in `clickhouse.url` hold replicas of the same tables.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use rowmill_engine::failure::Failure;
use rowmill_rows::sql;
use serde::Deserialize;

use crate::definition::Definition;
use crate::requests::{ACCESS_DENIED, Server};

/// A server that takes longer is passed over, until it is the one in use.
const PATIENCE: Duration = Duration::from_secs(3);

/// For each table on a server, what it has in common with its replicas and with no other table.
type Origins = BTreeMap<String, String>;

/// What each server said when it last answered, so that one can be compared with another that is down.
#[derive(Default)]
pub struct Replicas(Mutex<BTreeMap<usize, Origins>>);

impl Replicas {
    /// Why the table on this server cannot be taken for the one on the others.
    pub async fn obstacle(
        &self,
        server: Server<'_>,
        table: &Definition,
    ) -> Result<Option<String>, Failure> {
        if !server.client.has_several_urls() || !table.family().ends_with("MergeTree") {
            return Ok(None);
        }
        let (name, engine) = (sql::table(&server.client.database, &table.name), &table.engine);
        if table.family() == engine {
            return Ok(Some(format!(
                "{name} is not replicated, so one server cannot tell what another holds: give clickhouse.url one address, or use a Replicated{engine}"
            )));
        }
        let is_first = self.0.lock().unwrap().is_empty();
        match self.ask(server).await {
            Err(failure) if failure.code == Some(ACCESS_DENIED) => {
                return Ok(Some(format!(
                    "the servers in clickhouse.url may not be replicas of {name}: so that rowmill can tell, GRANT SELECT ON system.replicas"
                )));
            }
            answer => answer?,
        }
        if is_first || self.stranger(server, &table.name).is_some() {
            let others = server.client.servers().filter(|other| other.id().0 != server.id().0);
            join_all(others.map(|other| tokio::time::timeout(PATIENCE, self.ask(other)))).await;
        }
        Ok(self.stranger(server, &table.name).map(|other| {
            let [one, other] = [server.id().0 + 1, other + 1];
            format!(
                "addresses {one} and {other} of clickhouse.url are not replicas of one {name}, so neither can tell what the other holds: list the replicas of one shard"
            )
        }))
    }

    /// A server that has another table under this name.
    fn stranger(&self, server: Server<'_>, table: &str) -> Option<usize> {
        let known = self.0.lock().unwrap();
        let own = known.get(&server.id().0)?.get(table)?;
        let differs = |origins: &Origins| origins.get(table).is_some_and(|origin| origin != own);
        known.iter().find(|(_, origins)| differs(origins)).map(|(index, _)| *index)
    }

    async fn ask(&self, server: Server<'_>) -> Result<(), Failure> {
        #[derive(Deserialize)]
        struct Found {
            name: String,
            engine: String,
            origin: String,
        }
        let database = sql::string(&server.client.database);
        // In Cloud, a table has the same UUID on every server.
        let tables = format!(
            "SELECT name, engine, toString(uuid) AS origin FROM system.tables WHERE database = {database}"
        );
        let mut found: Vec<Found> = server.fetch(tables, &[]).await?;
        if found.iter().any(|table| table.engine.starts_with("Replicated")) {
            let paths = format!(
                "SELECT table AS name, engine, zookeeper_path AS origin FROM system.replicas WHERE database = {database}"
            );
            found.extend(server.fetch(paths, &[]).await?);
        }
        let origins = found.into_iter().map(|table| (table.name, table.origin)).collect();
        self.0.lock().unwrap().insert(server.id().0, origins);
        Ok(())
    }
}

/// Whether `table` has fewer replicas than `other`. `false` if the user may not ask.
pub async fn has_fewer(server: Server<'_>, table: &str, other: &str) -> Result<bool, Failure> {
    let [database, table, other] = [&*server.client.database, table, other].map(sql::string);
    let query = format!(
        "SELECT maxIf(total_replicas, table = {table}) AS own FROM system.replicas
        WHERE database = {database} AND table IN ({table}, {other})
        HAVING own > 0 AND own < max(total_replicas)"
    );
    match server.has_rows(query).await {
        Err(failure) if failure.code == Some(ACCESS_DENIED) => Ok(false),
        answer => answer,
    }
}
