//! Requests to ClickHouse, with failover between servers.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use reqwest::{Body, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::time::Instant;
use url::{Position, Url};

use super::password::Password;
use super::{errors, fence, settings, tls};
use crate::config::ClickHouseConfig;
use crate::failure::{Cause, Failure};
use crate::sql;

const ALREADY_RUNNING: u16 = 216;

pub struct Client {
    http: reqwest::Client,
    addresses: Vec<Address>,
    /// The server in use. It changes when that one fails.
    current: AtomicUsize,
    pub database: String,
    pub(super) insert_timeout: Duration,
    configured_settings: BTreeMap<String, String>,
}

struct Address {
    url: Url,
    user: String,
    password: Option<Password>,
    /// Ours that this server knows, and the user's.
    insert_settings: OnceLock<BTreeMap<String, String>>,
}

/// One server. A question and the insert that relies on its answer go to the same one.
#[derive(Clone, Copy)]
pub struct Server<'a> {
    pub client: &'a Client,
    index: usize,
}

pub struct InsertFailure {
    pub failure: Failure,
    /// Set if the insert may still be running.
    pub unsettled: Option<Unsettled>,
}

pub struct Unsettled {
    server: usize,
    query_id: String,
    over_by: Instant,
}

impl Unsettled {
    /// How long until it is over for certain.
    pub fn time_left(&self) -> Duration {
        self.over_by.saturating_duration_since(Instant::now())
    }
}

/// Why a request got no good answer.
enum Miss {
    NotSent(Failure),
    Refused(Failure),
    Unanswered(Failure),
}

impl From<Miss> for Failure {
    fn from(
        (Miss::NotSent(failure) | Miss::Refused(failure) | Miss::Unanswered(failure)): Miss,
    ) -> Self {
        failure
    }
}

impl Client {
    pub fn new(config: &ClickHouseConfig) -> Result<Self> {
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
        Ok(Self {
            http: tls::configure(http, config)?.build()?,
            addresses: config
                .url
                .iter()
                .map(|url| Address::new(url, config))
                .collect::<Result<_>>()?,
            current: AtomicUsize::new(0),
            database: config.database.clone(),
            insert_timeout: config.insert_timeout,
            configured_settings: config.settings.clone(),
        })
    }

    pub fn server(&self) -> Server<'_> {
        Server { client: self, index: self.current.load(Ordering::Relaxed) }
    }

    pub(super) fn has_several_urls(&self) -> bool {
        self.addresses.len() > 1
    }

    pub fn has_quorum(&self) -> bool {
        self.configured_settings.get("insert_quorum").is_some_and(|size| size != "0")
    }

    /// How long after it is sent an insert may still write.
    pub fn longest_insert(&self) -> Duration {
        self.insert_timeout * 5 / 4
    }

    /// Succeeds once the insert is known to have ended, one way or the other.
    pub async fn settle(&self, insert: &Unsettled) -> Result<(), Failure> {
        let server = Server { client: self, index: insert.server };
        // A server refuses a query whose id is that of one still running.
        let probe = server.request(&[("query_id", &insert.query_id)]).body("SELECT 1");
        let Err(failure) = server.send(probe).await.map_err(Failure::from) else { return Ok(()) };
        let is_running = errors::code_in(&failure.message) == Some(ALREADY_RUNNING);
        if is_running || Instant::now() <= insert.over_by { Err(failure) } else { Ok(()) }
    }
}

impl Address {
    fn new(url: &SecretString, config: &ClickHouseConfig) -> Result<Self> {
        const EXAMPLE: &str = "clickhouse.url must look like https://host:8443 or http://host:8123";
        let mut url = Url::parse(url.expose_secret()).context(EXAMPLE)?;
        ensure!(matches!(url.scheme(), "http" | "https") && url.has_host(), EXAMPLE);
        // The rest of such a password would pass for the address, which errors quote.
        ensure!(
            !url[Position::BeforePath..].contains('@'),
            "the password in clickhouse.url has a /, ? or #: put it in clickhouse.password instead"
        );
        ensure!(
            url.query().is_none(),
            "clickhouse.url takes no parameters: use clickhouse.user, password, database and settings"
        );
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let user = Some(decode(url.username())).filter(|user| !user.is_empty());
        let password = url.password().map(|password| decode(password).into());
        _ = (url.set_username(""), url.set_password(None));
        Ok(Self {
            url,
            user: config.user.clone().or(user).unwrap_or("default".into()),
            password: config.password_file.clone().map(Password::File).or(config
                .password
                .clone()
                .or(password)
                .map(Password::Given)),
            insert_settings: OnceLock::new(),
        })
    }
}

impl Server<'_> {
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
        let always = [
            ("default_format", "JSONEachRow"),
            ("output_format_json_quote_64bit_integers", "0"),
            ("use_query_cache", "0"),
            ("max_query_size", &size),
        ];
        let body = self.send(self.request(&always).query(settings).body(query)).await?;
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
        let settings = self
            .insert_settings()
            .await
            .map_err(|failure| InsertFailure { failure, unsettled: None })?;
        let query_id = format!("rowmill-{}", uuid::Uuid::new_v4());
        let parameters = [
            ("query", statement),
            ("query_id", &query_id),
            ("decompress", "1"),
            ("insert_deduplication_token", token),
            ("max_execution_time", &client.insert_timeout.as_secs().to_string()),
        ];
        // Chunked, as a server can then tell a body that was cut off from a whole one. Otherwise
        // it might store the first blocks, and drop the retry for its token.
        let body = fence::body(frames.to_vec(), over_by, client.insert_timeout);
        let request = self.request(&parameters).query(settings).body(Body::wrap_stream(body));
        let unsettled = Some(Unsettled { server: self.index, query_id: query_id.clone(), over_by });
        let (failure, unsettled) = match self.send(request).await {
            Ok(body) if body.trim_ascii().is_empty() => return Ok(()),
            Ok(body) => (errors::after_success(&body), unsettled),
            Err(Miss::Unanswered(failure)) => (failure, unsettled),
            Err(Miss::NotSent(failure) | Miss::Refused(failure)) => (failure, None),
        };
        Err(InsertFailure { failure, unsettled })
    }

    /// Older servers lack some of our settings, and would refuse a request that names one.
    async fn insert_settings(&self) -> Result<&BTreeMap<String, String>, Failure> {
        #[derive(serde::Deserialize)]
        struct Setting {
            name: String,
        }
        let client = self.client;
        let remembered = &client.addresses[self.index].insert_settings;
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

    fn request(&self, parameters: &[(&str, &str)]) -> RequestBuilder {
        (self.client.http.post(self.client.addresses[self.index].url.clone()))
            .query(&[("wait_end_of_query", "1")])
            .query(parameters)
            .timeout(self.client.longest_insert())
    }

    async fn send(&self, request: RequestBuilder) -> Result<Bytes, Miss> {
        let answer = self.exchange(request).await;
        if let Err(Miss::NotSent(failure) | Miss::Unanswered(failure) | Miss::Refused(failure)) =
            &answer
            && failure.cause == Cause::Passing
        {
            let next = (self.index + 1) % self.client.addresses.len();
            _ = self.client.current.compare_exchange(
                self.index,
                next,
                Ordering::Relaxed,
                Ordering::Relaxed,
            );
        }
        answer
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<Bytes, Miss> {
        let unreachable = |error: reqwest::Error| {
            let was_sent = !error.is_connect();
            let (url, error) =
                (&self.client.addresses[self.index].url, anyhow::Error::from(error.without_url()));
            let failure = Failure::new(tls::cause_of(&error), format!("{url}: {error:#}"));
            if was_sent { Miss::Unanswered(failure) } else { Miss::NotSent(failure) }
        };
        let Address { user, password, .. } = &self.client.addresses[self.index];
        let password =
            password.as_ref().map(Password::current).transpose().map_err(Miss::NotSent)?;
        let request = request.basic_auth(user, password.as_ref().map(ExposeSecret::expose_secret));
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
        Err(if code.is_some() { Miss::Refused(failure) } else { Miss::Unanswered(failure) })
    }
}
