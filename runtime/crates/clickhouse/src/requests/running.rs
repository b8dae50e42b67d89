//! Finding out whether an insert that got no answer is over.

use std::time::Duration;

use futures_util::future::try_join_all;
use rowmill_engine::failure::Failure;
use serde::Deserialize;
use tokio::time::Instant;

use super::client::{Client, Server};

pub const ALREADY_RUNNING: u16 = 216;
/// The UUID alone would not do: a copy of a server's disk has the same one.
const NAME: &str =
    "SELECT concat(hostName(), ':', toString(tcpPort()), '/', toString(serverUUID())) AS name";
/// Requests that are sent at once take a connection each, which a load balancer spreads.
const NAME_REQUESTS: usize = 4;
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct Named {
    name: String,
}

impl Client {
    /// Whether that server runs a query under this id. `None` if no address leads to it.
    pub async fn is_running(&self, server_name: &str, query_id: &str) -> Option<bool> {
        // In turn, as two addresses of one server would each find the other's question running.
        for server in self.servers() {
            // A server refuses a query whose id is that of one still running.
            let id = [("query_id", query_id)];
            match tokio::time::timeout(PATIENCE, server.query::<Named>(NAME, &id)).await {
                Ok(Ok(rows)) if rows.iter().any(|it| it.name == server_name) => return Some(false),
                Ok(Err(failure)) if failure.code == Some(ALREADY_RUNNING) => return Some(true),
                _ => {}
            }
        }
        None
    }
}

impl Server<'_> {
    /// The same by any address. Empty if this address is seen to lead to several servers.
    pub async fn name(self) -> Result<String, Failure> {
        let remembered = &self.address().server_name;
        if let Some(name) = remembered.get() {
            return Ok(name.to_string());
        }
        let asked = (0..NAME_REQUESTS).map(|_| self.fetch::<Named>(NAME.into(), &[]));
        let answers = try_join_all(asked).await?.into_iter().flatten().map(|it| it.name);
        let mut names: Vec<_> = answers.chain(remembered.last().as_deref().cloned()).collect();
        names.dedup();
        let name = <[String; 1]>::try_from(names).map(|[name]| name).unwrap_or_default();
        Ok(remembered.set(name).to_string())
    }

    /// `false` if the server may have been started again since then.
    pub async fn has_run_since(self, since: Instant) -> Result<bool, Failure> {
        #[derive(Deserialize)]
        struct Uptime {
            seconds: u64,
        }
        // The uptime is in whole seconds, so a close call is watched until it ticks.
        for _ in 0..25 {
            let asked = since.elapsed();
            let answer =
                self.fetch::<Uptime>("SELECT uptime() AS seconds".into(), &[]).await?.pop();
            let seconds = answer.map_or(0, |uptime| uptime.seconds);
            if Duration::from_secs(seconds) > since.elapsed() {
                return Ok(true);
            } else if seconds < asked.as_secs() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(false)
    }
}
