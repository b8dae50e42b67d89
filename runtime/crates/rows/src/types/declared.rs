//! The types that a transform may declare.

use jiff::tz::TimeZone;

use super::tree::{Element, Type};

const MAX_DEPTH: usize = 16;
pub(super) const MAX_DECIMAL_DIGITS: u8 = 76;

impl Type {
    /// The type that a column gets when it is declared as this one. `None` if it may not be.
    ///
    /// The result is safe to print into SQL: of its source's text it has only names, in quotes.
    pub fn declarable(&self) -> Option<Self> {
        self.declarable_at(0)
    }

    fn declarable_at(&self, depth: usize) -> Option<Self> {
        let inner = |kind: &Self| kind.declarable_at(depth + 1);
        Some(match self {
            _ if depth == MAX_DEPTH => return None,
            Self::Nullable(kind) => inner(kind)?.with_null(true),
            Self::LowCardinality(kind) => {
                let text = inner(kind).filter(|kind| *kind.plain() == Self::String)?;
                Self::LowCardinality(text.values().clone().into())
            }
            Self::Array(items) => Self::Array(inner(items)?.into()),
            Self::Map(keys, values) => {
                let keys = inner(keys).filter(|keys| !keys.is_container())?.with_null(false);
                Self::Map(keys.into(), inner(values)?.into())
            }
            Self::Tuple(elements) => {
                let mut all: Vec<Element> = Vec::new();
                for Element { name, kind, .. } in elements {
                    let is_new = all.iter().all(|known| known.name != *name);
                    let name = name.as_deref().filter(|name| is_new && !name.is_empty())?;
                    all.push(Element::named(name, inner(kind)?));
                }
                Self::Tuple(all)
            }
            _ => self.is_declarable_leaf().then(|| self.clone())?,
        })
    }

    fn is_declarable_leaf(&self) -> bool {
        let is_zone = |zone: &str| TimeZone::get(zone).is_ok_and(|it| it.iana_name() == Some(zone));
        match self {
            Self::Integer { .. } | Self::Float32 | Self::Float64 | Self::Bool | Self::String => {
                true
            }
            Self::Uuid | Self::Ipv4 | Self::Ipv6 | Self::Date | Self::Date32 => true,
            Self::Json(hints) => hints.is_empty(),
            Self::FixedString(bytes) => (1..=u16::MAX.into()).contains(bytes),
            Self::Decimal { precision, scale } => {
                (1..=MAX_DECIMAL_DIGITS).contains(precision) && scale <= precision
            }
            Self::DateTime { zone } => zone.as_deref().is_none_or(is_zone),
            Self::DateTime64 { digits, zone } => {
                *digits <= 9 && zone.as_deref().is_none_or(is_zone)
            }
            _ => false,
        }
    }
}
