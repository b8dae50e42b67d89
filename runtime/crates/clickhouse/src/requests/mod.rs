//! ClickHouse over HTTP: queries, inserts, and what their errors mean.

mod address;
mod client;
mod connector;
mod errors;
mod fence;
mod insert;
mod settings;

pub use client::{Client, Server};
pub use errors::{SYNTAX_ERROR, UNFIT_COLUMN};
