//! The column types that may be declared, and which of them widens to which.
//!
//! A declared type reaches SQL only as this module writes it, never as its own text.

use std::fmt::{self, Display};

use crate::columns::{Calendar, TypeReader, split, split_name};
use crate::sql;

const MAX_DEPTH: usize = 16;
const MAX_DECIMAL_DIGITS: u32 = 76;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Scalar { name: String, arguments: Vec<String>, nullable: bool, low_cardinality: bool },
    Array(Box<Kind>),
    Map(Box<Kind>, Box<Kind>),
    Tuple(Vec<(String, Kind)>),
    Json,
}

impl Kind {
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_at(text, 0)
    }

    fn parse_at(text: &str, depth: usize) -> Option<Self> {
        let (name, arguments) = split(text.trim()).filter(|_| depth < MAX_DEPTH)?;
        let inner = |text: &str| Self::parse_at(text, depth + 1);
        Some(match (name, arguments.as_slice()) {
            // As a container cannot be Nullable, null is an empty one.
            ("Nullable", [kind]) => inner(kind)?.with_null(true),
            ("LowCardinality", [kind]) => match inner(kind)? {
                Self::Scalar { name, arguments, nullable, .. } if name == "String" => {
                    Self::Scalar { name, arguments, nullable, low_cardinality: true }
                }
                _ => return None,
            },
            ("Array", [items]) => Self::Array(inner(items)?.into()),
            ("Map", [keys, values]) => {
                let keys = inner(keys).filter(Self::is_scalar)?.with_null(false);
                Self::Map(keys.into(), inner(values)?.into())
            }
            ("Tuple", [_, ..]) => {
                let mut elements: Vec<(String, Self)> = Vec::new();
                for (name, kind) in
                    arguments.iter().map(|text| split_name(text)).collect::<Option<Vec<_>>>()?
                {
                    if name.is_empty() || elements.iter().any(|(known, _)| *known == name) {
                        return None;
                    }
                    elements.push((name, inner(kind)?));
                }
                Self::Tuple(elements)
            }
            ("JSON", []) => Self::Json,
            _ if is_scalar(name, &arguments, text.trim()) => Self::scalar(name, &arguments),
            _ => return None,
        })
    }

    fn scalar(name: &str, arguments: &[impl ToString]) -> Self {
        let arguments = arguments.iter().map(ToString::to_string).collect();
        Self::Scalar { name: name.into(), arguments, nullable: false, low_cardinality: false }
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self, Self::Scalar { .. })
    }

    pub fn is_unsigned(&self) -> bool {
        matches!(self.integer(), Some((false, _)))
    }

    pub fn with_null(mut self, is_allowed: bool) -> Self {
        if let Self::Scalar { nullable, .. } = &mut self {
            *nullable = is_allowed;
        }
        self
    }

    /// A type that holds every value of both. Where there is none it stays, and each value is checked.
    pub fn widened(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Array(items), Self::Array(others)) => Self::Array(items.widened(others).into()),
            (Self::Map(keys, values), Self::Map(_, others)) => {
                Self::Map(keys.clone(), values.widened(others).into())
            }
            (Self::Tuple(elements), Self::Tuple(others)) => {
                let mut all = elements.clone();
                for (name, other) in others {
                    match all.iter_mut().find(|(known, _)| known == name) {
                        Some((_, kind)) => *kind = kind.widened(other),
                        None => all.push((name.clone(), other.clone().with_null(true))),
                    }
                }
                Self::Tuple(all)
            }
            (Self::Scalar { nullable, .. }, Self::Scalar { nullable: other_nullable, .. }) => {
                let wider = self.wider_scalar(other).unwrap_or_else(|| self.clone());
                wider.with_null(*nullable || *other_nullable)
            }
            _ => self.clone(),
        }
    }

    fn wider_scalar(&self, other: &Self) -> Option<Self> {
        if let (Some((signed, bits)), Some((other_signed, other_bits))) =
            (self.integer(), other.integer())
        {
            let is_signed = signed || other_signed;
            let needs = |signed, bits| if signed == is_signed { bits } else { bits * 2 };
            let bits: u32 = needs(signed, bits).max(needs(other_signed, other_bits));
            let name = format!("{}Int{bits}", if is_signed { "" } else { "U" });
            return (bits <= 256).then(|| Self::scalar(&name, &[""; 0]));
        }
        if let (Some((whole, scale)), Some((other_whole, other_scale))) =
            (self.digits(), other.digits())
        {
            let scale = scale.max(other_scale);
            let precision = whole.max(other_whole) + scale;
            return (precision <= MAX_DECIMAL_DIGITS)
                .then(|| Self::scalar("Decimal", &[precision, scale]));
        }
        let is_wider = match (self.parts()?, other.parts()?) {
            (("Float32", _), ("Float64", _))
            | (("Date", _), ("Date32", _))
            | (("Date" | "Date32" | "DateTime", _), ("DateTime64", _))
            | (("UUID" | "FixedString", _), ("String", _)) => true,
            (("DateTime64", [digits, ..]), ("DateTime64", [more, ..])) => more > digits,
            (_, ("Float64", _)) => self.integer().is_some_and(|(_, bits)| bits <= 32),
            (_, ("String", _)) => self.digits().is_some(),
            _ => false,
        };
        is_wider.then(|| other.clone())
    }

    fn parts(&self) -> Option<(&str, &[String])> {
        let Self::Scalar { name, arguments, .. } = self else { return None };
        Some((name, arguments))
    }

    /// Whether it is signed, and its bits.
    fn integer(&self) -> Option<(bool, u32)> {
        integer(self.parts()?.0)
    }

    /// The digits before and after the point.
    fn digits(&self) -> Option<(u32, u32)> {
        let ("Decimal", [precision, scale]) = self.parts()? else {
            let (signed, bits) = self.integer()?;
            return Some(((bits - u32::from(signed)) * 30_103 / 100_000 + 1, 0));
        };
        let scale = scale.parse().ok()?;
        Some((precision.parse::<u32>().ok()?.checked_sub(scale)?, scale))
    }
}

fn integer(name: &str) -> Option<(bool, u32)> {
    let bits = name.strip_prefix("Int").or(name.strip_prefix("UInt"))?;
    let bits = [8, 16, 32, 64, 128, 256].into_iter().find(|known| known.to_string() == bits)?;
    Some((name.starts_with('I'), bits))
}

fn is_scalar(name: &str, arguments: &[&str], text: &str) -> bool {
    const NAMES: [&str; 13] = [
        "String",
        "FixedString",
        "Bool",
        "Float32",
        "Float64",
        "Decimal",
        "UUID",
        "IPv4",
        "IPv6",
        "Date",
        "Date32",
        "DateTime",
        "DateTime64",
    ];
    let is_zone = |text: &str| {
        let zone = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
        zone.is_some_and(|zone| {
            jiff::tz::TimeZone::get(zone).is_ok_and(|found| found.iana_name() == Some(zone))
        })
    };
    let is_number = |text: &str| text.parse().is_ok_and(|n: u16| n.to_string() == text);
    let arguments_fit = match (name, arguments) {
        ("DateTime", [zone]) => is_zone(zone),
        ("DateTime64", [digits, zone]) => is_number(digits) && is_zone(zone),
        ("DateTime64", [digits]) => is_number(digits),
        ("FixedString", [size]) => is_number(size) && *size != "0",
        ("Decimal", [precision, scale]) => {
            is_number(precision)
                && is_number(scale)
                && *precision != "0"
                && scale.parse::<u16>().ok() <= precision.parse().ok()
        }
        _ => arguments.is_empty(),
    };
    let calendar = Calendar::narrow_utc();
    (NAMES.contains(&name) || integer(name).is_some())
        && arguments_fit
        && TypeReader { calendar: &calendar, config: &Default::default() }.column(text).is_some()
}

impl Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar { name, arguments, nullable, low_cardinality } => {
                let wrap = |wrapper: &str, text: String, is_wrapped: bool| match is_wrapped {
                    true => format!("{wrapper}({text})"),
                    false => text,
                };
                let plain = match arguments.is_empty() {
                    true => name.clone(),
                    false => format!("{name}({})", arguments.join(", ")),
                };
                let text = wrap("Nullable", plain, *nullable);
                out.write_str(&wrap("LowCardinality", text, *low_cardinality))
            }
            Self::Array(items) => write!(out, "Array({items})"),
            Self::Map(keys, values) => write!(out, "Map({keys}, {values})"),
            Self::Tuple(elements) => {
                let element = |(name, kind): &(String, _)| format!("{} {kind}", sql::name(name));
                write!(
                    out,
                    "Tuple({})",
                    elements.iter().map(element).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Json => out.write_str("JSON"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Kind;

    #[test]
    fn types_widen_and_never_narrow() {
        for (column, declared, expected) in [
            ("Int32", "Int64", "Int64"),
            ("Int64", "Nullable(Int8)", "Nullable(Int64)"),
            ("UInt32", "Int8", "Int64"),
            ("Int64", "Decimal(5,2)", "Decimal(21, 2)"),
            ("Decimal(10, 2)", "Decimal(9, 4)", "Decimal(12, 4)"),
            ("Decimal(10, 2)", "String", "String"),
            ("Int64", "Float64", "Int64"),
            ("DateTime64(6, 'UTC')", "DateTime64(3, 'UTC')", "DateTime64(6, 'UTC')"),
            ("Array(Int8)", "Nullable(Array(Nullable(Int16)))", "Array(Nullable(Int16))"),
            ("LowCardinality(String)", "Nullable(Int8)", "LowCardinality(Nullable(String))"),
            ("Tuple(a Int8)", "Tuple(b Bool)", "Tuple(`a` Int8, `b` Nullable(Bool))"),
        ] {
            let widened = Kind::parse(column).unwrap().widened(&Kind::parse(declared).unwrap());
            assert_eq!(widened.to_string(), expected);
        }
    }

    #[test]
    fn text_that_is_more_than_a_type_is_refused() {
        for text in [
            "String DEFAULT 1",
            "Int8, x Int8",
            "Int7",
            "Int8(1)",
            "Decimal(2, 3)",
            "Decimal(0, 0)",
            "DateTime('UTC' || 'x')",
            "SimpleAggregateFunction(any, Int8)",
            "Array(",
            "",
        ] {
            assert_eq!(Kind::parse(text), None, "{text}");
        }
    }
}
