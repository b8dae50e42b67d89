//! Reads that a write depends on. A replica that lags would answer them wrongly.

use rowmill_engine::failure::Failure;
use serde::de::DeserializeOwned;

use super::client::Server;

impl Server<'_> {
    /// As [`Server::fetch`], and the statement sees every row that any replica has stored in
    /// `tables`. Each of those is an engine's name, and a quoted name with its database.
    pub async fn fetch_current<T: DeserializeOwned>(
        self,
        tables: &[(&str, &str)],
        query: String,
        settings: &[(&str, &str)],
    ) -> Result<Vec<T>, Failure> {
        for (_, table) in tables.iter().filter(|(engine, _)| engine.starts_with("Replicated")) {
            self.execute(format!("SYSTEM SYNC REPLICA {table} LIGHTWEIGHT")).await?;
        }
        // Outside ClickHouse Cloud, this would hide the rows that a quorum has not confirmed.
        let is_in_cloud = tables.iter().any(|(engine, _)| engine.starts_with("Shared"));
        let consistency = ("select_sequential_consistency", if is_in_cloud { "1" } else { "0" });
        self.fetch(query, &[settings, &[consistency]].concat()).await
    }
}
