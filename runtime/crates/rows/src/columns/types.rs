//! Reads a type as `system.columns` spells it, into an empty column of that type.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::column::{Column, JsonColumn, Strings, Tuple, Variant};
use super::scalar::Scalar;
use super::scalar::number::{Decimal, Integer};
use super::scalar::time::{self, TimeKind, TimeType};
use crate::mapping::ColumnConfig;

/// What the meaning of a time column depends on, besides its type.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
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

pub struct TypeReader<'a> {
    pub calendar: &'a Calendar,
    pub config: &'a ColumnConfig,
}

impl TypeReader<'_> {
    /// `None` if rowmill cannot write the type.
    pub fn column(&self, text: &str) -> Option<Column> {
        let (name, arguments) = split(text)?;
        let boxed = |text| self.column(text).map(Box::new);
        let array = |items| Some(Column::Array { ends: Vec::new(), items: Box::new(items?) });
        Some(match (name, arguments.as_slice()) {
            ("String", []) => Column::String(Strings::default()),
            ("Nullable", [inner]) => Column::Nullable { nulls: Vec::new(), inner: boxed(inner)? },
            ("LowCardinality", [inner]) => Column::LowCardinality(boxed(inner)?),
            ("SimpleAggregateFunction", [_, inner]) => self.column(inner)?,
            ("Array", [items]) => array(self.column(items))?,
            ("Map", [keys, values]) => {
                Column::Map { ends: Vec::new(), keys: boxed(keys)?, values: boxed(values)? }
            }
            ("Tuple", [_, ..]) => self.tuple(&arguments)?,
            ("Nested", [_, ..]) => array(self.tuple(&arguments))?,
            ("Point", []) => self.tuple(&["Float64", "Float64"])?,
            ("Ring" | "LineString" | "MultiPoint", []) => array(self.column("Point"))?,
            ("Polygon" | "MultiLineString", []) => array(self.column("Ring"))?,
            ("MultiPolygon", []) => array(self.column("Polygon"))?,
            ("Dynamic", _) => Column::Dynamic(Strings::default()),
            ("Variant", _) => {
                let choices = arguments.iter().map(|choice| self.column(choice));
                Column::Variant(Box::new(Variant::new(choices.collect::<Option<_>>()?)))
            }
            ("JSON", _) => {
                let typed = arguments.iter().filter(|hint| !hint.starts_with("SKIP "));
                let typed = typed.filter_map(|hint| split_name(hint));
                let paths = typed.map(|(path, kind)| Some((path, self.column(kind)?)));
                Column::Json(Box::new(JsonColumn::new(paths.collect::<Option<_>>()?)?))
            }
            _ => {
                let scalar = self.scalar(name, &arguments)?;
                Column::Fixed { width: scalar.width(), scalar, data: Vec::new() }
            }
        })
    }

    fn tuple(&self, elements: &[&str]) -> Option<Column> {
        let mut tuple = Tuple::default();
        for element in elements {
            let (name, kind) = split_name(element).unzip();
            tuple.names.extend(name);
            tuple.elements.push(self.column(kind.unwrap_or(element))?);
        }
        Some(Column::Tuple(Box::new(tuple)))
    }

    fn scalar(&self, name: &str, arguments: &[&str]) -> Option<Scalar> {
        let calendar = if self.calendar.wide { time::WIDE_CALENDAR } else { time::NARROW_CALENDAR };
        let time = |kind, digits: &str, bytes, range| {
            let digits = digits.parse().ok().filter(|digits| *digits <= 9)?;
            let (unit, format) =
                (self.config.epoch_unit, self.config.time_format.as_deref().map(Into::into));
            Some(Scalar::Time(Box::new(TimeType { kind, digits, bytes, range, unit, format })))
        };
        let zoned = |zone: &[&str]| {
            let name = match zone {
                [quoted] => unquote(quoted)?.0,
                _ => self.calendar.server_zone.clone(),
            };
            TimeZone::get(&name).ok().map(TimeKind::DateTime)
        };
        Some(match (name, arguments) {
            ("Float64", []) => Scalar::Float64,
            ("Float32", []) => Scalar::Float32,
            ("BFloat16", []) => Scalar::BFloat16,
            ("Bool", []) => Scalar::Bool,
            ("UUID", []) => Scalar::Uuid,
            ("IPv4", []) => Scalar::Ipv4,
            ("IPv6", []) => Scalar::Ipv6,
            ("FixedString", [bytes]) => Scalar::FixedString(bytes.parse().ok()?),
            ("Decimal", [precision, scale]) => {
                Scalar::Decimal(Decimal::new(precision.parse().ok()?, scale.parse().ok()?)?)
            }
            ("Date", []) => time(TimeKind::Date, "0", 2, time::DATE_RANGE)?,
            ("Date32", []) => time(TimeKind::Date, "0", 4, calendar)?,
            ("DateTime", zone) => time(zoned(zone)?, "0", 4, time::DATETIME_RANGE)?,
            ("DateTime64", [digits, zone @ ..]) => time(zoned(zone)?, digits, 8, calendar)?,
            ("Time", []) => time(TimeKind::Time, "0", 4, time::TIME_RANGE)?,
            ("Time64", [digits]) => time(TimeKind::Time, digits, 8, time::TIME_RANGE)?,
            ("Enum8" | "Enum16", members) => {
                let members = members.iter().map(|member| {
                    let (name, rest) = unquote(member)?;
                    Some((name, rest.trim_start_matches([' ', '=']).parse().ok()?))
                });
                let bytes = if name == "Enum8" { 1 } else { 2 };
                Scalar::Enum { bytes, members: Arc::new(members.collect::<Option<_>>()?) }
            }
            _ => {
                let bits: usize = name.trim_start_matches('U').strip_prefix("Int")?.parse().ok()?;
                let signed = !name.starts_with('U');
                (bits <= 256).then_some(Scalar::Integer(Integer { bytes: bits / 8, signed }))?
            }
        })
    }
}

/// The type of a column's values.
pub fn without_wrappers(text: &str) -> &str {
    match split(text).as_ref().map(|(name, arguments)| (*name, arguments.as_slice())) {
        Some(("LowCardinality", [inner]) | ("SimpleAggregateFunction", [_, inner])) => {
            without_wrappers(inner)
        }
        _ => text,
    }
}

/// `Name(a, b)` as its name and its arguments.
pub fn split(text: &str) -> Option<(&str, Vec<&str>)> {
    let Some((name, list)) = text.split_once('(') else { return Some((text, Vec::new())) };
    let list = list.strip_suffix(')')?;
    let (mut arguments, mut start, mut at, mut depth) = (Vec::new(), 0, 0, 0);
    while let Some(byte) = list.as_bytes().get(at) {
        at += 1;
        match byte {
            b'\'' | b'`' | b'"' => at = list.len() - unquote(&list[at - 1..])?.1.len(),
            b'(' => depth += 1,
            b')' => depth -= 1,
            b',' if depth == 0 => {
                arguments.push(list[start..at - 1].trim());
                start = at;
            }
            _ => {}
        }
    }
    arguments.extend(Some(list[start..].trim()).filter(|last| !last.is_empty()));
    Some((name, arguments))
}

/// `name Type` as its parts. `None` for a bare type, or a `setting=value`.
pub fn split_name(element: &str) -> Option<(String, &str)> {
    if element.starts_with(['`', '"']) {
        return unquote(element).map(|(name, kind)| (name, kind.trim_start()));
    }
    let (name, kind) = element.split_once(' ')?;
    (!name.contains(['(', '=']) && !kind.starts_with('=')).then(|| (name.to_owned(), kind))
}

/// The quoted text at the start of `text`, and what follows it.
pub fn unquote(text: &str) -> Option<(String, &str)> {
    let mut characters = text.chars();
    let quote = characters.next()?;
    let mut plain = String::new();
    loop {
        plain.push(match characters.next()? {
            '\\' => match characters.next()? {
                'n' => '\n',
                't' => '\t',
                'r' => '\r',
                'b' => '\u{8}',
                'f' => '\u{c}',
                '0' => '\0',
                other => other,
            },
            end if end == quote => return Some((plain, characters.as_str())),
            other => other,
        });
    }
}
