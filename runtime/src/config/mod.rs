//! The settings and their defaults. `docs/config.md` is the reference.
//!
//! Choices are read as a `variant_identifier`, so that the error for a wrong one lists the right ones.

mod check;
mod load;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use secrecy::SecretString;
use serde::Deserialize;
use smart_default::SmartDefault;

const PREFIX: &str = "ROWMILL_";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub delivery: Delivery,
    /// For messages and rows in flight.
    pub memory: Option<ByteSize>,
    pub log_format: LogFormat,
    pub source: SourceConfig,
    /// With this, messages come by push and are not pulled.
    pub push: Option<PushConfig>,
    pub admin: AdminConfig,
    pub transform: Option<TransformConfig>,
    pub clickhouse: ClickHouseConfig,
    pub tables: TablesConfig,
    pub flush: FlushConfig,
    pub dead_letter: DeadLetterConfig,
    pub fields: FieldsConfig,
    pub columns: BTreeMap<String, ColumnConfig>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(variant_identifier, rename_all = "kebab-case")]
pub enum Delivery {
    #[default]
    ExactlyOnce,
    AtLeastOnce,
}

#[derive(Clone, Debug, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SourceConfig {
    pub subscription: List,
    pub format: Option<Format>,
    pub avro_schema: Option<PathBuf>,
    /// Pub/Sub schemas to trust besides the topic's own.
    pub schemas: List,
    /// Pub/Sub's address, for a regional or private endpoint.
    #[default = "https://pubsub.googleapis.com"]
    pub endpoint: String,
    #[default(NonZeroUsize::new(8).unwrap())]
    pub streams: NonZeroUsize,
    pub max_messages_per_second: Option<NonZeroU32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(variant_identifier, rename_all = "lowercase")]
pub enum Format {
    Json,
    Avro,
}

#[derive(Clone, Debug, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PushConfig {
    pub audience: Option<String>,
    pub service_account: Option<String>,
    pub allow_unauthenticated: bool,
    /// Where the keys that sign tokens are published.
    #[default = "https://www.googleapis.com/oauth2/v3/certs"]
    pub keys_url: String,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AdminConfig {
    pub port: Option<u16>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(variant_identifier, rename_all = "lowercase")]
pub enum LogFormat {
    /// Text on a terminal, and JSON elsewhere.
    #[default]
    Auto,
    Json,
    Text,
}

#[derive(Clone, Debug, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TransformConfig {
    pub module: PathBuf,
    pub params: serde_json::Map<String, serde_json::Value>,
    #[default(ByteSize::mib(256))]
    pub max_memory: ByteSize,
    /// CPU time for one message.
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(2))]
    pub timeout: Duration,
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

#[derive(Clone, Copy, Debug, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FlushConfig {
    #[default(100_000)]
    pub max_rows: usize,
    #[default(ByteSize::mib(32))]
    pub max_bytes: ByteSize,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(1))]
    pub max_delay: Duration,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeadLetterConfig {
    pub topic: Option<String>,
    pub table: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FieldsConfig {
    pub unknown: UnknownPolicy,
    pub keep_unknown_in: Option<String>,
    pub missing: MissingPolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(variant_identifier, rename_all = "lowercase")]
pub enum UnknownPolicy {
    #[default]
    Ignore,
    Reject,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(variant_identifier, rename_all = "lowercase")]
pub enum MissingPolicy {
    #[default]
    Default,
    Reject,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ColumnConfig {
    pub path: Option<FieldPath>,
    pub attribute: Option<String>,
    pub epoch_unit: Option<EpochUnit>,
    pub time_format: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a path such as \"user.id\", or a list of keys")]
pub enum FieldPath {
    Dotted(String),
    Keys(Vec<String>),
}

impl FieldPath {
    pub fn keys(&self) -> Vec<&str> {
        match self {
            Self::Dotted(path) => path.split('.').collect(),
            Self::Keys(keys) => keys.iter().map(String::as_str).collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(variant_identifier)]
pub enum EpochUnit {
    #[serde(rename = "d")]
    Days,
    #[serde(rename = "s")]
    Seconds,
    #[serde(rename = "ms")]
    Millis,
    #[serde(rename = "us", alias = "µs")]
    Micros,
    #[serde(rename = "ns")]
    Nanos,
}

/// One value, or a list of them.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a string, or a list of strings")]
pub enum List<T = String> {
    One(T),
    Many(Vec<T>),
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl<T> std::ops::Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::Many(values) => values,
        }
    }
}
