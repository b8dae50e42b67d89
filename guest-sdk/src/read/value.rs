//! Gives tokens to serde's visitors.
//!
//! As in a column, text may hold a number or a bool, and a number may be read as text. A time is its
//! text, as it would be in JSON, unless the type asks for a number.

use std::str::FromStr;

use serde::de::value::{MapAccessDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeSeed, Error as _, IntoDeserializer, Unexpected, Visitor};

use super::error::{ReadError, Result};
use super::json::unescape;
use super::number;
use super::source::{Cursor, Source, Token};

/// As for a message that has no transform.
const MAX_DEPTH: u32 = 200;

/// A value whose first token has been read.
pub(super) struct Value<'a, 'de, S> {
    source: &'a mut S,
    token: Token<'de>,
    depth: u32,
}

impl<'a, 'de, S: Source<'de>> Value<'a, 'de, S> {
    #[inline(always)]
    pub fn next(source: &'a mut S, depth: u32) -> Result<Self> {
        Ok(Self { token: source.token()?, source, depth })
    }

    pub fn is_array(&self) -> bool {
        matches!(self.token, Token::Array(_))
    }

    /// What a type gets when it is not the token that the type asked for.
    #[inline(never)]
    fn visit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.token {
            Token::Null => visitor.visit_unit(),
            Token::Bool(value) => visitor.visit_bool(value),
            Token::Int(value) => visitor.visit_i64(value),
            Token::UInt(value) => visitor.visit_u64(value),
            Token::Float32(value) => visitor.visit_f32(value),
            Token::Float64(value) => visitor.visit_f64(value),
            Token::Number(digits) => number::visit_any(digits, visitor),
            Token::Text(text) | Token::Time(_, text) => visitor.visit_borrowed_str(text),
            Token::Escaped(quoted) => visitor.visit_string(unescape(quoted)?),
            // `Vec<u8>` and `serde_json::Value` take no bytes, and every type for bytes takes these.
            Token::Bytes(bytes) => visitor.visit_seq(SeqDeserializer::new(bytes.iter().copied())),
            Token::Array(cursor) => self.all(cursor, |items| visitor.visit_seq(items)),
            Token::Map(cursor) => self.all(cursor, |entries| visitor.visit_map(entries)),
        }
    }

    #[inline(always)]
    fn all<T>(
        self,
        cursor: Cursor,
        read: impl FnOnce(&mut Entries<'a, 'de, S>) -> Result<T>,
    ) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(ReadError::new(format_args!("it nests past {MAX_DEPTH} levels")));
        }
        let is_array = self.is_array();
        let (source, depth) = (self.source, self.depth + 1);
        let mut entries = Entries { source, depth, cursor, ended: false, count: 0, key: "" };
        let value = read(&mut entries)?;
        let Entries { source, cursor, ended, .. } = &mut entries;
        let has_more = !*ended
            && if is_array {
                source.next_item(cursor)?
            } else {
                source.next_key(cursor)?.is_some()
            };
        if has_more { Err(ReadError::new("it has too many entries")) } else { Ok(value) }
    }

    /// `is_valid` sees what was parsed from text.
    #[inline(always)]
    fn parse<T: FromStr, V: Visitor<'de>>(
        self,
        visitor: V,
        is_valid: impl FnOnce(&T) -> bool,
        visit: impl FnOnce(V, T) -> Result<V::Value>,
    ) -> Result<V::Value> {
        let (text, unexpected) = match self.token {
            Token::Number(digits) => (digits, Unexpected::Other(digits)),
            Token::Text(text) => (text, Unexpected::Str(text)),
            Token::Time(time, _) => return visitor.visit_i64(time.ticks),
            _ => return self.visit(visitor),
        };
        match text.parse().ok().filter(is_valid) {
            Some(value) => visit(visitor, value),
            None => Err(ReadError::invalid_value(unexpected, &visitor)),
        }
    }
}

macro_rules! parsed {
    ($is_valid:expr, $($method:ident => $visit:ident),*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            self.parse(visitor, $is_valid, V::$visit)
        }
    )*};
}

macro_rules! same_as {
    ($target:ident: $($method:ident)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            self.$target(visitor)
        }
    )*};
}

impl<'de, S: Source<'de>> de::Deserializer<'de> for Value<'_, 'de, S> {
    type Error = ReadError;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.token {
            Token::Number(digits) | Token::Text(digits) if number::is_decimal::<V::Value>() => {
                number::visit_decimal(digits, visitor)
            }
            Token::Float32(value) if number::becomes_null::<V::Value>(value.into()) => {
                visitor.visit_string(value.to_string())
            }
            Token::Float64(value) if number::becomes_null::<V::Value>(value) => {
                visitor.visit_string(value.to_string())
            }
            _ => self.visit(visitor),
        }
    }

    parsed! {
        |_| true, deserialize_bool => visit_bool,
        deserialize_i8 => visit_i8, deserialize_i16 => visit_i16, deserialize_i32 => visit_i32,
        deserialize_i64 => visit_i64, deserialize_i128 => visit_i128,
        deserialize_u8 => visit_u8, deserialize_u16 => visit_u16, deserialize_u32 => visit_u32,
        deserialize_u64 => visit_u64, deserialize_u128 => visit_u128
    }
    parsed! { |value: &f64| value.is_finite(), deserialize_f64 => visit_f64 }

    #[inline]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.token {
            Token::Float64(value) if value.is_finite() && (value as f32).is_infinite() => {
                Err(ReadError::invalid_value(Unexpected::Float(value), &visitor))
            }
            _ => self.parse(visitor, |value: &f32| value.is_finite(), V::visit_f32),
        }
    }

    #[inline(always)]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.token {
            _ if number::is_decimal::<V::Value>() => self.deserialize_any(visitor),
            Token::Text(text) | Token::Number(text) => visitor.visit_borrowed_str(text),
            Token::Int(value) => visitor.visit_string(value.to_string()),
            Token::UInt(value) => visitor.visit_string(value.to_string()),
            Token::Float32(value) => visitor.visit_string(value.to_string()),
            Token::Float64(value) => visitor.visit_string(value.to_string()),
            Token::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            _ => self.visit(visitor),
        }
    }

    same_as! { deserialize_str: deserialize_string deserialize_identifier deserialize_char }
    same_as! { deserialize_bytes: deserialize_byte_buf }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.token {
            Token::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            _ => self.visit(visitor),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.token {
            Token::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.token {
            Token::Text(name) => visitor.visit_enum(name.into_deserializer()),
            Token::Escaped(quoted) => visitor.visit_enum(unescape(quoted)?.into_deserializer()),
            Token::Map(cursor) => {
                self.all(cursor, |entries| visitor.visit_enum(MapAccessDeserializer::new(entries)))
            }
            _ => self.visit(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.token {
            Token::Array(_) | Token::Map(_) => self.visit(visitor),
            _ => visitor.visit_unit(),
        }
    }

    serde::forward_to_deserialize_any! { unit unit_struct seq tuple tuple_struct map struct }
}

/// The inside of an array or a map.
struct Entries<'a, 'de, S> {
    source: &'a mut S,
    depth: u32,
    cursor: Cursor,
    ended: bool,
    /// The items read and the last key, for an error's path.
    count: usize,
    key: &'de str,
}

impl<'de, S: Source<'de>> de::SeqAccess<'de> for Entries<'_, 'de, S> {
    type Error = ReadError;

    #[inline]
    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        self.ended = self.ended || !self.source.next_item(&mut self.cursor)?;
        if self.ended {
            return Ok(None);
        }
        self.count += 1;
        let item = seed.deserialize(Value::next(self.source, self.depth)?);
        item.map(Some).map_err(|error| error.within(format_args!("[{}]", self.count - 1)))
    }
}

impl<'de, S: Source<'de>> de::MapAccess<'de> for Entries<'_, 'de, S> {
    type Error = ReadError;

    #[inline(always)]
    fn next_key_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        let key = if self.ended { None } else { self.source.next_key(&mut self.cursor)? };
        self.ended = key.is_none();
        let Some(token) = key else { return Ok(None) };
        if let Token::Text(key) | Token::Escaped(key) = token {
            self.key = key;
        }
        seed.deserialize(Value { source: self.source, token, depth: self.depth }).map(Some)
    }

    #[inline]
    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value> {
        let value = seed.deserialize(Value::next(self.source, self.depth)?);
        value.map_err(|error| error.within(format_args!(".{}", self.key)))
    }
}
