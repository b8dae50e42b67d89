//! Checks that a table suits a load, and replaces its rows with those of a side table.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::clickhouse::{Client, Definition, guarantee};
use crate::columns::PUBLISH_TIME;
use crate::failure::patiently;
use crate::sql;

const SIDE_PREFIX: &str = "_rowmill_load_";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// Add the rows that the table does not have yet
    Append,
    /// Swap the whole table for the loaded rows, at one stroke
    Replace,
    /// Swap only the partitions that the loaded rows fall in
    ReplacePartitions,
    /// Keep each key's highest version, in a ReplacingMergeTree
    Upsert,
}

/// What `system.tables` says of a table, beyond its [`Definition`].
#[derive(Deserialize)]
struct Details {
    engine_full: String,
    partition_key: String,
    database_engine: String,
}

pub struct Target {
    client: Arc<Client>,
    definition: Definition,
    sql_name: String,
    details: Details,
}

impl Target {
    pub async fn read(client: Arc<Client>, definition: Definition) -> Result<Self> {
        let (database, name) = (sql::string(&client.database), sql::string(&definition.name));
        let query = format!(
            "SELECT engine_full, partition_key,
                ifNull((SELECT engine FROM system.databases WHERE name = {database}), '') AS database_engine
            FROM system.tables WHERE database = {database} AND name = {name}"
        );
        let details = fetch(&client, &query).await?.pop().context("a table is gone")?;
        Ok(Self {
            sql_name: sql::table(&client.database, &definition.name),
            client,
            definition,
            details,
        })
    }

    pub fn check(&self, mode: Mode) -> Result<()> {
        let Self { sql_name: name, definition, details, .. } = self;
        check_ttl(name, details.engine_full.split_once(" TTL ").unwrap_or_default().1)?;
        match mode {
            Mode::Append => {}
            Mode::Upsert => ensure!(
                definition.family() == "ReplacingMergeTree"
                    && self.version_column().is_some_and(|version| version != PUBLISH_TIME),
                "upsert needs a table with ENGINE = ReplacingMergeTree(VERSION) ORDER BY (KEY), whose version is a column of the data, and {name} is not one"
            ),
            Mode::Replace | Mode::ReplacePartitions => {
                ensure!(
                    definition.engine.ends_with("MergeTree"),
                    "{name} is a {}, and only a table of the MergeTree family can be replaced",
                    definition.engine
                );
                ensure!(
                    !definition.engine.starts_with("Replicated")
                        || details.database_engine == "Replicated",
                    "{name} is replicated and its database is not, so the side table would exist on one replica alone: use a Replicated database, or append"
                );
                ensure!(
                    mode == Mode::Replace
                        || !details.partition_key.is_empty()
                            && !details.partition_key.contains(PUBLISH_TIME),
                    "{name} has no partitions that follow from its data; to replace all of it, give --mode replace"
                );
                if !definition.views.is_empty() {
                    tracing::warn!(
                        table = name,
                        "materialized views do not see rows that replace others; rebuild their tables afterwards"
                    );
                }
            }
        }
        Ok(())
    }

    /// The first argument of the engine that is not a replica's path or name.
    fn version_column(&self) -> Option<&str> {
        let arguments =
            self.details.engine_full.strip_prefix(&self.definition.engine)?.strip_prefix('(')?;
        let mut arguments = arguments.split(')').next()?.split(',').map(str::trim);
        arguments
            .find(|argument| !argument.is_empty() && !argument.starts_with('\''))
            .map(|name| name.trim_matches('`'))
    }

    /// A load that was killed may have left an insert running, whose rows cannot be seen yet.
    pub async fn await_earlier_inserts(&self) {
        let (started, statement) =
            (Instant::now(), sql::string(&format!("INSERT INTO {} ", self.sql_name)));
        loop {
            let query = format!(
                "SELECT query_id FROM system.processes WHERE startsWith(query, {statement}) AND startsWith(query_id, 'rowmill-') AND elapsed >= {}",
                started.elapsed().as_secs_f64()
            );
            match fetch::<IgnoredAny>(&self.client, &query).await {
                Ok(running) if running.is_empty() => return,
                Ok(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                Err(_) => {
                    let seconds = self.client.longest_insert().as_secs() + 1;
                    return tracing::warn!(
                        "without a grant to read system.processes, a load that was killed must not be run again for {seconds} s"
                    );
                }
            }
        }
    }

    /// An empty table like this one.
    pub async fn make_side_table(self) -> Result<SideTable> {
        self.drop_abandoned_side_tables().await?;
        let name = format!("{SIDE_PREFIX}{}", uuid::Uuid::new_v4().simple());
        let sql_name = sql::table(&self.client.database, &name);
        execute(
            &self.client,
            &format!("CREATE TABLE IF NOT EXISTS {sql_name} AS {}", self.sql_name),
        )
        .await?;
        if !self.definition.deduplicates {
            // So that an insert whose answer was lost is not stored twice, even without identity columns.
            execute(&self.client, &guarantee::set_window(&sql_name, &self.definition.engine))
                .await?;
        }
        Ok(SideTable { name, sql_name, target: self })
    }

    /// Those of loads that were killed. A younger one may belong to a load that still runs.
    async fn drop_abandoned_side_tables(&self) -> Result<()> {
        #[derive(Deserialize)]
        struct Abandoned {
            name: String,
        }
        let database = sql::string(&self.client.database);
        let query = format!(
            "SELECT name FROM system.tables WHERE database = {database} AND match(name, '^{SIDE_PREFIX}[0-9a-f]{{32}}$')
                AND metadata_modification_time < now() - INTERVAL 7 DAY"
        );
        for Abandoned { name } in fetch(&self.client, &query).await? {
            execute(
                &self.client,
                &format!("DROP TABLE IF EXISTS {}", sql::table(&self.client.database, &name)),
            )
            .await?;
        }
        Ok(())
    }
}

pub fn check_ttl(table: &str, rules: &str) -> Result<()> {
    ensure!(
        !rules.contains(PUBLISH_TIME),
        "{table} has a TTL on {PUBLISH_TIME}, which is in 1970 for loaded rows, so they would expire at once: base the TTL on a time in the data"
    );
    Ok(())
}

pub struct SideTable {
    pub name: String,
    sql_name: String,
    target: Target,
}

impl SideTable {
    pub async fn is_empty(&self) -> Result<bool> {
        let query = format!("SELECT 1 FROM {} LIMIT 1", self.sql_name);
        Ok(fetch::<IgnoredAny>(&self.target.client, &query).await?.is_empty())
    }

    /// Puts its rows in the target's place.
    pub async fn swap_in(&self, mode: Mode) -> Result<()> {
        let (side, Target { client, sql_name: target, definition, .. }) =
            (&self.sql_name, &self.target);
        if let Some(sync) = definition.sync_statement(side) {
            execute(client, &sync).await?;
        }
        if mode == Mode::ReplacePartitions {
            return self.swap_partitions().await;
        }
        if !definition.deduplicates {
            execute(client, &guarantee::clear_window(side, &definition.engine)).await?;
        }
        // Never tried again, as a second exchange would undo the first.
        if let Err(failure) =
            client.server().execute(format!("EXCHANGE TABLES {side} AND {target}")).await
        {
            bail!(
                "cannot swap the tables, so {target} is whole, but may have its old rows; run the load again: {failure}"
            );
        }
        Ok(())
    }

    async fn swap_partitions(&self) -> Result<()> {
        #[derive(Deserialize)]
        struct Partition {
            id: String,
        }
        let (side, Target { client, sql_name: target, .. }) = (&self.sql_name, &self.target);
        let query = format!(
            "SELECT DISTINCT _partition_id AS id FROM {side} ORDER BY id SETTINGS limit = 0"
        );
        for Partition { id } in fetch(client, &query).await? {
            let statement = format!(
                "ALTER TABLE {target} REPLACE PARTITION ID {} FROM {side}",
                sql::string(&id)
            );
            execute(client, &statement).await.with_context(|| {
                format!("cannot replace the partition {id}, though those before it are replaced")
            })?;
        }
        Ok(())
    }

    /// After a swap, it holds the old rows.
    pub async fn discard(self) {
        let statement = format!("DROP TABLE IF EXISTS {}", self.sql_name);
        if let Err(failure) = self.target.client.server().execute(statement).await {
            tracing::warn!(
                table = self.sql_name,
                reason = failure.message,
                "cannot drop the side table"
            );
        }
    }
}

async fn fetch<T: DeserializeOwned>(client: &Client, query: &str) -> Result<Vec<T>> {
    Ok(patiently("reach ClickHouse", || client.server().fetch(query.into(), &[])).await?)
}

/// For statements that are safe to repeat.
async fn execute(client: &Client, statement: &str) -> Result<()> {
    Ok(patiently("reach ClickHouse", || client.server().execute(statement.into())).await?)
}
