//! Whether managed tables could be made, asked before any is declared.

use rowmill_engine::failure::Failure;
use rowmill_rows::sql;

use super::Catalog;
use crate::grants;
use crate::requests::SYNTAX_ERROR;

impl Catalog {
    /// `false` if the server is too old to say whether the user has the grants.
    pub async fn check_can_manage(&self) -> Result<bool, Failure> {
        self.check_expressions().await?;
        let (server, rules) = (self.client.server(), &self.rules);
        let all = format!("{}.*", sql::name(&rules.database));
        let mut needed = vec![format!(
            "CREATE TABLE, CREATE VIEW, ALTER TABLE, DROP TABLE, DROP VIEW, SELECT, INSERT ON {all}"
        )];
        let engines =
            [rules.engine("MergeTree"), rules.engine("ReplacingMergeTree"), "Null".into()];
        needed.extend(engines.map(|engine| format!("TABLE ENGINE ON {engine}")));
        if !server.has_database().await? {
            needed.push(format!("CREATE DATABASE ON {all}"));
        }
        if rules.tables.cluster.is_some() {
            needed.extend([grants::CLUSTER.into(), format!("SYSTEM SYNC REPLICA ON {all}")]);
        }
        grants::require(server, &needed, "manage tables, as tables.create asks").await
    }

    /// Only their syntax, as the columns are yet to be declared.
    async fn check_expressions(&self) -> Result<(), Failure> {
        let tables = &self.rules.tables;
        let overrides = tables.overrides.iter().map(|(name, table)| {
            (format!("tables.overrides.{name}"), &table.partition_by, &table.ttl)
        });
        for (section, partition_by, ttl) in
            overrides.chain([("tables".into(), &tables.partition_by, &tables.ttl)])
        {
            for (key, clause, text) in
                [("partition_by", "PARTITION BY", partition_by), ("ttl", "TTL", ttl)]
            {
                let Some(text) = text else { continue };
                let create = format!("CREATE TABLE t (x UInt8) ENGINE = MergeTree {clause} {text}");
                let query = format!("SELECT formatQuery({})", sql::string(&create));
                self.client.server().execute(query).await.map_err(|failure| {
                    match failure.code {
                        Some(SYNTAX_ERROR) => {
                            Failure::operator(format!("{section}.{key}: {failure}"))
                        }
                        _ => failure,
                    }
                })?;
            }
        }
        Ok(())
    }
}
