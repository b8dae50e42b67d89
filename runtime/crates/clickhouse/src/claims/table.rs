//! The table of claims: finding it, creating it, and checking that it suits the data.

use rowmill_engine::failure::Failure;
use rowmill_rows::sql;

use crate::definition::Definition;
use crate::exactly_once::CLAIMS_TABLE;
use crate::requests::{ACCESS_DENIED, Server};
use crate::tables::Rules;
use crate::{grants, replicas};

/// A claim that is released is a row with no hashes.
const COLUMNS: [(&str, &str); 10] = [
    ("process", "UUID"),
    ("slot", "UInt32"),
    ("sequence", "UInt64"),
    ("table_name", "String"),
    ("hashes", "Array(UInt64) CODEC(NONE)"),
    ("server", "String"),
    ("query_id", "String"),
    ("life", "UInt32"),
    ("longest_insert", "UInt32"),
    ("written", "DateTime DEFAULT now()"),
];

/// By default, parts that were merged stay on disk for 8 minutes, which here is over a gigabyte.
const OPTIONS: &str = "ORDER BY (process, slot) TTL written + INTERVAL 1 DAY \
    SETTINGS ttl_only_drop_parts = 0, merge_with_ttl_timeout = 3600, old_parts_lifetime = 5, \
    cleanup_delay_period = 5, max_cleanup_delay_period = 10, cleanup_delay_period_random_add = 1";

#[derive(Clone, Debug)]
pub struct ClaimsTable {
    /// Quoted, with its database.
    pub sql_name: String,
    pub(super) engine: String,
}

impl ClaimsTable {
    /// Fails if it exists, and cannot hold the claims for the table `data`.
    pub(crate) async fn find(
        server: Server<'_>,
        data: &Definition,
    ) -> Result<Option<Self>, Failure> {
        let Some(found) = Definition::find(server, CLAIMS_TABLE).await? else { return Ok(None) };
        let sql_name = sql_name(server);
        let has = |name| found.columns.iter().any(|column| column.name == name);
        if found.family() != "ReplacingMergeTree" || !COLUMNS.iter().all(|(name, _)| has(*name)) {
            return Err(Failure::operator(format!(
                "{sql_name} is not rowmill's table of claims: rename it, and rowmill creates its own"
            )));
        }
        if data.is_replicated() && !found.is_replicated()
            || data.is_in_cloud() && !found.is_in_cloud()
            || data.is_replicated() && replicas::has_fewer(server, CLAIMS_TABLE, &data.name).await?
        {
            return Err(Failure::operator(format!(
                "{sql_name} is not replicated to every server that has {}, so a claim could go unseen. \
                Stop every rowmill that uses it, and on each of those servers run:\n    DROP TABLE IF EXISTS {sql_name} SYNC;\n    {};",
                sql::name(&data.name),
                create_statement(&sql_name, data)
            )));
        }
        let nothing = format!("INSERT INTO {sql_name} SELECT * FROM {sql_name} WHERE 0");
        server.execute(nothing).await.map_err(|failure| explain(failure, &sql_name, data))?;
        Ok(Some(Self { sql_name, engine: found.engine }))
    }

    pub(crate) async fn find_or_create(
        server: Server<'_>,
        rules: &Rules,
        data: &Definition,
    ) -> Result<Self, Failure> {
        if let Some(table) = Self::find(server, data).await? {
            return Ok(table);
        }
        let (sql_name, target) = (sql_name(server), target(server, rules, data).await?);
        let created = server.execute(create_statement(&target, data)).await;
        created.map_err(|failure| explain(failure, &sql_name, data))?;
        tracing::info!(table = sql_name, "created the table of claims");
        Self::find(server, data).await?.ok_or_else(|| lacks_grant(&sql_name, data))
    }

    /// Fails if [`Self::find_or_create`] would be refused, as far as the server can say.
    pub(crate) async fn check_creatable(
        server: Server<'_>,
        rules: &Rules,
        data: &Definition,
    ) -> Result<(), Failure> {
        let sql_name = sql_name(server);
        if target(server, rules, data).await? != sql_name {
            let to = "create the table of claims on tables.cluster";
            grants::require(server, &[grants::CLUSTER.into()], to).await?;
        }
        match grants::has(server, &grant(&sql_name, data)).await? {
            Some(false) => Err(lacks_grant(&sql_name, data)),
            _ => Ok(()),
        }
    }
}

fn sql_name(server: Server<'_>) -> String {
    sql::table(&server.client.database, CLAIMS_TABLE)
}

/// Cloud makes every such table a Shared one by itself.
fn engine(data: &Definition) -> &'static str {
    if data.is_replicated() { "ReplicatedReplacingMergeTree" } else { "ReplacingMergeTree" }
}

fn create_statement(target: &str, data: &Definition) -> String {
    let columns = COLUMNS.map(|(name, kind)| format!("{name} {kind}")).join(", ");
    format!(
        "CREATE TABLE IF NOT EXISTS {target} ({columns}) ENGINE = {}(sequence) {OPTIONS}",
        engine(data)
    )
}

/// What must follow CREATE TABLE for the table to be on each server that has `data`.
async fn target(server: Server<'_>, rules: &Rules, data: &Definition) -> Result<String, Failure> {
    let (sql_name, database) = (sql_name(server), sql::string(&server.client.database));
    let replicates =
        format!("SELECT 1 FROM system.databases WHERE name = {database} AND engine = 'Replicated'");
    if !data.is_replicated() || server.has_rows(replicates).await? {
        return Ok(sql_name);
    }
    if rules.tables.cluster.is_some() {
        return Ok(rules.target(CLAIMS_TABLE));
    }
    Err(Failure::operator(format!(
        "{} is replicated, so the table of claims must be too, among the same servers. \
        Set tables.cluster, or run this with your cluster's name:\n    {};\n    GRANT SELECT, INSERT, SYSTEM SYNC REPLICA ON {sql_name} TO the user;",
        sql::name(&data.name),
        create_statement(&format!("{sql_name} ON CLUSTER '{{cluster}}'"), data)
    )))
}

fn grant(sql_name: &str, data: &Definition) -> String {
    let sync = if data.is_replicated() { ", SYSTEM SYNC REPLICA" } else { "" };
    format!("SELECT, INSERT, CREATE TABLE{sync} ON {sql_name}, TABLE ENGINE ON {}", engine(data))
}

fn lacks_grant(sql_name: &str, data: &Definition) -> Failure {
    Failure::operator(format!(
        "exactly-once delivery needs the table of claims, which the user may not create or use. In ClickHouse, run:\n    GRANT {} TO the user;",
        grant(sql_name, data)
    ))
}

fn explain(failure: Failure, sql_name: &str, data: &Definition) -> Failure {
    match failure.code {
        Some(ACCESS_DENIED) => {
            Failure::operator(format!("{}\n{failure}", lacks_grant(sql_name, data)))
        }
        _ => Failure { message: format!("the table of claims {sql_name}: {failure}"), ..failure },
    }
}
