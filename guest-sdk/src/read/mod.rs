//! Reads any serde type from JSON, or from the MessagePack that rowmill makes of Avro.
//!
//! Both formats give the same tokens, so a type reads both alike. `serde_json` would not do for
//! JSON: it passes a number through a float before a decimal type sees it.

mod error;
mod json;
mod msgpack;
mod number;
mod tree;
mod value;

use serde::Deserialize;

use self::error::{ReadError, Result};
pub(crate) use self::json::Json;
pub(crate) use self::msgpack::MessagePack;
pub use self::tree::Tree;
use self::value::Value;

const EMPTY: &str = "the message is empty";

/// A scalar, or the start of a container.
#[derive(Clone, Copy)]
pub(crate) enum Token<'de> {
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float32(f32),
    Float64(f64),
    /// Digits in JSON's syntax.
    Number(&'de str),
    Text(&'de str),
    /// A JSON string that has escapes, with its quotes.
    Escaped(&'de str),
    Bytes(&'de [u8]),
    /// Ticks, and the same in ISO 8601.
    Time(rowmill_abi::msgpack::Time, &'de str),
    Array(Cursor),
    Map(Cursor),
}

/// A source's place in one container, in whatever terms suit the source.
pub(crate) type Cursor = u32;

pub(crate) trait Source<'de>: Clone {
    fn token(&mut self) -> Result<Token<'de>>;

    /// Moves to an array's next item. `false` ends the array.
    fn next_item(&mut self, array: &mut Cursor) -> Result<bool>;

    /// Moves to a map's next value and returns its key. `None` ends the map.
    fn next_key(&mut self, map: &mut Cursor) -> Result<Option<Token<'de>>>;

    fn at_end(&mut self) -> bool;
}

/// Reads the source's next value.
#[inline]
pub(crate) fn one<'de, T: Deserialize<'de>>(source: &mut impl Source<'de>) -> Result<T> {
    T::deserialize(Value::next(source, 0)?)
}

/// Calls `each` for every value in the source, and for every item of one that is an array, unless
/// the type itself reads that array.
#[inline]
pub(crate) fn each<'de, T: Deserialize<'de>>(
    mut source: impl Source<'de>,
    mut each: impl FnMut(T) -> crate::Result<()>,
) -> crate::Result<()> {
    if source.at_end() {
        return Err(crate::Error::new(EMPTY));
    }
    while !source.at_end() {
        let mut after_items = source.clone();
        let value = Value::next(&mut source, 0)?;
        if !value.is_array() {
            each(T::deserialize(value)?)?;
            continue;
        }
        // Items come first, because serde would also fill a struct's fields from them.
        match one::<Vec<T>>(&mut after_items) {
            Ok(items) if !items.is_empty() => {
                items.into_iter().try_for_each(&mut each)?;
                source = after_items;
            }
            items => each(T::deserialize(value).map_err(|error| items.err().unwrap_or(error))?)?,
        }
    }
    Ok(())
}
