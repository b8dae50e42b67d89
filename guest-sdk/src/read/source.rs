//! The tokens that every format gives.

use super::error::Result;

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
