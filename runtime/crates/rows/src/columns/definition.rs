//! What the server says of a table's columns.

use serde::Deserialize;

use crate::types::Type;

/// A row of `system.columns`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct ColumnDefinition {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Type,
    pub default_kind: DefaultKind,
    pub default_expression: String,
}

impl ColumnDefinition {
    /// A column without a DEFAULT.
    pub fn new(name: impl Into<String>, kind: Type) -> Self {
        let (name, default_expression) = (name.into(), String::new());
        Self { name, kind, default_kind: DefaultKind::None, default_expression }
    }

    /// Whether what is written to it can be read back.
    pub fn is_stored(&self) -> bool {
        matches!(self.default_kind, DefaultKind::None | DefaultKind::Default)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum DefaultKind {
    #[serde(rename = "")]
    None,
    Default,
    Ephemeral,
    Materialized,
    Alias,
}

/// What the meaning of a time column depends on, besides its type.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Calendar {
    /// For columns without a zone of their own.
    pub server_zone: String,
    /// Whether Date32 and DateTime64 reach beyond 1900–2299.
    pub wide: bool,
}

impl Calendar {
    /// What holds on any server whose zone is UTC.
    pub fn narrow_utc() -> Self {
        Self { server_zone: "UTC".into(), wide: false }
    }
}
