//! Checks that the devstack behaves as the tests built on it assume.

mod clickhouse_http;
mod clickhouse_proxy;
mod events;
mod google_client;
mod metrics;
mod pubsub_delivery;
mod pubsub_resources;
mod pubsub_rest;
mod pubsub_roles;
mod pubsub_streams;
mod support;
