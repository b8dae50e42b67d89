//! From the tree to text, as `system.columns` spells it.

use std::fmt::{Display, Formatter, Result};

use super::tree::{BARE, Element, JsonHint, Type};
use crate::sql;

impl Display for Type {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let quoted = |zone: &Option<String>| zone.as_deref().map(sql::string);
        match self {
            Self::Integer { signed: true, bits } => write!(out, "Int{bits}"),
            Self::Integer { signed: false, bits } => write!(out, "UInt{bits}"),
            Self::Decimal { precision, scale } => call(out, "Decimal", [precision, scale]),
            Self::FixedString(bytes) => call(out, "FixedString", [bytes]),
            Self::DateTime { zone } => call(out, "DateTime", quoted(zone)),
            Self::DateTime64 { digits, zone } => {
                call(out, "DateTime64", [digits.to_string()].into_iter().chain(quoted(zone)))
            }
            Self::Time64 { digits } => call(out, "Time64", [digits]),
            Self::Enum { bits, members } => {
                let member =
                    |(name, number): &(String, _)| format!("{} = {number}", sql::string(name));
                call(out, &format!("Enum{bits}"), members.iter().map(member))
            }
            Self::Nullable(inner) => call(out, "Nullable", [inner]),
            Self::LowCardinality(inner) => call(out, "LowCardinality", [inner]),
            Self::SimpleAggregateFunction { function, inner } => {
                write!(out, "SimpleAggregateFunction({function}, {inner})")
            }
            Self::Array(items) => call(out, "Array", [items]),
            Self::Map(keys, values) => call(out, "Map", [keys, values]),
            Self::Tuple(elements) => call(out, "Tuple", elements),
            Self::Nested(elements) => call(out, "Nested", elements),
            Self::Variant(choices) => call(out, "Variant", choices),
            Self::Dynamic { settings } => call(out, "Dynamic", settings),
            Self::Json(hints) => call(out, "JSON", hints),
            Self::Geo { name, .. } => out.write_str(name),
            Self::Unknown(text) => out.write_str(text),
            _ => out.write_str(BARE.iter().find(|(_, bare)| bare == self).expect("it is bare").0),
        }
    }
}

impl Display for Element {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match &self.name {
            Some(name) if self.is_quoted => write!(out, "{} {}", sql::name(name), self.kind),
            Some(name) => write!(out, "{name} {}", self.kind),
            None => self.kind.fmt(out),
        }
    }
}

impl Display for JsonHint {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::Path(path) => path.fmt(out),
            Self::Other(text) => out.write_str(text),
        }
    }
}

/// Without arguments, it has no brackets.
fn call(out: &mut Formatter, name: &str, arguments: impl IntoIterator<Item: Display>) -> Result {
    let arguments: Vec<_> = arguments.into_iter().map(|each| each.to_string()).collect();
    match arguments.is_empty() {
        true => out.write_str(name),
        false => write!(out, "{name}({})", arguments.join(", ")),
    }
}
