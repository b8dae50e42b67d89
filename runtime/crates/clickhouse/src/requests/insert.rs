//! Inserts, and finding out when one that failed is over.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use rowmill_engine::failure::{Cause, Failure};
use rowmill_engine::store::{InsertFailure, Unsettled};
use rowmill_rows::sql;
use serde::de::IgnoredAny;
use tokio::time::Instant;

use super::client::{Client, RequestFailure, Server};
use super::{errors, fence, settings};

const ALREADY_RUNNING: u16 = 216;

impl Client {
    /// Succeeds once the insert is known to have ended, one way or the other.
    pub async fn settle(&self, insert: &Unsettled) -> Result<(), Failure> {
        let server = self.server_of(insert.server);
        // A server refuses a query whose id is that of one still running.
        let id = [("query_id", insert.query_id.as_str())];
        let probe = server.fetch::<IgnoredAny>("SELECT 1".into(), &id);
        let Err(failure) = probe.await else { return Ok(()) };
        let is_running = failure.code == Some(ALREADY_RUNNING);
        if is_running || Instant::now() <= insert.over_by { Err(failure) } else { Ok(()) }
    }
}

impl Server<'_> {
    /// Fails while an insert that began before this process may still be writing.
    pub async fn ensure_no_insert_older_than(self, uptime: Duration) -> Result<(), Failure> {
        let (older, younger) = (uptime.as_secs_f64(), self.client.longest_insert().as_secs_f64());
        let query = format!(
            "SELECT 1 FROM system.processes WHERE query_kind = 'Insert' AND user = currentUser() \
             AND elapsed BETWEEN {older} AND {younger}"
        );
        match self.has_rows(query).await {
            Ok(false) => Ok(()),
            Ok(true) => {
                Err(Failure::new(Cause::Passing, "an earlier process's insert is still running"))
            }
            Err(failure) if failure.cause == Cause::Operator => Err(Failure::operator(format!(
                "waiting for a killed process's inserts needs `GRANT SELECT ON system.processes`: {failure}"
            ))),
            Err(failure) => Err(failure),
        }
    }

    /// `false` if the server may have been started again since then.
    pub async fn has_run_since(self, since: Instant) -> Result<bool, Failure> {
        #[derive(serde::Deserialize)]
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

    /// `frames` are compressed Native blocks.
    pub async fn insert(
        self,
        statement: &str,
        frames: &[Bytes],
        token: &str,
    ) -> Result<(), InsertFailure> {
        let over_by = Instant::now() + 2 * self.client.longest_insert();
        self.insert_before(over_by, statement, frames, token).await
    }

    /// An insert that writes nothing after `over_by`, however long this process is held up.
    pub async fn insert_before(
        self,
        over_by: Instant,
        statement: &str,
        frames: &[Bytes],
        token: &str,
    ) -> Result<(), InsertFailure> {
        let client = self.client;
        let settings = self.insert_settings().await?;
        let query_id = format!("rowmill-{}", uuid::Uuid::new_v4());
        let time_limit = client.insert_timeout.as_secs().to_string();
        let mut parameters = vec![
            ("query", statement),
            ("query_id", &query_id),
            ("decompress", "1"),
            ("wait_end_of_query", "1"),
            ("insert_deduplication_token", token),
            ("max_execution_time", &time_limit),
        ];
        parameters.extend(settings.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        // Chunked, as a server can then tell a body that was cut off from a whole one. Otherwise
        // it might store the first blocks, and drop the retry for its token.
        let body = fence::body(frames.to_vec(), over_by, client.insert_timeout);
        let body = StreamBody::new(body.map_ok(Frame::data)).boxed();
        let (failure, may_be_running) = match self.post(&parameters, body).await {
            Ok(body) if body.trim_ascii().is_empty() => return Ok(()),
            Ok(body) => (errors::after_success(&body), true),
            Err(RequestFailure { failure, may_be_running }) => (failure, may_be_running),
        };
        self.fail_over(&failure);
        let unsettled = Unsettled { server: self.id(), query_id, over_by };
        Err(InsertFailure { failure, unsettled: may_be_running.then_some(unsettled) })
    }

    /// Older servers lack some of our settings, and would refuse a request that names one.
    async fn insert_settings(&self) -> Result<&BTreeMap<String, String>, Failure> {
        #[derive(serde::Deserialize)]
        struct Setting {
            name: String,
        }
        let client = self.client;
        let remembered = &self.address().insert_settings;
        if let Some(settings) = remembered.get() {
            return Ok(settings);
        }
        let ours = settings::FIXED.iter().chain(settings::DEFAULTS);
        let mut all: BTreeMap<_, _> =
            ours.map(|(name, value)| (name.to_string(), value.to_string())).collect();
        all.extend(client.configured_settings.clone());
        let names = all.keys().map(|name| sql::string(name)).collect::<Vec<_>>().join(", ");
        let known: Vec<Setting> = self
            .fetch(format!("SELECT name FROM system.settings WHERE name IN ({names})"), &[])
            .await?;
        all.retain(|name, _| known.iter().any(|setting| setting.name == *name));
        if let Some(unknown) =
            client.configured_settings.keys().find(|name| !all.contains_key(*name))
        {
            return Err(Failure::operator(format!(
                "clickhouse.settings.{unknown} is not a setting of this server"
            )));
        }
        Ok(remembered.get_or_init(|| all))
    }
}
