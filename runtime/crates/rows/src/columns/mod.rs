//! The one column writer: documents of any format become checked, typed columns.
//!
//! A table's columns compile into a [`Plan`], and each worker fills its own [`Rows`] from it.

mod column;
mod describe;
mod dynamic;
mod fields;
mod filler;
mod fit;
pub mod frames;
mod json;
mod json_shape;
mod metadata;
mod native;
mod plan;
mod preview;
mod read;
mod render;
mod rows;
mod scalar;
#[cfg(test)]
mod tests;
mod types;
mod variant;

pub use metadata::{MESSAGE_ID, PUBLISH_TIME, ROW_INDEX};
pub use plan::{ColumnDefinition, DefaultKind, Plan};
pub use preview::{ShownRow, is_metadata};
pub use rows::Rows;
pub use types::{Calendar, TypeReader, split, split_name, unquote};
