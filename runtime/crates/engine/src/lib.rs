//! The way of a message, with no network: chunk → [`mill`] → lane → batch → [`store`] → ack.
//!
//! [`pipeline`] joins the steps. What they need of the world is three traits: a source's
//! [`Receipt`](chunk::Receipt), a [`Store`](store::Store), and a
//! [`DeadLetterSink`](dead_letter::DeadLetterSink).

pub mod budget;
pub mod chunk;
pub mod control;
pub mod dead_letter;
mod delivery;
pub mod failure;
pub mod flood;
mod flood_watch;
pub mod flush;
mod lanes;
pub mod list;
pub mod mill;
pub mod pipeline;
pub mod retry;
mod review;
#[cfg(test)]
mod simulation;
pub mod status;
pub mod store;
pub mod telemetry;
mod verdicts;
