//! ClickHouse over HTTP: requests, table definitions, and the question behind exactly-once.

mod address;
mod client;
mod definition;
mod errors;
mod fence;
pub mod guarantee;
mod identity;
mod insert;
mod settings;
mod table;
mod tls;

pub use client::{Client, Server};
pub use definition::Definition;
pub use insert::{InsertFailure, Unsettled};
pub use table::Table;
