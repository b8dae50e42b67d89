//! Which declarable type widens to which.

use super::declared::MAX_DECIMAL_DIGITS;
use super::tree::{Element, Type};

/// With more, the 64 bits of a DateTime64 do not reach the year 9999.
const MAX_CALENDAR_DIGITS: u8 = 7;

impl Type {
    /// A type that holds every value of both. Where there is none it stays, and each value is checked.
    pub fn widened(&self, other: &Self) -> Self {
        self.widened_within(other, MAX_CALENDAR_DIGITS)
    }

    /// The same for a column that holds nothing yet, whose times may give up range for digits.
    pub fn merged(&self, other: &Self) -> Self {
        self.widened_within(other, u8::MAX)
    }

    fn widened_within(&self, other: &Self, time_digits: u8) -> Self {
        let wider = |one: &Self, other: &Self| one.widened_within(other, time_digits);
        match (self, other) {
            (Self::Array(items), Self::Array(others)) => Self::Array(wider(items, others).into()),
            (Self::Map(keys, values), Self::Map(_, others)) => {
                Self::Map(keys.clone(), wider(values, others).into())
            }
            (Self::Tuple(elements), Self::Tuple(others)) => {
                let mut all = elements.clone();
                for other in others.iter().cloned() {
                    match all.iter_mut().find(|known| known.name == other.name) {
                        Some(known) => known.kind = wider(&known.kind, &other.kind),
                        None => all.push(Element { kind: other.kind.with_null(true), ..other }),
                    }
                }
                Self::Tuple(all)
            }
            _ if self.is_container() || other.is_container() => self.clone(),
            _ => {
                let wider = self.wider_scalar(other, time_digits).unwrap_or_else(|| self.clone());
                wider.with_null(self.is_nullable() || other.is_nullable())
            }
        }
    }

    fn wider_scalar(&self, other: &Self, time_digits: u8) -> Option<Self> {
        use Type::*;
        let is_wider = match (self.plain(), other.plain()) {
            (&Integer { signed, bits }, &Integer { signed: other_signed, bits: other_bits }) => {
                let is_signed = signed || other_signed;
                let needs = |signed, bits| if signed == is_signed { bits } else { bits * 2 };
                let bits = needs(signed, bits).max(needs(other_signed, other_bits));
                return (bits <= 256).then_some(Integer { signed: is_signed, bits });
            }
            // The server cannot cast these.
            (Integer { bits: 128.., .. }, Decimal { .. }) => false,
            (Integer { .. } | Decimal { .. }, Integer { .. } | Decimal { .. }) => {
                let ((whole, scale), (other_whole, other_scale)) =
                    (self.digits()?, other.digits()?);
                let scale = scale.max(other_scale);
                let precision = whole.max(other_whole).saturating_add(scale);
                return (precision <= MAX_DECIMAL_DIGITS).then_some(Decimal { precision, scale });
            }
            // Not a FixedString, which would lose its last zero bytes.
            (Uuid | Integer { .. } | Decimal { .. }, String)
            | (Float32 | Integer { bits: ..=32, .. }, Float64)
            | (Date, Date32)
            | (DateTime { .. }, DateTime64 { .. }) => true,
            // In other zones some days have no midnight, and the server moves 1970-01-01 by a day.
            (Date | Date32, DateTime64 { zone, .. }) if zone.as_deref() != Some("UTC") => false,
            (Date, DateTime64 { .. }) => true,
            (Date32, DateTime64 { digits, .. }) => *digits <= time_digits,
            (DateTime64 { digits, .. }, DateTime64 { digits: more, .. }) => {
                more > digits && *more <= time_digits
            }
            _ => false,
        };
        is_wider.then(|| other.clone())
    }

    /// The digits before and after the point.
    fn digits(&self) -> Option<(u8, u8)> {
        match *self.plain() {
            Self::Decimal { precision, scale } => Some((precision.checked_sub(scale)?, scale)),
            Self::Integer { signed, bits } => {
                let magnitude_bits = f64::from(bits - u16::from(signed));
                Some(((magnitude_bits * std::f64::consts::LOG10_2) as u8 + 1, 0))
            }
            _ => None,
        }
    }
}
