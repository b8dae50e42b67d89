//! Column types from an Avro schema.

use anyhow::{Result, bail};
use apache_avro::Schema;
use apache_avro::schema::{Name, NamesRef, RecordSchema, ResolvedSchema};

use super::column::{Column, array, nullable};
use crate::sql;

/// Types that refer to each other can unfold without end. Past this many, values are JSON text.
const MAX_RECORDS: usize = 1000;

pub fn avro_columns(schema: &Schema) -> Result<Vec<Column>> {
    let resolved = ResolvedSchema::new(schema)?;
    let mut types = Types { named: resolved.get_names(), open: Vec::new(), records: 0 };
    match schema {
        Schema::Record(record) => Ok(types.fields(record)),
        Schema::Array(array) if matches!(*array.items, Schema::Record(_)) => {
            avro_columns(&array.items)
        }
        _ => bail!("the Avro schema must be a record"),
    }
}

struct Types<'a> {
    named: &'a NamesRef<'a>,
    /// The records that are being unfolded.
    open: Vec<&'a Name>,
    records: usize,
}

impl<'a> Types<'a> {
    fn fields(&mut self, record: &'a RecordSchema) -> Vec<Column> {
        self.open.push(&record.name);
        self.records += 1;
        let fields = record
            .fields
            .iter()
            .map(|field| (field.name.clone(), self.field(&field.schema)))
            .collect();
        self.open.pop();
        fields
    }

    fn field(&mut self, schema: &'a Schema) -> String {
        match self.optional(schema) {
            // A missing Tuple would be made up of zeros.
            (kind, true) if kind.starts_with("Tuple(") => "JSON".into(),
            (kind, true) => nullable(kind),
            (kind, false) => kind,
        }
    }

    /// The type without its null, and whether it had one.
    fn optional(&mut self, schema: &'a Schema) -> (String, bool) {
        let Schema::Union(union) = schema else {
            return (self.plain(schema), *schema == Schema::Null);
        };
        let branches: Vec<_> =
            union.variants().iter().filter(|branch| **branch != Schema::Null).collect();
        let kind = if let [only] = branches[..] { self.plain(only) } else { "String".into() };
        (kind, union.is_nullable())
    }

    fn plain(&mut self, schema: &'a Schema) -> String {
        let kind = match schema {
            Schema::Boolean => "Bool",
            Schema::Int | Schema::TimeMillis => "Int32",
            Schema::Long | Schema::TimeMicros => "Int64",
            Schema::Float => "Float32",
            Schema::Double => "Float64",
            Schema::Uuid(_) => "UUID",
            // New symbols need no ALTER.
            Schema::Enum(_) => "LowCardinality(String)",
            Schema::Date => "Date32",
            Schema::TimestampMillis | Schema::LocalTimestampMillis => "DateTime64(3, 'UTC')",
            Schema::TimestampMicros | Schema::LocalTimestampMicros => "DateTime64(6, 'UTC')",
            Schema::TimestampNanos | Schema::LocalTimestampNanos => "DateTime64(9, 'UTC')",
            Schema::Duration(_) => "Tuple(months UInt32, days UInt32, milliseconds UInt32)",
            Schema::Fixed(fixed) if fixed.size > 0 => &format!("FixedString({})", fixed.size),
            Schema::Decimal(decimal) if decimal.precision.get() <= 76 => {
                &format!("Decimal({}, {})", decimal.precision, decimal.scale)
            }
            Schema::Map(map) => &format!("Map(String, {})", self.field(&map.types)),
            Schema::Array(list) => {
                let (items, has_nulls) = self.optional(&list.items);
                return array(items, has_nulls);
            }
            Schema::Ref { name } if !self.open.contains(&name) && self.records < MAX_RECORDS => {
                return self.named.get(name).map_or("String".into(), |schema| self.plain(schema));
            }
            Schema::Record(record) if !record.fields.is_empty() => {
                let elements: Vec<_> = self
                    .fields(record)
                    .iter()
                    .map(|(name, kind)| format!("{} {kind}", sql::name(name)))
                    .collect();
                &format!("Tuple({})", elements.join(", "))
            }
            _ => "String",
        };
        kind.into()
    }
}
