//! MessagePack as tokens. A cursor is the number of entries left.

use rowmill_abi::msgpack::Item;

use super::error::{ReadError, Result};
use super::source::{Cursor, Source, Token};

#[derive(Clone)]
pub(crate) struct MessagePack<'de>(pub &'de [u8]);

impl<'de> Source<'de> for MessagePack<'de> {
    fn token(&mut self) -> Result<Token<'de>> {
        let text = |bytes| str::from_utf8(bytes).map_err(ReadError::new);
        Ok(
            match Item::read(&mut self.0).ok_or_else(|| ReadError::new("malformed MessagePack"))? {
                Item::Nil => Token::Null,
                Item::Bool(value) => Token::Bool(value),
                Item::Int(value) => Token::Int(value),
                Item::UInt(value) => Token::UInt(value),
                Item::Float32(value) => Token::Float32(value),
                Item::Float64(value) => Token::Float64(value),
                Item::Text(bytes) => Token::Text(text(bytes)?),
                Item::Bytes(bytes) => Token::Bytes(bytes),
                Item::Number(digits) => Token::Number(text(digits)?),
                Item::Time(time, iso) => Token::Time(time, text(iso)?),
                Item::Array(entries) => Token::Array(entries),
                Item::Map(entries) => Token::Map(entries),
            },
        )
    }

    #[inline]
    fn next_item(&mut self, left: &mut Cursor) -> Result<bool> {
        let more = *left > 0;
        *left -= u32::from(more);
        Ok(more)
    }

    #[inline]
    fn next_key(&mut self, left: &mut Cursor) -> Result<Option<Token<'de>>> {
        self.next_item(left)?.then(|| self.token()).transpose()
    }

    fn at_end(&mut self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::Value;

    use super::*;

    fn read<T: DeserializeOwned>(item: Item) -> Option<T> {
        let mut bytes = Vec::new();
        item.write(&mut bytes);
        crate::read::one(&mut MessagePack(&bytes)).ok()
    }

    #[test]
    fn a_float_from_avro_is_kept_or_refused() {
        assert_eq!(read::<Value>(Item::Float64(f64::NAN)), Some("NaN".into()));
        assert_eq!(read::<Value>(Item::Float32(f32::NEG_INFINITY)), Some("-inf".into()));
        assert_eq!(read::<String>(Item::Float32(0.1)), Some("0.1".into()));
        assert_eq!(read::<f32>(Item::Float64(f64::INFINITY)), Some(f32::INFINITY));
        assert_eq!(read::<f32>(Item::Float64(1e300)), None);
    }
}
