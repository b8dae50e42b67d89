//! Takes a document's fields to their columns.

mod keys;
mod nested;
mod row;
mod unknown;

pub use row::Filler;
pub use unknown::UnknownFields;
