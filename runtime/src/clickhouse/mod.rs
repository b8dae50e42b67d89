//! ClickHouse over HTTP: requests, table definitions, and the question behind exactly-once.

mod client;
mod errors;
mod fence;
pub mod guarantee;
mod identity;
mod password;
mod settings;
mod table;
mod tls;

pub use client::{Client, InsertFailure, Server, Unsettled};
pub use table::{Definition, Table};
