//! Where each column of a table gets its values from.

use rowmill_rows::columns::DefaultKind;
use rowmill_rows::sql;
use rowmill_rows::types::Type;

use super::definitions::{Column, Expressions};
use super::input::Sent;

pub enum Origin<'a> {
    Insert(&'a [Sent<'a>]),
    /// With the names of its columns.
    View(Vec<String>),
}

/// Where a column's values come from.
pub enum Value {
    /// An expression on the source.
    Given(String),
    /// An expression on the table's other columns.
    Computed(String),
    /// The latter where a condition on the source holds, and else the former.
    Either {
        asks: String,
        given: String,
        computed: String,
    },
    Unknown,
}

impl Origin<'_> {
    /// `None` for a column that nothing needs.
    pub fn value(&self, column: &Column, table: &Expressions) -> Option<Value> {
        use DefaultKind::{Alias, Default, Ephemeral, Materialized};
        let zero = format!("materialize(defaultValueOfTypeName({}))", sql::string(&column.kind));
        let computed = match column.default_kind {
            Ephemeral if column.default.is_empty() => zero.clone(),
            _ => column.default.clone(),
        };
        let name = sql::name(&column.name);
        Some(match (self, column.default_kind) {
            (Self::Insert(_), Materialized | Alias) => Value::Computed(computed),
            (Self::Insert(sent), kind) => {
                let Some(sent) = sent.iter().find(|sent| sent.column.name == column.name) else {
                    return (kind != DefaultKind::None).then_some(Value::Computed(computed));
                };
                match sent.choice() {
                    // The table has changed since the blocks were made.
                    _ if *sent.column.kind != Type::parse(&column.kind) => Value::Unknown,
                    (Some(_), _) if kind == DefaultKind::None => Value::Unknown,
                    (Some(asks), given) => Value::Either { asks, given, computed },
                    (None, given) => Value::Given(given),
                }
            }
            (Self::View(outputs), kind) if outputs.contains(&column.name) => match kind {
                DefaultKind::None | Default => Value::Given(format!("materialize({name})")),
                // Versions differ in whether they take it from the view.
                Materialized | Ephemeral | Alias => Value::Unknown,
            },
            (Self::View(outputs), DefaultKind::None) => {
                match nested_sibling(column, table, outputs) {
                    Some(sibling) => {
                        Value::Given(format!("arrayResize({zero}, length({sibling}))"))
                    }
                    None => Value::Given(zero),
                }
            }
            (Self::View(_), _) => Value::Computed(computed),
        })
    }
}

/// An array that a view leaves out of a Nested is made as long as one that it gives.
fn nested_sibling(column: &Column, table: &Expressions, outputs: &[String]) -> Option<String> {
    fn nested(column: &Column) -> Option<&str> {
        Some(column.name.split_once('.').filter(|_| column.kind.starts_with("Array("))?.0)
    }
    let own = nested(column)?;
    let mut given = table.columns.iter().filter(|other| outputs.contains(&other.name));
    given.find(|other| nested(other) == Some(own)).map(|sibling| sql::name(&sibling.name))
}
