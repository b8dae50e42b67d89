//! Runs the scenarios of `python/google_client_check.py`, which Google's own client performs.

use anyhow::Result;
use rowmill_devstack::pubsub::Server;
use rowmill_devstack::{python, repository};
use tokio::process::Command;

async fn run(scenario: &str, server: &Server) -> Result<()> {
    let output = Command::new(python("checks")?)
        .arg(repository().join("devstack/python/google_client_check.py"))
        .arg(scenario)
        .env("PUBSUB_EMULATOR_HOST", server.host())
        .env("no_proxy", "127.0.0.1")
        .kill_on_drop(true)
        .output()
        .await?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

const SUBSCRIPTION: &str = "projects/check/subscriptions/feed";

#[tokio::test]
async fn schemas_and_resources() -> Result<()> {
    run("schemas", &Server::start().await?).await
}

#[tokio::test]
async fn rest() -> Result<()> {
    run("rest", &Server::start().await?).await
}

#[tokio::test]
async fn exactly_once() -> Result<()> {
    let server = Server::start().await?;
    run("exactly_once", &server).await?;
    let counters = server.counters(SUBSCRIPTION);
    assert_eq!((counters.acked, counters.backlog), (50, 0));
    Ok(())
}

#[tokio::test]
async fn a_stale_ack_id() -> Result<()> {
    run("stale_ack_id", &Server::start().await?).await
}

#[tokio::test]
async fn a_transient_failure() -> Result<()> {
    let server = Server::start().await?;
    server.set_faults(|faults| faults.fail_acks = 1.0);
    run("transient_failure", &server).await
}

#[tokio::test]
async fn ordering() -> Result<()> {
    let server = Server::start().await?;
    run("ordering", &server).await?;
    assert_eq!(server.counters(SUBSCRIPTION).deliveries, 300);
    Ok(())
}
