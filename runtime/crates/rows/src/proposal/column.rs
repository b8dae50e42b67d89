//! What both kinds of proposal are made of.

use crate::types::Type;

/// A column's name and type.
pub type Column = (String, Type);

/// An array with nulls among its containers is kept as JSON text, which alone holds it exactly.
pub fn array(items: Type, has_nulls: bool) -> Type {
    match has_nulls && items.is_container() {
        true => Type::String,
        false => Type::Array(items.with_null(has_nulls).into()),
    }
}
