//! Checks that a table suits a load.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rowmill_rows::columns::PUBLISH_TIME;
use rowmill_rows::sql;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::definition::Definition;
use crate::requests::Client;

/// What `system.tables` says of a table, beyond its [`Definition`].
#[derive(Deserialize)]
struct Details {
    engine_full: String,
    partition_key: String,
    database_engine: String,
}

pub struct Target {
    pub client: Arc<Client>,
    pub definition: Definition,
    pub sql_name: String,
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

    pub fn check_ttl(&self) -> Result<()> {
        let rules = self.details.engine_full.split_once(" TTL ").unwrap_or_default().1;
        check_ttl(&self.sql_name, rules)
    }

    pub fn check_upserts(&self) -> Result<()> {
        ensure!(
            self.definition.family() == "ReplacingMergeTree"
                && self.version_column().is_some_and(|version| version != PUBLISH_TIME),
            "upsert needs a table with ENGINE = ReplacingMergeTree(VERSION) ORDER BY (KEY), whose version is a column of the data, and {} is not one",
            self.sql_name
        );
        Ok(())
    }

    pub fn check_replaceable(&self, by_partition: bool) -> Result<()> {
        let Self { sql_name: name, definition, details, .. } = self;
        ensure!(
            definition.engine.ends_with("MergeTree"),
            "{name} is a {}, and only a table of the MergeTree family can be replaced",
            definition.engine
        );
        ensure!(
            !definition.is_replicated() || details.database_engine == "Replicated",
            "{name} is replicated and its database is not, so the side table would exist on one replica alone: use a Replicated database, or append"
        );
        ensure!(
            !by_partition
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
}

pub fn check_ttl(table: &str, rules: &str) -> Result<()> {
    ensure!(
        !rules.contains(PUBLISH_TIME),
        "{table} has a TTL on {PUBLISH_TIME}, which is in 1970 for loaded rows, so they would expire at once: base the TTL on a time in the data"
    );
    Ok(())
}

pub async fn fetch<T: DeserializeOwned>(client: &Client, query: &str) -> Result<Vec<T>> {
    Ok(client
        .telemetry
        .patiently("reach ClickHouse", || client.server().fetch(query.into(), &[]))
        .await?)
}
