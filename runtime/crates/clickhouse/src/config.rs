//! The settings `delivery`, `[clickhouse]` and `[tables]`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use rowmill_engine::list::List;
use secrecy::SecretString;
use serde::Deserialize;
use smart_default::SmartDefault;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(variant_identifier, rename_all = "kebab-case")]
pub enum Delivery {
    #[default]
    ExactlyOnce,
    AtLeastOnce,
}

#[derive(Clone, Debug, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClickHouseConfig {
    pub url: List<SecretString>,
    #[default = "default"]
    pub database: String,
    pub table: String,
    /// Other tables that a transform may name. `*` stands for any characters.
    pub tables: List,
    pub user: Option<String>,
    pub password: Option<SecretString>,
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub certificate_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(30))]
    pub insert_timeout: Duration,
    pub settings: BTreeMap<String, String>,
}

impl ClickHouseConfig {
    pub fn default_table(&self) -> Option<String> {
        Some(self.table.clone()).filter(|name| !name.is_empty())
    }

    /// The default table, and the other names and patterns.
    pub fn table_patterns(&self) -> Vec<String> {
        self.default_table().into_iter().chain(self.tables.iter().cloned()).collect()
    }
}

#[derive(Clone, Debug, PartialEq, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TablesConfig {
    pub create: bool,
    pub prefix: String,
    #[default(SchemaChange::Evolve)]
    pub on_schema_change: SchemaChange,
    pub cluster: Option<String>,
    /// For append tables, as is `ttl`.
    pub partition_by: Option<String>,
    pub ttl: Option<String>,
    #[default(500)]
    pub max: usize,
    /// By a table's declared source or name.
    pub overrides: BTreeMap<String, TableOverrides>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(variant_identifier, rename_all = "lowercase")]
pub enum SchemaChange {
    Evolve,
    Ignore,
    Reject,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TableOverrides {
    pub name: Option<String>,
    pub partition_by: Option<String>,
    pub ttl: Option<String>,
}
