//! MessagePack, item by item, with two extension types for what it cannot hold exactly.

use rmp::{Marker, encode};

use crate::records::take;

/// A number of any size, as the digits that JSON would use.
const NUMBER: i8 = 1;
/// A time: one byte of [`Clock`], one of [`Time::digits`], eight of ticks, then the text.
const TIME: i8 = 2;

/// A scalar, or the head of a container with its number of entries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item<'a> {
    Nil,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float32(f32),
    Float64(f64),
    /// Should be UTF-8; whoever needs that checks it.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Number(&'a [u8]),
    /// A time, and the same in ISO 8601.
    Time(Time, &'a [u8]),
    Array(u32),
    Map(u32),
}

/// A value of one of Avro's logical types for dates and times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time {
    pub clock: Clock,
    /// A tick is 10^-digits seconds.
    pub digits: u8,
    pub ticks: i64,
}

/// What a [`Time`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// Ticks since 1970 in UTC.
    Instant = 1,
    /// Ticks since 1970 on a wall clock in no stated zone.
    Local = 2,
    /// Days since 1970.
    Date = 3,
    /// Ticks since midnight.
    TimeOfDay = 4,
}

impl<'a> Item<'a> {
    /// Reads the next item. `None` means that the input is cut short or not MessagePack.
    #[inline(always)]
    pub fn read(input: &mut &'a [u8]) -> Option<Self> {
        macro_rules! number {
            ($type:ty) => {
                <$type>::from_be_bytes(take(input)?)
            };
        }
        macro_rules! bytes {
            ($length:expr) => {{
                let length = $length as usize;
                input.split_off(..length)?
            }};
        }
        Some(match Marker::from_u8(number!(u8)) {
            Marker::Null => Self::Nil,
            Marker::True => Self::Bool(true),
            Marker::False => Self::Bool(false),
            Marker::FixPos(value) => Self::UInt(value.into()),
            Marker::U8 => Self::UInt(number!(u8).into()),
            Marker::U16 => Self::UInt(number!(u16).into()),
            Marker::U32 => Self::UInt(number!(u32).into()),
            Marker::U64 => Self::UInt(number!(u64)),
            Marker::FixNeg(value) => Self::Int(value.into()),
            Marker::I8 => Self::Int(number!(i8).into()),
            Marker::I16 => Self::Int(number!(i16).into()),
            Marker::I32 => Self::Int(number!(i32).into()),
            Marker::I64 => Self::Int(number!(i64)),
            Marker::F32 => Self::Float32(number!(f32)),
            Marker::F64 => Self::Float64(number!(f64)),
            Marker::FixStr(length) => Self::Text(bytes!(length)),
            Marker::Str8 => Self::Text(bytes!(number!(u8))),
            Marker::Str16 => Self::Text(bytes!(number!(u16))),
            Marker::Str32 => Self::Text(bytes!(number!(u32))),
            Marker::Bin8 => Self::Bytes(bytes!(number!(u8))),
            Marker::Bin16 => Self::Bytes(bytes!(number!(u16))),
            Marker::Bin32 => Self::Bytes(bytes!(number!(u32))),
            Marker::FixArray(length) => Self::Array(length.into()),
            Marker::Array16 => Self::Array(number!(u16).into()),
            Marker::Array32 => Self::Array(number!(u32)),
            Marker::FixMap(length) => Self::Map(length.into()),
            Marker::Map16 => Self::Map(number!(u16).into()),
            Marker::Map32 => Self::Map(number!(u32)),
            Marker::FixExt1 => Self::extension(1, input)?,
            Marker::FixExt2 => Self::extension(2, input)?,
            Marker::FixExt4 => Self::extension(4, input)?,
            Marker::FixExt8 => Self::extension(8, input)?,
            Marker::FixExt16 => Self::extension(16, input)?,
            Marker::Ext8 => Self::extension(number!(u8).into(), input)?,
            Marker::Ext16 => Self::extension(number!(u16).into(), input)?,
            Marker::Ext32 => Self::extension(number!(u32), input)?,
            Marker::Reserved => return None,
        })
    }

    fn extension(length: u32, input: &mut &'a [u8]) -> Option<Self> {
        let kind = i8::from_le_bytes(take(input)?);
        let mut data = input.split_off(..length as usize)?;
        match kind {
            NUMBER => Some(Self::Number(data)),
            TIME => {
                let [clock, digits @ 0..=9] = take(&mut data)? else { return None };
                let clocks = [Clock::Instant, Clock::Local, Clock::Date, Clock::TimeOfDay];
                let clock = clocks.into_iter().find(|known| *known as u8 == clock)?;
                let ticks = i64::from_le_bytes(take(&mut data)?);
                Some(Self::Time(Time { clock, digits, ticks }, data))
            }
            _ => None,
        }
    }

    /// Appends the item. A container's head always takes five bytes, for [`set_length`].
    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>) {
        fn put<const N: usize>(out: &mut Vec<u8>, marker: Marker, bytes: [u8; N]) {
            out.push(marker.to_u8());
            out.extend_from_slice(&bytes);
        }
        let length = |bytes: &[u8]| bytes.len() as u32;
        // Writing to a `Vec` cannot fail.
        match self {
            Self::Nil => put(out, Marker::Null, []),
            Self::Bool(value) => put(out, if value { Marker::True } else { Marker::False }, []),
            Self::Int(value) => put(out, Marker::I64, value.to_be_bytes()),
            Self::UInt(value) => put(out, Marker::U64, value.to_be_bytes()),
            Self::Float32(value) => put(out, Marker::F32, value.to_be_bytes()),
            Self::Float64(value) => put(out, Marker::F64, value.to_be_bytes()),
            Self::Array(entries) => put(out, Marker::Array32, entries.to_be_bytes()),
            Self::Map(entries) => put(out, Marker::Map32, entries.to_be_bytes()),
            Self::Text(text) => {
                put(out, Marker::Str32, length(text).to_be_bytes());
                out.extend_from_slice(text);
            }
            Self::Bytes(bytes) => _ = encode::write_bin(out, bytes),
            Self::Number(digits) => {
                _ = encode::write_ext_meta(out, length(digits), NUMBER);
                out.extend_from_slice(digits);
            }
            Self::Time(time, text) => {
                _ = encode::write_ext_meta(out, 10 + length(text), TIME);
                out.extend_from_slice(&[time.clock as u8, time.digits]);
                out.extend_from_slice(&time.ticks.to_le_bytes());
                out.extend_from_slice(text);
            }
        }
    }
}

/// Corrects the number of entries in the container whose head was written at `head`.
#[inline]
pub fn set_length(out: &mut [u8], head: usize, entries: u32) {
    out[head + 1..head + 5].copy_from_slice(&entries.to_be_bytes());
}
