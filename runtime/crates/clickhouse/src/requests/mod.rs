//! ClickHouse over HTTP: queries, inserts, and what their errors mean.

mod address;
mod client;
mod connector;
mod errors;
mod external;
mod fence;
mod insert;
mod profile;
mod remembered;
mod replicas;
mod running;
mod settings;

pub use client::{Client, Server};
pub use errors::{
    ACCESS_DENIED, SYNTAX_ERROR, UNFIT_COLUMN, UNKNOWN_TABLE, of_constraint, without_calls,
};
pub use external::EXTERNAL_TABLE;
pub use running::ALREADY_RUNNING;
