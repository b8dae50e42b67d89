//! A model of ClickHouse: one table in two partitions, perhaps with a view, and the table of claims.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::delivery::CLOCK_MARGIN;
use crate::failure::{Cause, Failure};
use crate::store::{Claim, ClaimsSeen, OwnClaim, Rival, ServerTime, Unsettled};

pub const LONGEST_INSERT: Duration = Duration::from_secs(30);
const PARTITIONS: u32 = 2;

/// A row is one number, which tells its message and its index.
pub const ROWS_PER_MESSAGE: u32 = 4;

/// Whether a constraint of the table rejects this message's rows.
pub fn is_poison(message: u32) -> bool {
    message % 11 == 10
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Single,
    Replicated,
    /// Replicas behind one address, so that nobody can ask whether an insert runs.
    Cloud,
}

#[derive(Clone)]
pub struct Cluster {
    pub kind: Kind,
    pub has_view: bool,
    pub deduplicates: bool,
    state: Arc<Mutex<State>>,
}

pub struct State {
    /// Requests and inserts go wrong until then.
    pub calm_from: Instant,
    epoch: Instant,
    /// How far all clocks have jumped ahead.
    jumped: Duration,
    pub servers: Vec<Server>,
    rows: Vec<Written<u32>>,
    pub view: Vec<u32>,
    /// With a partition, or with `None` for the view.
    tokens: BTreeSet<(String, Option<u32>)>,
    /// By process and slot, every version.
    claims: BTreeMap<(u32, u32), Vec<Written<ClaimRow>>>,
}

pub struct Server {
    /// In the future while it is down.
    pub started: Instant,
    skew: Duration,
    pub running: BTreeSet<String>,
}

struct Written<T> {
    value: T,
    server: usize,
    /// When the other servers have it.
    replicated: Instant,
}

struct ClaimRow {
    sequence: u64,
    claim: Option<Claim>,
    written: ServerTime,
}

pub struct InsertRequest {
    pub rows: Vec<u32>,
    pub token: String,
    pub query_id: String,
    pub deadline: Option<ServerTime>,
}

pub fn up_to(longest: Duration) -> Duration {
    Duration::from_millis(fastrand::u64(..=longest.as_millis() as u64))
}

pub fn broken_constraint() -> Failure {
    Failure { code: Some(469), ..Failure::new(Cause::Rows, "a constraint is violated") }
}

/// What a client sees of a server that is down, or goes down.
pub fn no_answer() -> Failure {
    Failure::new(Cause::Passing, "no answer")
}

impl Cluster {
    pub fn random(calm_from: Instant) -> Self {
        let kind = [Kind::Single, Kind::Replicated, Kind::Cloud][fastrand::usize(..3)];
        let (epoch, has_view) = (Instant::now(), fastrand::u8(..3) == 0);
        let server = || Server { started: epoch, skew: Duration::ZERO, running: BTreeSet::new() };
        let count = if kind == Kind::Single { 1 } else { 2 };
        let servers = std::iter::repeat_with(server).take(count).collect();
        let (jumped, rows, view, tokens, claims) = Default::default();
        let state = State { calm_from, epoch, jumped, servers, rows, view, tokens, claims };
        let deduplicates = has_view || kind != Kind::Single || fastrand::bool();
        Self { kind, has_view, deduplicates, state: Arc::new(Mutex::new(state)) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.try_lock().unwrap()
    }

    /// Waits until the server has all that any server has now.
    pub async fn sync(&self, server: usize) {
        let until = {
            let state = self.state();
            let claims = state.claims.values().flatten().map(|it| (it.server, it.replicated));
            let all = state.rows.iter().map(|it| (it.server, it.replicated)).chain(claims);
            all.filter(|(origin, _)| *origin != server).map(|(_, time)| time).max()
        };
        if let Some(until) = until.filter(|until| *until > Instant::now()) {
            sleep_until(until).await;
        }
    }

    /// `None` if the server is killed meanwhile.
    pub async fn insert(
        &self,
        server: usize,
        request: InsertRequest,
    ) -> Option<Result<(), Failure>> {
        let started = self.state().servers[server].started;
        if !self.state().servers[server].running.insert(request.query_id.clone()) {
            return Some(Err(Failure::new(Cause::Passing, "a query with this id is running")));
        }
        let result = self.write(server, started, &request).await?;
        self.state().servers[server].running.remove(&request.query_id);
        Some(result)
    }

    async fn write(
        &self,
        server: usize,
        started: Instant,
        request: &InsertRequest,
    ) -> Option<Result<(), Failure>> {
        let InsertRequest { rows, token, deadline, .. } = request;
        let is_slow = self.state().goes_wrong(8);
        let work =
            || sleep(up_to(if is_slow { LONGEST_INSERT / 4 } else { Duration::from_millis(300) }));
        let is_alive = |state: &State| state.servers[server].started == started;
        work().await;
        if !is_alive(&self.state()) {
            return None;
        } else if deadline.is_some_and(|deadline| self.state().now(server) >= deadline) {
            return Some(Err(Failure::new(Cause::Fenced, "the deadline has passed")));
        } else if rows.iter().any(|row| is_poison(row / ROWS_PER_MESSAGE)) {
            return Some(Err(broken_constraint()));
        }
        for part in (0..PARTITIONS).map(Some).chain(self.has_view.then_some(None)) {
            // A server of its own notes the token first, so a kill can keep it without its rows.
            let note = |state: &mut State| state.tokens.insert((token.clone(), part));
            let noted = (self.kind != Kind::Cloud).then(|| note(&mut self.state()));
            work().await;
            let mut state = self.state();
            if !is_alive(&state) {
                return None;
            }
            let is_new = noted.unwrap_or_else(|| note(&mut state)) || !self.deduplicates;
            for row in rows.iter().filter(|_| is_new) {
                match part {
                    Some(partition) if row % PARTITIONS != partition => {}
                    Some(_) => {
                        let row = state.written(server, *row);
                        state.rows.push(row);
                    }
                    None => state.view.push(*row),
                }
            }
        }
        Some(Ok(()))
    }
}

impl State {
    /// True once in so many times, until all is calm.
    pub fn goes_wrong(&self, one_in: u32) -> bool {
        Instant::now() < self.calm_from && fastrand::u32(..one_in) == 0
    }

    fn now(&self, server: usize) -> ServerTime {
        1_800_000_000 + (self.epoch.elapsed() + self.jumped + self.servers[server].skew).as_secs()
    }

    fn written<T>(&self, server: usize, value: T) -> Written<T> {
        let lag = Duration::from_millis(if self.goes_wrong(10) { 4000 } else { 200 });
        Written { value, server, replicated: Instant::now() + up_to(lag) }
    }

    pub fn kill(&mut self, server: usize) {
        self.servers[server].started =
            Instant::now() + Duration::from_millis(fastrand::u64(1..8000));
        self.servers[server].running.clear();
    }

    /// Back or ahead, within what rowmill allows for.
    pub fn step_clock(&mut self, server: usize) {
        self.servers[server].skew = up_to(Duration::from_secs(CLOCK_MARGIN));
    }

    pub fn jump_clocks_ahead(&mut self) {
        self.jumped += up_to(Duration::from_secs(60));
    }

    /// On any server.
    pub fn all_rows(&self) -> impl Iterator<Item = u32> {
        self.rows.iter().map(|row| row.value)
    }

    pub fn rows_on(&self, server: usize) -> impl Iterator<Item = u32> {
        let now = Instant::now();
        self.rows.iter().filter_map(move |row| row.seen_on(server, now).copied())
    }

    pub fn write_claim(
        &mut self,
        server: usize,
        key: (u32, u32),
        sequence: u64,
        claim: Option<Claim>,
    ) {
        let row = self.written(server, ClaimRow { sequence, claim, written: self.now(server) });
        let (versions, now) = (self.claims.entry(key).or_default(), Instant::now());
        let everywhere =
            versions.iter().filter(|it| it.replicated <= now).map(|it| it.value.sequence).max();
        versions.retain(|it| Some(it.value.sequence) >= everywhere);
        versions.push(row);
    }

    pub fn read_claims(&self, server: usize, process: u32, slots: &[u32]) -> ClaimsSeen {
        let now = Instant::now();
        let newest = self.claims.iter().filter_map(|(key, versions)| {
            let row = versions
                .iter()
                .filter_map(|it| it.seen_on(server, now))
                .max_by_key(|it| it.sequence)?;
            let claim = row.claim.as_ref()?;
            Some((*key, row.sequence, claim, row.written + claim.life.as_secs()))
        });
        let (own, others): (Vec<_>, Vec<_>) =
            newest.partition(|((owner, _), ..)| *owner == process);
        let own: Vec<_> = own.into_iter().filter(|((_, slot), ..)| slots.contains(slot)).collect();
        let is_ours = |hash: &u64| own.iter().any(|(_, _, claim, _)| claim.hashes.contains(hash));
        let rivals = others.into_iter().map(|(_, _, claim, deadline)| {
            let Claim { server_name, query_id, hashes, .. } = claim.clone();
            let insert = Unsettled { server_name, query_id, deadline, longest: LONGEST_INSERT };
            Rival { hashes: hashes.iter().copied().filter(is_ours).collect(), insert }
        });
        ClaimsSeen {
            now: self.now(server),
            rivals: rivals.filter(|rival| !rival.hashes.is_empty()).collect(),
            own: own
                .iter()
                .map(|&((_, slot), sequence, _, expires)| OwnClaim { slot, sequence, expires })
                .collect(),
        }
    }
}

impl<T> Written<T> {
    fn seen_on(&self, server: usize, now: Instant) -> Option<&T> {
        (self.server == server || self.replicated <= now).then_some(&self.value)
    }
}
