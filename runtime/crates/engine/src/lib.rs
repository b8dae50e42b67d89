//! The way of a message, with no network: chunk → [`mill`] → batch → [`store`] → ack.
//!
//! [`pipeline`] joins the steps. What they need of the world is three traits: a source's
//! [`Receipt`](chunk::Receipt), a [`Store`](store::Store), and a
//! [`DeadLetterSink`](dead_letter::DeadLetterSink).

pub mod batcher;
pub mod budget;
pub mod chunk;
pub mod control;
pub mod dead_letter;
pub mod failure;
pub mod list;
pub mod mill;
pub mod pipeline;
pub mod retry;
pub mod store;
pub mod telemetry;
mod writer;
