//! The settings `[fields]` and `[columns]`.

use std::collections::BTreeMap;

use serde::Deserialize;

/// The user's say in how fields become columns.
#[derive(Clone, Debug, Default)]
pub struct Mapping {
    pub fields: FieldsConfig,
    pub columns: BTreeMap<String, ColumnConfig>,
}

impl Mapping {
    /// A `[columns]` entry that no table has is most likely a typing mistake.
    pub fn check_names(&self, is_written: impl Fn(&str) -> bool) -> anyhow::Result<()> {
        match self.columns.keys().find(|name| !is_written(name)) {
            Some(name) => {
                anyhow::bail!(
                    "columns.{name} is configured, but no table has such a column to write"
                )
            }
            None => Ok(()),
        }
    }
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
