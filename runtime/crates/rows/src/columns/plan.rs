//! A table's columns, compiled once into what to write and where each value comes from.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;

use super::column::Column;
use super::fields::{Field, FieldTree};
use super::metadata::Metadata;
use super::native;
use super::types::{Calendar, TypeReader, without_wrappers};
use crate::mapping::{FieldsConfig, Mapping};
use crate::message::Message;
use crate::rejection::{Rejection, Stage, shorten};

/// A row of `system.columns`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct ColumnDefinition {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub default_kind: DefaultKind,
    pub default_expression: String,
}

impl ColumnDefinition {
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

#[derive(Debug)]
pub struct Plan {
    pub(super) targets: Vec<Target>,
    pub(super) fields: FieldTree,
    pub(super) metadata: Vec<(usize, Metadata)>,
    /// The column that keeps the fields that match no other.
    pub(super) leftovers: Option<usize>,
    /// The arrays of each Nested, which must be equally long.
    pub(super) nested: Vec<Vec<usize>>,
    pub(super) policy: FieldsConfig,
}

/// A column that inserts name.
#[derive(Debug)]
pub(super) struct Target {
    pub name: String,
    pub declared_type: String,
    pub sent_type: String,
    pub empty: Column,
    pub holds_null: bool,
    pub default: ServerDefault,
}

/// How a row asks the server for a column's DEFAULT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ServerDefault {
    None,
    /// The column is sent as Nullable, though it is not.
    ByNull,
    /// NULL is a value here, or cannot be sent, so the row goes in a block without the column.
    ByOmission,
}

impl Plan {
    pub fn new(
        columns: &[ColumnDefinition],
        calendar: &Calendar,
        mapping: &Mapping,
    ) -> Result<Self> {
        let mut plan = Self {
            targets: Vec::new(),
            fields: FieldTree::new(),
            metadata: Vec::new(),
            leftovers: None,
            nested: Vec::new(),
            policy: mapping.fields.clone(),
        };
        let computed = [DefaultKind::Materialized, DefaultKind::Alias];
        for column in columns.iter().filter(|column| !computed.contains(&column.default_kind)) {
            let config = mapping.columns.get(&column.name).cloned().unwrap_or_default();
            let added = plan.add(column, &TypeReader { calendar, config: &config });
            added.with_context(|| format!("column {} of type {}", column.name, column.kind))?;
        }
        if plan.targets.is_empty() {
            bail!("it has no column that can be written");
        }
        if let (Some(name), None) = (&plan.policy.keep_unknown_in, plan.leftovers) {
            bail!(
                "it has no column {name}, which fields.keep_unknown_in names; add it as JSON or String"
            );
        }
        plan.nested = plan.nested_arrays();
        plan.fields.mark_stored_whole();
        Ok(plan)
    }

    fn add(&mut self, column: &ColumnDefinition, types: &TypeReader) -> Result<()> {
        let index = self.targets.len();
        let metadata = types.config.attribute.clone().map(Metadata::Attribute);
        let metadata = Metadata::for_column(&column.name).or(metadata);
        let Some(target) = Target::new(column, types) else {
            if column.default_kind == DefaultKind::None && !column.kind.starts_with("Nullable(") {
                bail!(
                    "rowmill cannot write this type; give the column a DEFAULT, or make it MATERIALIZED"
                );
            }
            self.fields.at(&[&column.name]).unwritable = Some(column.kind.clone());
            return Ok(());
        };
        if let Some(metadata) = metadata {
            check_holds(&metadata, &target)?;
            self.metadata.push((index, metadata));
        } else if self.policy.keep_unknown_in.as_ref() == Some(&column.name) {
            if !matches!(target.empty, Column::Json(_) | Column::Map { .. })
                && !target.sent_type.contains("String")
            {
                bail!("fields.keep_unknown_in needs a JSON, String or Map column");
            }
            self.leftovers = Some(index);
        } else if let Some(path) = &types.config.path {
            self.fields.at(&path.keys()).columns.push(index);
        } else {
            self.fields.at(&[&column.name]).columns.push(index);
            if column.name.contains('.') {
                self.fields.at(&column.name.split('.').collect::<Vec<_>>()).columns.push(index);
            }
        }
        self.targets.push(target);
        Ok(())
    }

    /// ClickHouse takes any arrays whose names share the part before the first dot as one Nested.
    fn nested_arrays(&self) -> Vec<Vec<usize>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (index, target) in self.targets.iter().enumerate() {
            if let (Column::Array { .. }, Some((prefix, _))) =
                (&target.empty, target.name.split_once('.'))
            {
                groups.entry(prefix).or_default().push(index);
            }
        }
        groups.into_values().filter(|group| group.len() > 1).collect()
    }

    /// The columns that an insert names.
    pub fn column_names(&self) -> impl Iterator<Item = &str> {
        self.targets.iter().map(|target| target.name.as_str())
    }

    /// A block without rows, with which the server checks an insert's rights and columns.
    pub fn empty_block(&self) -> Vec<u8> {
        let columns: Vec<_> =
            self.targets.iter().map(|target| target.with(&target.empty)).collect();
        let mut block = Vec::new();
        native::write_block(&columns, &[], &mut block);
        block
    }

    /// Whether anything is taken from a payload's fields.
    #[inline]
    pub fn reads_fields(&self) -> bool {
        self.fields.all().len() > 1 || self.leftovers.is_some()
    }

    /// The field and the column of each array that is directly inside `field`.
    pub(super) fn nested_members(&self, field: &Field) -> impl Iterator<Item = (usize, usize)> {
        let columns = |child: &usize| {
            std::iter::repeat(*child).zip(self.fields.all()[*child].columns.iter().copied())
        };
        let is_array = |column: usize| matches!(self.targets[column].empty, Column::Array { .. });
        field.children.iter().flat_map(columns).filter(move |(_, column)| is_array(*column))
    }

    /// Whether a message may lack the column's value even where missing fields are rejected.
    pub(super) fn is_optional(&self, column: usize) -> bool {
        self.metadata.contains(&(column, Metadata::OrderingKey))
    }

    /// Whether a document that matches no column is kept all the same.
    #[inline]
    pub(super) fn keeps_unmatched(&self) -> bool {
        self.leftovers.is_some()
            || self.metadata.iter().any(|(_, kind)| *kind == Metadata::RawMessage)
    }
}

impl Target {
    fn new(column: &ColumnDefinition, types: &TypeReader) -> Option<Self> {
        let mut sent_type = without_wrappers(&column.kind).to_owned();
        let mut empty = types.column(&sent_type)?;
        let holds_null = empty.holds_null();
        let default = match (column.default_kind, &empty) {
            (DefaultKind::None, _) => ServerDefault::None,
            _ if holds_null && column.default_expression == "NULL" => ServerDefault::None,
            (_, Column::Fixed { .. } | Column::String(_)) => ServerDefault::ByNull,
            _ => ServerDefault::ByOmission,
        };
        if default == ServerDefault::ByNull {
            // With no dictionary, even for LowCardinality: the server makes that after the DEFAULTs.
            sent_type = format!("Nullable({sent_type})");
            empty = Column::Nullable { nulls: Vec::new(), inner: Box::new(empty) };
        } else if column.kind.starts_with("LowCardinality(") {
            sent_type = format!("LowCardinality({sent_type})");
        }
        let (name, declared_type) = (column.name.clone(), column.kind.clone());
        Some(Self { name, declared_type, sent_type, empty, holds_null, default })
    }

    pub fn with<'a>(&'a self, values: &'a Column) -> (&'a str, &'a str, &'a Column) {
        (&self.name, &self.sent_type, values)
    }

    /// Names this column, and its type, in the rejection of one of its values.
    #[cold]
    pub fn blame(&self, error: Box<Rejection>) -> Box<Rejection> {
        const QUOTED_TYPE_BYTES: usize = 100;
        let mut error = error.within(&self.name);
        if error.stage == Stage::Convert && error.value.is_some() {
            let kind = shorten(&self.declared_type, QUOTED_TYPE_BYTES);
            error.reason = format!("{} ({kind})", error.reason);
        }
        error
    }
}

/// A metadata column of the wrong type would make a dead letter of every message.
fn check_holds(metadata: &Metadata, target: &Target) -> Result<()> {
    let sample = Message {
        data: "{}".into(),
        id: "17000000000000001".into(),
        publish_time_nanos: 1_750_000_000_123_000_000,
        ..Message::default()
    };
    let written = metadata.write(&sample, 1, &mut target.empty.clone());
    written
        .map(drop)
        .map_err(|error| anyhow!("it cannot hold the metadata of that name: {}", error.reason))
}
