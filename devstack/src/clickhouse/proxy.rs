//! An HTTP proxy that makes ClickHouse fail on request.

use std::collections::{BTreeMap, HashMap};
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::HOST;
use hyper::{Request, Response, StatusCode};
use parking_lot::Mutex;
use tonic::body::Body;

use super::http;
use crate::loopback::{self, Listener};
use crate::wait::delay;

const EXCEPTION_CODE: &str = "X-ClickHouse-Exception-Code";
/// Its inserts and reads are not counted as inserts or queries, and meet none of their faults.
const CLAIMS: &str = "`rowmill_claims`";
const ACCESS_DENIED: &str = "497";

type Parameters = BTreeMap<String, String>;

/// The proxy's switches. All are off at first.
#[derive(Clone, Default)]
pub struct Faults {
    /// Connections are dropped, and nothing reaches the server.
    pub down: bool,
    /// Requests are never answered, not even after this is switched off.
    pub hang: bool,
    /// Each request reaches the server this much later.
    pub latency: Duration,
    /// Each insert reaches it later still, whether or not its client is still there.
    pub insert_latency: Duration,
    /// The next so many inserts run, and then their connections are dropped. Counts down.
    pub lose_insert_replies: usize,
    /// The next insert runs on the server for this long before it writes, whatever its time limit
    /// and whether or not its client is still there.
    pub hold_next_insert: Option<Duration>,
    /// Inserts succeed and do not run, which leaves the server out of a measurement.
    pub discard_inserts: bool,
    /// A query that was answered before gets that answer again, which leaves out the server too.
    pub repeat_answers: bool,
    /// Inserts get this error and do not run.
    pub fail_inserts: Option<Exception>,
    /// MergeTree tables pass for replicated ones, and `SYSTEM SYNC REPLICA` runs this instead.
    pub sync_replica_with: Option<String>,
    /// MergeTree tables pass for ClickHouse Cloud's.
    pub pass_for_cloud: bool,
}

/// An error as ClickHouse reports it.
#[derive(Clone, Debug)]
pub struct Exception {
    pub code: u32,
    pub text: String,
}

impl Exception {
    pub fn new(code: u32, text: impl Into<String>) -> Self {
        let text = text.into();
        Self { code, text }
    }

    pub fn too_many_parts() -> Self {
        Self::new(
            252,
            "Too many parts (3000 with average size of 1.00 MiB) in table. Merges are processing \
             significantly slower than inserts. (TOO_MANY_PARTS)",
        )
    }

    fn response(&self) -> Result<Response<Bytes>> {
        let Self { code, text } = self;
        Ok(Response::builder()
            .status(StatusCode::INTERNAL_SERVER_ERROR)
            .header(EXCEPTION_CODE, *code)
            .body(format!("Code: {code}. DB::Exception: {text}\n").into())?)
    }
}

/// What has passed through a proxy.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    /// Requests of any kind, whatever became of them.
    pub requests: usize,
    /// Inserts accepted for the server, so not those that the proxy refused.
    pub inserts: usize,
    /// Accepted inserts that the server has not answered yet.
    pub inserts_running: usize,
    /// The URL parameters of the last accepted insert.
    pub last_insert: Parameters,
    /// The body of the last request that was passed on and was not an insert.
    pub last_query: Bytes,
    pub last_query_parameters: Parameters,
}

#[derive(Default)]
struct State {
    faults: Faults,
    traffic: Traffic,
    /// By the body of the query, while `repeat_answers` is on.
    answers: HashMap<Bytes, Response<Bytes>>,
}

pub struct Proxy {
    url: String,
    relay: Arc<Relay>,
    _listener: Listener,
}

impl Proxy {
    /// Starts a proxy for the ClickHouse server at `upstream`.
    pub async fn start(upstream: &str) -> Result<Self> {
        let relay = Arc::new(Relay { upstream: upstream.to_owned(), state: Mutex::default() });
        let shared = relay.clone();
        let listener = loopback::listen(move |request| {
            let response = shared.clone().answer(request);
            async { Ok(response.await?.map(|body| Body::new(Full::new(body)))) }
        })
        .await?;
        Ok(Self { url: format!("http://{}", listener.address), relay, _listener: listener })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn set_faults(&self, change: impl FnOnce(&mut Faults)) {
        change(&mut self.relay.state.lock().faults);
    }

    pub fn traffic(&self) -> Traffic {
        self.relay.state.lock().traffic.clone()
    }
}

struct Relay {
    upstream: String,
    state: Mutex<State>,
}

impl Relay {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Bytes>> {
        self.state.lock().traffic.requests += 1;
        ensure!(!self.faults().down, "down");
        let query = request.uri().query().unwrap_or_default();
        let parameters: Parameters =
            form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let statement = parameters.get("query").map(String::as_bytes);
        let is_rows = statement.is_some_and(|it| is_insert(it) && !mentions(it, CLAIMS));
        let is_discarded = self.faults().discard_inserts && is_rows;
        let request = self.readdress(request, !is_discarded).await?;
        if self.faults().hang {
            return pending().await;
        }
        let statement = statement.unwrap_or(request.body());
        if mentions(statement, CLAIMS) && !statement.starts_with(b"SYSTEM") {
            delay(self.faults().latency).await;
            return http::send(request).await;
        }
        match is_insert(statement) {
            true => self.insert(request, parameters).await,
            false => self.query(request, parameters).await,
        }
    }

    fn faults(&self) -> Faults {
        self.state.lock().faults.clone()
    }

    /// Reads the whole request, so that one that is cut short never reaches the server.
    async fn readdress(
        &self,
        request: Request<Incoming>,
        keep_body: bool,
    ) -> Result<Request<Bytes>> {
        let (mut head, mut body) = request.into_parts();
        head.uri = format!("{}{}", self.upstream, head.uri).parse()?;
        head.headers.remove(HOST);
        if !keep_body {
            while body.frame().await.transpose()?.is_some() {}
            return Ok(Request::from_parts(head, Bytes::new()));
        }
        Ok(Request::from_parts(head, body.collect().await?.to_bytes()))
    }

    async fn insert(
        self: Arc<Self>,
        request: Request<Bytes>,
        parameters: Parameters,
    ) -> Result<Response<Bytes>> {
        let faults = {
            let State { faults, traffic, .. } = &mut *self.state.lock();
            if let Some(exception) = &faults.fail_inserts {
                return exception.response();
            }
            if faults.discard_inserts {
                return Ok(Response::default());
            }
            traffic.inserts += 1;
            traffic.inserts_running += 1;
            traffic.last_insert = parameters.clone();
            let for_this_one = faults.clone();
            faults.lose_insert_replies = faults.lose_insert_replies.saturating_sub(1);
            faults.hold_next_insert = None;
            for_this_one
        };
        // A task of its own, because this future is dropped when the client leaves.
        let running = tokio::spawn(async move {
            delay(faults.latency + faults.insert_latency).await;
            let response = match faults.hold_next_insert {
                Some(length) => self.hold(request, parameters, length).await,
                None => http::send(request).await,
            };
            self.state.lock().traffic.inserts_running -= 1;
            response
        });
        let response = running.await?;
        ensure!(faults.lose_insert_replies == 0, "the reply is lost");
        response
    }

    async fn hold(
        &self,
        mut request: Request<Bytes>,
        mut parameters: Parameters,
        length: Duration,
    ) -> Result<Response<Bytes>> {
        // The server reads this much before it starts the query and takes its `query_id`.
        let statement = parameters.get("query").map_or(0, String::len);
        parameters.insert("max_query_size".into(), (statement + 1).to_string());
        parameters.remove("max_execution_time");
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
        *request.uri_mut() = format!("{}/?{query}", self.upstream).parse()?;
        http::send_stalling(request, length).await
    }

    async fn query(
        &self,
        request: Request<Bytes>,
        parameters: Parameters,
    ) -> Result<Response<Bytes>> {
        self.state.lock().traffic.last_query = request.body().clone();
        self.state.lock().traffic.last_query_parameters = parameters;
        let faults = self.faults();
        delay(faults.latency).await;
        match faults.sync_replica_with {
            Some(statement) => self.answer_as_replica(request, statement).await,
            None if faults.pass_for_cloud => answer_with_engine(request, "SharedMergeTree").await,
            None if faults.repeat_answers => self.answer_as_before(request).await,
            None => http::send(request).await,
        }
    }

    async fn answer_as_before(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let query = request.body().clone();
        if let Some(answer) = self.state.lock().answers.get(&query) {
            return Ok(answer.clone());
        }
        let answer = http::send(request).await?;
        self.state.lock().answers.insert(query, answer.clone());
        Ok(answer)
    }

    async fn answer_as_replica(
        &self,
        request: Request<Bytes>,
        catch_up: String,
    ) -> Result<Response<Bytes>> {
        if !request.body().starts_with(b"SYSTEM SYNC REPLICA") {
            return answer_with_engine(request, "ReplicatedMergeTree").await;
        }
        let is_claims = mentions(request.body(), CLAIMS);
        // The server checks the grant before it finds that the table is not replicated.
        let answer = http::send(request).await?;
        if answer.headers().get(EXCEPTION_CODE).is_some_and(|code| code == ACCESS_DENIED) {
            return Ok(answer);
        }
        let statement = if is_claims { "SELECT 1".into() } else { catch_up };
        http::send(Request::post(&self.upstream).body(statement.into())?).await
    }
}

fn mentions(statement: &[u8], words: &str) -> bool {
    statement[..statement.len().min(1000)].windows(words.len()).any(|part| part == words.as_bytes())
}

fn is_insert(statement: &[u8]) -> bool {
    statement.trim_ascii_start().get(..6).is_some_and(|word| word.eq_ignore_ascii_case(b"INSERT"))
}

async fn answer_with_engine(request: Request<Bytes>, engine: &str) -> Result<Response<Bytes>> {
    let renamed = |body: Bytes| {
        let replacing = engine.replace("MergeTree", "ReplacingMergeTree");
        let text = String::from_utf8_lossy(&body).replace(r#""MergeTree""#, &format!("{engine:?}"));
        text.replace(r#""ReplacingMergeTree""#, &format!("{replacing:?}")).into()
    };
    Ok(http::send(request).await?.map(renamed))
}
