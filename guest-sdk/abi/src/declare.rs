//! A table as a transform declares it, and the columns that each mode gives a meaning.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

/// Of the rows with one key, the one with the greatest version counts.
pub const VERSION: &str = "_version";
/// 1 in a row that deletes its key.
pub const IS_DELETED: &str = "is_deleted";
/// When the row changed at its source.
pub const CHANGED_AT: &str = "_changed_at";
/// Whether the row was read from a snapshot of its source.
pub const IS_SNAPSHOT: &str = "_is_snapshot";
/// The columns whose values the row does not give, because they stay as they were.
pub const UNCHANGED: &str = "_unchanged";
/// In a journal: the row's key as one text.
pub const KEY: &str = "_key";
/// In a journal: the [`KEY`] under which a partial row was before, if that is another.
pub const MOVED_FROM: &str = "_moved_from";
/// In a journal: the row replaces a snapshot row from before this time, whatever their versions.
pub const OVERRIDES_UNTIL: &str = "_overrides_until";
/// The versions of a table with a journal leave this many low bits zero, for rowmill's corrections.
pub const RESERVED_VERSION_BITS: u32 = 80;

/// What a table does with its rows. The last three are companions of the upsert table that they name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Keeps every row.
    #[default]
    Append,
    /// Keeps the newest row of each key.
    Upsert,
    /// Keeps versions of rows, from which partial rows are completed.
    Journal,
    /// A journal that is given every version, with a view of when each was valid.
    History,
    /// Each row deletes all of the table's rows of a lower version.
    Truncations,
}

impl Mode {
    /// What follows the declared name in the table's name.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Append | Self::Upsert => "",
            Self::Journal | Self::History => "__journal",
            Self::Truncations => "__truncations",
        }
    }
}

/// A table as a transform wants it. It crosses to rowmill as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Declaration {
    /// Empty for `clickhouse.table`.
    pub name: String,
    /// What the table is a copy of. A table refuses the rows of another source.
    pub source: String,
    pub mode: Mode,
    /// Each column's name and ClickHouse type.
    pub columns: Vec<(String, String)>,
    /// The columns that identify a row, or that an append table is ordered by.
    pub key: Vec<String>,
}

impl Declaration {
    pub fn new(name: &str, mode: Mode) -> Self {
        Self { name: name.into(), mode, ..Self::default() }
    }

    pub fn column(mut self, name: &str, kind: &str) -> Self {
        self.columns.push((name.into(), kind.into()));
        self
    }

    /// Adds a column that is part of the key.
    pub fn key(mut self, name: &str, kind: &str) -> Self {
        self.key.push(name.into());
        self.column(name, kind)
    }

    /// Keep the result, so that this is not done for each message.
    pub fn finish(&self) -> Declared {
        Declared(serde_json::to_string(self).unwrap_or_default().into())
    }
}

/// A finished declaration, for `Rows::declared`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declared(Rc<str>);

impl Declared {
    #[inline]
    pub fn json(&self) -> &str {
        &self.0
    }
}

/// The number and the JSON, which may be empty, in the field of a [`Record::Declare`](crate::Record::Declare).
pub fn read_record(field: &[u8]) -> Option<(usize, &[u8])> {
    let (number, json) = field.split_first_chunk()?;
    Some((u32::from_le_bytes(*number) as usize, json))
}
