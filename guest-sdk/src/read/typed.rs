//! A source's values as the type that a transform asks for.

use serde::Deserialize;

use super::error::Result;
use super::source::Source;
use super::value::Value;
use crate::error::{self, Error};

pub(crate) const EMPTY: &str = "the message is empty";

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
    mut each: impl FnMut(T) -> error::Result<()>,
) -> error::Result<()> {
    if source.at_end() {
        return Err(Error::new(EMPTY));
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
