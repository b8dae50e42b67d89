//! Requests to ClickHouse, with failover between servers.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use reqwest::RequestBuilder;
use rowmill_engine::failure::{Cause, Failure};
use rowmill_engine::store::ServerId;
use rowmill_engine::telemetry::Telemetry;
use rowmill_rows::sql;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::address::Address;
use super::{errors, settings, tls};
use crate::config::ClickHouseConfig;

pub struct Client {
    http: reqwest::Client,
    addresses: Vec<Address>,
    /// The server in use. It changes when that one fails.
    current: AtomicUsize,
    pub database: String,
    pub telemetry: Telemetry,
    pub(crate) insert_timeout: Duration,
    pub(super) configured_settings: BTreeMap<String, String>,
}

/// One server. A question and the insert that relies on its answer go to the same one.
#[derive(Clone, Copy)]
pub struct Server<'a> {
    pub client: &'a Client,
    index: usize,
}

/// Why a request got no good answer.
pub(super) struct RequestFailure {
    pub failure: Failure,
    /// Unless it was never sent, or the server itself refused it.
    pub may_be_running: bool,
}

impl From<RequestFailure> for Failure {
    fn from(failed: RequestFailure) -> Self {
        failed.failure
    }
}

impl Client {
    pub fn new(config: &ClickHouseConfig, telemetry: Telemetry) -> Result<Self> {
        for name in config.settings.keys() {
            let is_ours = settings::FIXED.iter().any(|(fixed, _)| fixed == name)
                || settings::PER_REQUEST.contains(&name.as_str());
            ensure!(
                !is_ours,
                "clickhouse.settings.{name} cannot be set: rowmill's guarantees depend on it"
            );
        }
        let http = reqwest::Client::builder()
            .user_agent(concat!("rowmill/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(5))
            // Shorter than the server's own, or we could send into a connection that it is closing.
            .pool_idle_timeout(Duration::from_secs(2))
            .redirect(reqwest::redirect::Policy::none());
        let addresses = config.url.iter().map(|url| Address::new(url, config));
        Ok(Self {
            http: tls::configure(http, config)?.build()?,
            addresses: addresses.collect::<Result<_>>()?,
            current: AtomicUsize::new(0),
            telemetry,
            database: config.database.clone(),
            insert_timeout: config.insert_timeout,
            configured_settings: config.settings.clone(),
        })
    }

    pub fn server(&self) -> Server<'_> {
        Server { client: self, index: self.current.load(Relaxed) }
    }

    pub(crate) fn server_of(&self, ServerId(index): ServerId) -> Server<'_> {
        Server { client: self, index }
    }

    pub(crate) fn has_several_urls(&self) -> bool {
        self.addresses.len() > 1
    }

    pub fn has_quorum(&self) -> bool {
        self.configured_settings.get("insert_quorum").is_some_and(|size| size != "0")
    }

    /// How long after it is sent an insert may still write.
    pub fn longest_insert(&self) -> Duration {
        self.insert_timeout * 5 / 4
    }
}

impl Server<'_> {
    pub(crate) fn id(self) -> ServerId {
        ServerId(self.index)
    }

    pub async fn execute(self, statement: String) -> Result<(), Failure> {
        self.send(self.request(&[]).body(statement)).await?;
        Ok(())
    }

    /// Runs a query whose rows deserialize from JSON objects.
    pub async fn fetch<T: DeserializeOwned>(
        self,
        query: String,
        settings: &[(&str, &str)],
    ) -> Result<Vec<T>, Failure> {
        let size = (query.len() + 1024).max(1 << 18).to_string();
        let request = self.request(settings::QUERIES).query(&[("max_query_size", size)]);
        let body = self.send(request.query(settings).body(query)).await?;
        let rows =
            serde_json::Deserializer::from_slice(&body).into_iter().collect::<Result<_, _>>();
        rows.map_err(|_| errors::after_success(&body))
    }

    pub async fn has_rows(self, query: String) -> Result<bool, Failure> {
        Ok(!self.fetch::<IgnoredAny>(query, &[]).await?.is_empty())
    }

    /// Whether queries have this setting. Unlike the version, that also tells of a backport.
    pub async fn has_setting(self, name: &str) -> Result<bool, Failure> {
        let name = sql::string(name);
        let query =
            format!("SELECT 1 FROM system.settings WHERE name = {name} AND NOT is_obsolete");
        self.has_rows(query).await
    }

    pub(super) fn address(&self) -> &Address {
        &self.client.addresses[self.index]
    }

    pub(super) fn request(&self, parameters: &[(&str, &str)]) -> RequestBuilder {
        (self.client.http.post(self.address().url.clone()))
            .query(&[("wait_end_of_query", "1")])
            .query(parameters)
            .timeout(self.client.longest_insert())
    }

    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Bytes, RequestFailure> {
        let answer = self.exchange(request).await;
        if answer.as_ref().is_err_and(|failed| failed.failure.cause == Cause::Passing) {
            let next = (self.index + 1) % self.client.addresses.len();
            _ = self.client.current.compare_exchange(self.index, next, Relaxed, Relaxed);
        }
        answer
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<Bytes, RequestFailure> {
        let unreachable = |error: reqwest::Error| {
            let may_be_running = !error.is_connect();
            let (url, error) = (&self.address().url, anyhow::Error::from(error.without_url()));
            let failure = Failure::new(tls::cause_of(&error), format!("{url}: {error:#}"));
            RequestFailure { failure, may_be_running }
        };
        let unsent = |failure| RequestFailure { failure, may_be_running: false };
        let request = self.address().authorize(request).map_err(unsent)?;
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        let code = response
            .headers()
            .get("X-ClickHouse-Exception-Code")
            .and_then(|code| code.to_str().ok()?.parse().ok());
        let body = response.bytes().await.map_err(unreachable)?;
        if status == reqwest::StatusCode::OK && code.is_none() {
            return Ok(body);
        }
        let text = String::from_utf8_lossy(&body);
        let code = code.or_else(|| errors::code_in(&text));
        let failure = errors::classify(status, code, &text);
        // A proxy's error says nothing of what the server behind it is doing.
        Err(RequestFailure { failure, may_be_running: code.is_none() })
    }
}
