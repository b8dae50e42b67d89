//! ClickHouse's types as one tree. No other module reads or writes a type's text.

mod aliases;
mod declared;
mod parse;
mod print;
#[cfg(test)]
mod tests;
mod tree;
mod widen;

pub use tree::{Element, JsonHint, Type};
