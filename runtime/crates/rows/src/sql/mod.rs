//! SQL as text: writing it safely, and cutting it up to be read.

mod quote;
pub mod terms;

pub use quote::{json, like_pattern, name, names, string, table, unquote};
