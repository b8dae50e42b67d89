//! Google Pub/Sub, directly on gRPC: pulling with leases, schemas, and publishing.

mod acks;
mod client;
mod deliveries;
mod encodings;
mod grpc;
mod lease;
mod permissions;
pub mod proto;
mod refusal;
mod source;
mod stream;

pub use client::Client;
pub use lease::Leases;
pub use source::{Intake, Subscription};
