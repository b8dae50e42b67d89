//! A Pub/Sub server with roles and fault switches, and a client for it or any emulator.

mod ack_id;
mod client;
mod faults;
mod grpc;
mod iam;
mod limits;
pub mod proto;
mod queue;
mod registry;
mod rest;
mod server;
mod service;
mod stream;
mod subscription;

use anyhow::Result;

pub use client::{Client, SubscriptionOptions};
pub use faults::Faults;
pub use iam::Role;
pub use proto::{Encoding, PubsubMessage as Message};
pub use queue::Counters;
pub use server::Server;

/// Pub/Sub for a test that needs neither faults nor counters.
pub enum Emulator {
    External(Client),
    Own(Server),
}

impl Emulator {
    /// Uses the emulator at `DEVSTACK_PUBSUB_HOST` if that is set, else starts a [`Server`].
    pub async fn start() -> Result<Self> {
        Ok(match std::env::var("DEVSTACK_PUBSUB_HOST") {
            Ok(host) => Self::External(Client::new(&host)?),
            Err(_) => Self::Own(Server::start().await?),
        })
    }

    pub fn client(&self) -> &Client {
        match self {
            Self::External(client) => client,
            Self::Own(server) => server.client(),
        }
    }
}
