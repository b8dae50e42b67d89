//! ClickHouse over HTTP: queries, inserts, and what their errors mean.

mod address;
mod client;
mod errors;
mod fence;
mod insert;
mod settings;
mod tls;

pub use client::{Client, Server};
