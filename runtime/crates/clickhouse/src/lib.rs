//! ClickHouse as rowmill's store. [`Catalog`] is what the engine writes to.

mod catalog;
mod cdc;
pub mod config;
pub mod dead_letter;
mod definition;
mod exactly_once;
pub mod guarantee;
mod identity;
pub mod load;
pub mod proposal;
mod requests;
mod table;
mod tables;

pub use catalog::{Catalog, CatalogSettings};
pub use definition::Definition;
pub use requests::{Client, SYNTAX_ERROR};
pub use table::Table;
pub use tables::{DryRun, Rules};
