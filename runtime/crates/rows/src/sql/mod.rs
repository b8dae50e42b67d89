//! SQL as text: writing it safely, and cutting it up to be read.

mod quote;
pub(crate) mod terms;

pub(crate) use quote::unquote;
pub use quote::{json, like_pattern, name, names, string, table};
