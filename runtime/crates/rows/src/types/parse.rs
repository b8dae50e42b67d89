//! From text to the tree.

use anyhow::Result;
use serde::{Deserialize, Deserializer};

use super::aliases;
use super::tree::{BARE, Element, JsonHint, Type};
use crate::sql::terms::{self, Term};
use crate::sql::unquote;

impl Type {
    /// Reads a type as `system.columns` spells it. Any other text is [`Type::Unknown`].
    pub fn parse(text: &str) -> Self {
        let read = terms::parse(text).and_then(|terms| Parser { aliases: false }.read(&terms));
        read.unwrap_or_else(|_| Self::Unknown(text.into()))
    }

    /// Reads a type as a `CREATE TABLE` may spell it.
    pub(crate) fn from_sql(terms: &[Term]) -> Result<Self> {
        Parser { aliases: true }.read(terms)
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self::parse(&String::deserialize(input)?))
    }
}

struct Parser {
    aliases: bool,
}

impl Parser {
    fn read(&self, terms: &[Term]) -> Result<Type> {
        let unknown = || Type::Unknown(terms::text(terms).into());
        let mut words: Vec<_> = terms.iter().collect();
        let list = (1..words.len()).find(|at| words[*at].text.starts_with('('));
        let items = list.and_then(|at| words.remove(at).items.as_deref()).unwrap_or_default();
        let mut arguments: Vec<_> = items.iter().map(|item| terms::text(item)).collect();
        let name = match &words[..] {
            [name] if !self.aliases => name.text.to_owned(),
            [name, rest @ ..] if self.aliases && rest.iter().all(|it| aliases::is_modifier(it)) => {
                aliases::resolve(name, rest, &mut arguments)?
            }
            _ => return Ok(unknown()),
        };
        let boxed = |item: &[Term]| self.read(item).map(Box::new);
        Ok(match (name.as_str(), items) {
            ("Nullable", [inner]) => Type::Nullable(boxed(inner)?),
            ("LowCardinality", [inner]) => Type::LowCardinality(boxed(inner)?),
            ("SimpleAggregateFunction", [_, inner]) => Type::SimpleAggregateFunction {
                function: arguments[0].into(),
                inner: boxed(inner)?,
            },
            ("Array", [items]) => Type::Array(boxed(items)?),
            ("Map", [keys, values]) => Type::Map(boxed(keys)?, boxed(values)?),
            ("Tuple", [_, ..]) => Type::Tuple(self.each(items, Self::element)?),
            ("Nested", [_, ..]) => Type::Nested(self.each(items, Self::element)?),
            ("Variant", _) => Type::Variant(self.each(items, Self::read)?),
            ("JSON", _) => Type::Json(self.each(items, Self::hint)?),
            ("Dynamic", _) => {
                Type::Dynamic { settings: arguments.iter().map(|&it| it.into()).collect() }
            }
            ("Enum" | "Enum8" | "Enum16", _) => enumeration(&name, items).unwrap_or_else(unknown),
            _ => scalar(&name, &arguments).unwrap_or_else(unknown),
        })
    }

    fn each<T>(
        &self,
        items: &[Vec<Term>],
        read: fn(&Self, &[Term]) -> Result<T>,
    ) -> Result<Vec<T>> {
        items.iter().map(|item| read(self, item)).collect()
    }

    fn element(&self, terms: &[Term]) -> Result<Element> {
        let (name, kind) = match terms {
            [name, next, ..] if next.items.is_none() && !aliases::is_modifier(next) => {
                (Some(name), &terms[1..])
            }
            _ => (None, terms),
        };
        let is_quoted = name.is_some_and(Term::is_quoted_name);
        Ok(Element { name: name.map(Term::name), is_quoted, kind: self.read(kind)? })
    }

    fn hint(&self, terms: &[Term]) -> Result<JsonHint> {
        Ok(match terms {
            [name, next, ..] if !name.is("SKIP") && !next.is("=") => {
                JsonHint::Path(self.element(terms)?)
            }
            _ => JsonHint::Other(terms::text(terms).into()),
        })
    }
}

fn scalar(name: &str, arguments: &[&str]) -> Option<Type> {
    let zone = |arguments: &[&str]| match arguments {
        [] => Some(None),
        [zone] => string(zone).map(Some),
        _ => None,
    };
    Some(match (name, arguments) {
        ("FixedString", [bytes]) => Type::FixedString(bytes.parse().ok()?),
        ("Decimal", [precision, scale]) => {
            Type::Decimal { precision: precision.parse().ok()?, scale: scale.parse().ok()? }
        }
        ("DateTime", rest) => Type::DateTime { zone: zone(rest)? },
        ("DateTime64", [digits, rest @ ..]) => {
            Type::DateTime64 { digits: digits.parse().ok()?, zone: zone(rest)? }
        }
        ("Time64", [digits]) => Type::Time64 { digits: digits.parse().ok()? },
        (_, []) if let Some((_, bare)) = BARE.iter().find(|(known, _)| *known == name) => {
            bare.clone()
        }
        (_, []) => match name.split_once("Int")? {
            (sign @ ("" | "U"), bits @ ("8" | "16" | "32" | "64" | "128" | "256")) => {
                Type::Integer { signed: sign.is_empty(), bits: bits.parse().ok()? }
            }
            _ => return None,
        },
        _ => return None,
    })
}

/// A member without a number gets the one after its predecessor's.
fn enumeration(name: &str, items: &[Vec<Term>]) -> Option<Type> {
    let (mut members, mut number) = (Vec::new(), 0_i16);
    for item in items {
        number = match item.get(2..) {
            Some(digits) => String::from_iter(digits.iter().map(|term| term.text)).parse().ok()?,
            None => number.checked_add(1)?,
        };
        members.push((string(item[0].text)?, number));
    }
    let is_narrow = members.iter().all(|(_, number)| i8::try_from(*number).is_ok());
    let bits = if name == "Enum8" || (name == "Enum" && is_narrow) { 8 } else { 16 };
    Some(Type::Enum { bits, members })
}

/// What `text` holds, if it is one string and no more.
fn string(text: &str) -> Option<String> {
    let (plain, rest) = unquote(text)?;
    (text.starts_with('\'') && rest.is_empty()).then_some(plain)
}
