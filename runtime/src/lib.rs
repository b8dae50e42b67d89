//! rowmill moves messages from Google Pub/Sub through a WebAssembly transform into ClickHouse.
//!
//! A message's way is `pubsub` → `mill` (`decode` → `transform` → `columns`) → `batch` → `writer`
//! (`clickhouse`, `dead_letter`). `pipeline` joins them, and `docs/architecture.md` says why.

mod batch;
mod budget;
mod catalog;
mod chunk;
pub mod cli;
mod clickhouse;
mod columns;
pub mod config;
mod control;
mod dead_letter;
mod decode;
mod dlq;
mod failure;
mod http;
mod limits;
mod load;
mod managed;
mod message;
mod mill;
mod pipeline;
mod proposal;
mod protobuf;
mod pubsub;
mod push;
mod rejection;
mod samples;
mod services;
mod sql;
mod telemetry;
mod transform;
mod writer;
