//! An HTTP proxy that makes ClickHouse fail on request.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use hyper::{Request, Response, StatusCode};
use parking_lot::Mutex;
use tonic::body::Body;

use super::http;
use crate::loopback::{self, Listener};

/// The proxy's switches. All are off at first.
#[derive(Clone, Default)]
pub struct Faults {
    /// Connections are dropped, and nothing reaches the engine.
    pub down: bool,
    /// Requests are never answered, not even after this is switched off.
    pub hang: bool,
    /// The next so many inserts run, and then their connections are dropped. Counts down.
    pub lose_insert_replies: usize,
    /// The next insert waits this long and then runs, whether or not its client is still there.
    /// All the while its `query_id` is taken.
    pub hold_next_insert: Option<Duration>,
    /// Inserts succeed and do not run, which leaves the engine out of a measurement.
    pub discard_inserts: bool,
    /// A query that was answered before gets that answer again, which leaves out the engine too.
    pub repeat_answers: bool,
    /// Settings for each request that does not give them, as a user's profile would have.
    pub profile: &'static [(&'static str, &'static str)],
    pub fail_inserts: Option<Exception>,
    pub fail_all: Option<Exception>,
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
    const AUTHENTICATION_FAILED: u32 = 516;

    pub fn new(code: u32, text: impl Into<String>) -> Self {
        let text = text.into();
        Self { code, text }
    }

    pub fn wrong_password() -> Self {
        Self::new(
            Self::AUTHENTICATION_FAILED,
            "default: Authentication failed: password is incorrect, or there is no user with \
             such name. (AUTHENTICATION_FAILED)",
        )
    }

    pub fn too_many_parts() -> Self {
        Self::new(
            252,
            "Too many parts (3000 with average size of 1.00 MiB) in table. Merges are processing \
             significantly slower than inserts. (TOO_MANY_PARTS)",
        )
    }

    fn already_running(query_id: &str) -> Self {
        let name = "QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING";
        Self::new(216, format!("Query with id = {query_id} is already running. ({name})"))
    }

    fn response(&self) -> Result<Response<Bytes>> {
        let Self { code, text } = self;
        let status = match *code {
            Self::AUTHENTICATION_FAILED => StatusCode::FORBIDDEN,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Ok(Response::builder()
            .status(status)
            .header("X-ClickHouse-Exception-Code", *code)
            .body(format!("Code: {code}. DB::Exception: {text}\n").into())?)
    }
}

/// What has passed through a proxy.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    /// Requests of any kind, whatever became of them.
    pub requests: usize,
    /// Inserts accepted for the engine, so not those that the proxy refused.
    pub inserts: usize,
    /// Accepted inserts that are held or still with the engine.
    pub inserts_running: usize,
    /// The URL parameters of the last accepted insert.
    pub last_insert: BTreeMap<String, String>,
    /// The body of the last request that was passed on and was not an insert.
    pub last_query: Bytes,
    pub last_query_parameters: BTreeMap<String, String>,
}

#[derive(Default)]
struct State {
    faults: Faults,
    traffic: Traffic,
    running_ids: HashSet<String>,
    /// By the body of the query, while `repeat_answers` is on.
    answers: HashMap<Bytes, Response<Bytes>>,
}

pub struct Proxy {
    url: String,
    state: Arc<Mutex<State>>,
    _listener: Listener,
}

impl Proxy {
    /// Starts a proxy for the ClickHouse server at `upstream`.
    pub async fn start(upstream: &str) -> Result<Self> {
        let state = Arc::<Mutex<State>>::default();
        let (shared, upstream) = (state.clone(), upstream.to_owned());
        let listener = loopback::listen(move |request| {
            let response = relay(shared.clone(), upstream.clone(), request);
            async { Ok(response.await?.map(|body| Body::new(Full::new(body)))) }
        })
        .await?;
        Ok(Self { url: format!("http://{}", listener.address), state, _listener: listener })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn set_faults(&self, change: impl FnOnce(&mut Faults)) {
        change(&mut self.state.lock().faults);
    }

    pub fn traffic(&self) -> Traffic {
        self.state.lock().traffic.clone()
    }
}

async fn relay(
    state: Arc<Mutex<State>>,
    upstream: String,
    request: Request<Incoming>,
) -> Result<Response<Bytes>> {
    state.lock().traffic.requests += 1;
    ensure!(!state.lock().faults.down, "down");
    let query = request.uri().query().unwrap_or_default();
    let parameters: BTreeMap<_, _> =
        form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    let statement = parameters.get("query").map(String::as_bytes);
    let is_discarded = state.lock().faults.discard_inserts && statement.is_some_and(is_insert);
    let profile = state.lock().faults.profile.iter();
    let unset = profile.filter(|(name, _)| !parameters.contains_key(*name));
    let query =
        form_urlencoded::Serializer::for_suffix(query.to_owned(), 0).extend_pairs(unset).finish();
    let address = format!("{upstream}{}?{query}", request.uri().path());
    let request = readdress(request, &address, !is_discarded).await?;
    let is_insert = is_insert(statement.unwrap_or(request.body()));
    let query_id = parameters.get("query_id").cloned().filter(|id| !id.is_empty());

    if state.lock().faults.hang {
        return pending().await;
    }
    let insert = {
        let mut state = state.lock();
        if let Some(exception) = state.refusal(is_insert, query_id.as_deref()) {
            return exception.response();
        }
        if is_insert && state.faults.discard_inserts {
            return Ok(Response::default());
        }
        is_insert.then(|| state.begin_insert(query_id.clone(), parameters.clone()))
    };
    let Some(Fate { hold, lose_reply }) = insert else {
        state.lock().traffic.last_query = request.body().clone();
        state.lock().traffic.last_query_parameters = parameters;
        let Faults { sync_replica_with, pass_for_cloud, repeat_answers, .. } =
            state.lock().faults.clone();
        return match sync_replica_with {
            Some(statement) => answer_as_replica(request, statement).await,
            None if pass_for_cloud => answer_with_engine(request, "SharedMergeTree").await,
            None if repeat_answers => answer_as_before(&state, request).await,
            None => http::send(request).await,
        };
    };
    // A task of its own, because this future is dropped when the client leaves.
    let running = tokio::spawn(async move {
        tokio::time::sleep(hold).await;
        let response = http::send(request).await;
        state.lock().end_insert(query_id);
        response
    });
    let response = running.await?;
    if lose_reply {
        bail!("the reply is lost");
    }
    response
}

fn is_insert(statement: &[u8]) -> bool {
    statement.trim_ascii_start().get(..6).is_some_and(|word| word.eq_ignore_ascii_case(b"INSERT"))
}

async fn answer_as_before(
    state: &Mutex<State>,
    request: Request<Bytes>,
) -> Result<Response<Bytes>> {
    let query = request.body().clone();
    if let Some(answer) = state.lock().answers.get(&query) {
        return Ok(answer.clone());
    }
    let answer = http::send(request).await?;
    state.lock().answers.insert(query, answer.clone());
    Ok(answer)
}

async fn answer_as_replica(
    mut request: Request<Bytes>,
    catch_up: String,
) -> Result<Response<Bytes>> {
    if request.body().starts_with(b"SYSTEM SYNC REPLICA") {
        request.headers_mut().remove(CONTENT_LENGTH);
        *request.body_mut() = catch_up.into();
    }
    answer_with_engine(request, "ReplicatedMergeTree").await
}

async fn answer_with_engine(request: Request<Bytes>, engine: &str) -> Result<Response<Bytes>> {
    let mut response = http::send(request).await?;
    response.headers_mut().remove(CONTENT_LENGTH);
    let renamed = |body: Bytes| {
        String::from_utf8_lossy(&body).replace(r#""MergeTree""#, &format!("{engine:?}")).into()
    };
    Ok(response.map(renamed))
}

/// Reads the whole request, so that one that is cut short never reaches the engine.
async fn readdress(
    request: Request<Incoming>,
    address: &str,
    keep_body: bool,
) -> Result<Request<Bytes>> {
    let (mut head, mut body) = request.into_parts();
    head.uri = address.parse()?;
    head.headers.remove(HOST);
    head.headers.remove(TRANSFER_ENCODING);
    if !keep_body {
        while body.frame().await.transpose()?.is_some() {}
        return Ok(Request::from_parts(head, Bytes::new()));
    }
    Ok(Request::from_parts(head, body.collect().await?.to_bytes()))
}

struct Fate {
    hold: Duration,
    lose_reply: bool,
}

impl State {
    fn refusal(&self, is_insert: bool, query_id: Option<&str>) -> Option<Exception> {
        let taken = query_id.filter(|&id| self.running_ids.contains(id));
        (self.faults.fail_all.clone()).or(taken.map(Exception::already_running)).or(self
            .faults
            .fail_inserts
            .clone()
            .filter(|_| is_insert))
    }

    fn begin_insert(
        &mut self,
        query_id: Option<String>,
        parameters: BTreeMap<String, String>,
    ) -> Fate {
        self.running_ids.extend(query_id);
        self.traffic.inserts += 1;
        self.traffic.inserts_running += 1;
        self.traffic.last_insert = parameters;
        let to_lose = self.faults.lose_insert_replies;
        self.faults.lose_insert_replies = to_lose.saturating_sub(1);
        Fate {
            hold: self.faults.hold_next_insert.take().unwrap_or_default(),
            lose_reply: to_lose > 0,
        }
    }

    fn end_insert(&mut self, query_id: Option<String>) {
        self.traffic.inserts_running -= 1;
        if let Some(id) = query_id {
            self.running_ids.remove(&id);
        }
    }
}
