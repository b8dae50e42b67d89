//! One process's way to the cluster, over a network that delays requests and loses replies.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rowmill_rows::columns::frames;
use rowmill_rows::message::Message;
use tokio::time::{Instant, sleep, timeout};

use super::cluster::{
    self, Cluster, InsertRequest, Kind, LONGEST_INSERT, ROWS_PER_MESSAGE, no_answer, up_to,
};
use super::subscription::number_of;
use crate::failure::Failure;
use crate::mill::{Block, Destinations, Notes};
use crate::store::{
    Claim, ClaimsSeen, HeldRows, Insert, InsertFailure, Rehearsal, ServerId, Store,
};

/// One or two for each of the five steps, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    ClaimOmitsAMessage,
    ClaimsAreReadWithoutSync,
    TableIsAskedWithoutSync,
    TableIsAskedWhileAnInsertRuns,
    InsertHasNoDeadline,
    AckFollowsAnUnknownOutcome,
    ReleaseFollowsAnUnknownOutcome,
}

pub struct Connection {
    pub cluster: Cluster,
    pub destinations: Arc<Destinations>,
    pub process: u32,
    pub server: Cell<usize>,
    pub bug: Option<Bug>,
}

impl Connection {
    fn has(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }

    /// The server does the work whether or not the client still waits for it.
    async fn request<T: 'static>(
        &self,
        ServerId(server): ServerId,
        work: impl AsyncFnOnce(Cluster, usize) -> Option<T> + 'static,
    ) -> Result<T, InsertFailure> {
        let (cluster, servers) = (self.cluster.clone(), self.cluster.state().servers.len());
        let reached = if cluster.kind == Kind::Cloud { fastrand::usize(..servers) } else { server };
        let is_up =
            move |cluster: &Cluster| cluster.state().servers[reached].started <= Instant::now();
        let fail = |may_be_running| {
            self.server.set((server + 1) % servers);
            InsertFailure { failure: no_answer(), may_be_running }
        };
        if !is_up(&cluster) || cluster.state().goes_wrong(40) {
            return Err(fail(false));
        }
        let [is_late, is_cut] = [25, 20].map(|one_in| cluster.state().goes_wrong(one_in));
        let way = up_to(if is_late { 3 * LONGEST_INSERT } else { Duration::from_millis(40) });
        let reply = tokio::task::spawn_local(async move {
            sleep(way).await;
            let answer = if is_up(&cluster) { work(cluster, reached).await } else { None };
            sleep(up_to(Duration::from_millis(40))).await;
            answer
        });
        let is_cut = is_cut || is_late && fastrand::bool();
        let patience = if is_cut { up_to(Duration::from_millis(500)) } else { LONGEST_INSERT };
        match timeout(patience, reply).await.map(Result::unwrap) {
            Ok(Some(answer)) if !is_cut => Ok(answer),
            _ => Err(fail(true)),
        }
    }

    async fn ask<T: 'static>(
        &self,
        server: ServerId,
        syncs: bool,
        question: impl FnOnce(&mut cluster::State, usize) -> T + 'static,
    ) -> Result<T, Failure> {
        let work = async move |cluster: Cluster, server| {
            if syncs {
                cluster.sync(server).await;
            }
            Some(question(&mut cluster.state(), server))
        };
        self.request(server, work).await.map_err(|failed| failed.failure)
    }
}

impl Store for Connection {
    type Rehearsal = Constraint;

    fn server(&self) -> ServerId {
        ServerId(self.server.get())
    }

    async fn server_name(&self, ServerId(server): ServerId) -> Result<String, Failure> {
        Ok(if self.cluster.kind == Kind::Cloud { String::new() } else { server.to_string() })
    }

    fn longest_insert(&self) -> Duration {
        LONGEST_INSERT
    }

    fn destinations(&self) -> Arc<Destinations> {
        self.destinations.clone()
    }

    async fn read_tables(&self, _: Instant) -> Result<(), Failure> {
        Ok(())
    }

    fn check_table(&self, _: &str) -> Result<(), Failure> {
        Ok(())
    }

    async fn prepare(&self, _: &[&Notes]) -> Result<(), Failure> {
        Ok(())
    }

    async fn write_claims(
        &self,
        server: ServerId,
        sequence: u64,
        claims: &[(u32, Option<Claim>)],
    ) -> Result<(), Failure> {
        let (process, mut claims) = (self.process, claims.to_vec());
        if self.has(Bug::ClaimOmitsAMessage) {
            for claim in claims.iter_mut().filter_map(|(_, claim)| claim.as_mut()) {
                claim.hashes = claim
                    .hashes
                    .iter()
                    .skip(usize::from(claim.hashes.len() > 1))
                    .copied()
                    .collect();
            }
        }
        let write = move |state: &mut cluster::State, server| {
            claims
                .into_iter()
                .for_each(|(slot, it)| state.write_claim(server, (process, slot), sequence, it));
        };
        self.ask(server, false, write).await
    }

    async fn read_claims(&self, server: ServerId, slots: &[u32]) -> Result<ClaimsSeen, Failure> {
        let (process, slots, syncs) =
            (self.process, slots.to_vec(), !self.has(Bug::ClaimsAreReadWithoutSync));
        self.ask(server, syncs, move |state, server| state.read_claims(server, process, &slots))
            .await
    }

    async fn is_running(&self, server_name: &str, query_id: &str) -> Option<bool> {
        if self.has(Bug::TableIsAskedWhileAnInsertRuns) {
            return Some(false);
        }
        let (server, id) = (ServerId(server_name.parse().ok()?), query_id.to_owned());
        self.ask(server, false, move |state, server| state.servers[server].running.contains(&id))
            .await
            .ok()
    }

    async fn held_rows(
        &self,
        server: ServerId,
        _: &str,
        messages: &[&Message],
    ) -> Result<Vec<HeldRows>, Failure> {
        let syncs = !self.has(Bug::TableIsAskedWithoutSync);
        let all: BTreeSet<_> =
            self.ask(server, syncs, |state, server| state.rows_on(server).collect()).await?;
        let held = messages.iter().enumerate().map(|(position, message)| {
            let first = number_of(message) * ROWS_PER_MESSAGE;
            (
                position,
                Vec::from_iter(all.range(first..first + ROWS_PER_MESSAGE).map(|row| row - first)),
            )
        });
        Ok(held.filter(|(_, rows)| !rows.is_empty()).collect())
    }

    async fn rehearsal(&self, _: ServerId, _: &str) -> Result<Constraint, Failure> {
        Ok(Constraint)
    }

    async fn insert(&self, server: ServerId, insert: Insert<'_>) -> Result<(), InsertFailure> {
        let request = InsertRequest {
            rows: insert.frames.iter().flat_map(rows_in).collect(),
            token: insert.token.into(),
            query_id: insert.query_id.into(),
            deadline: insert.deadline.filter(|_| !self.has(Bug::InsertHasNoDeadline)),
        };
        match self
            .request(server, async move |cluster, server| cluster.insert(server, request).await)
            .await
        {
            Ok(answer) => Ok(answer?),
            Err(failed) if failed.may_be_running && self.has(Bug::AckFollowsAnUnknownOutcome) => {
                Ok(())
            }
            Err(failed) if self.has(Bug::ReleaseFollowsAnUnknownOutcome) => {
                Err(failed.failure.into())
            }
            Err(failed) => Err(failed),
        }
    }

    async fn has_run_since(&self, server: ServerId, since: Instant) -> Result<bool, Failure> {
        self.ask(server, false, move |state, server| state.servers[server].started <= since).await
    }

    async fn complete(&self, _: ServerId, _: &str, _: RangeInclusive<i64>) -> Result<(), Failure> {
        Ok(())
    }

    fn view_names(&self, _: &str) -> Vec<String> {
        vec!["view".into()]
    }
}

pub struct Constraint;

impl Rehearsal for Constraint {
    async fn run(&self, blocks: &[&Block]) -> Result<Vec<(usize, Failure)>, Failure> {
        sleep(up_to(Duration::from_millis(100))).await;
        let breaks = |block: &Block| {
            rows_in(&block.frames).iter().any(|row| cluster::is_poison(row / ROWS_PER_MESSAGE))
        };
        let broken = blocks.iter().enumerate().filter(|(_, block)| breaks(block));
        Ok(broken.map(|(position, _)| (position, cluster::broken_constraint())).collect())
    }

    fn is_self_contained(&self) -> bool {
        true
    }
}

/// Reads one Native block whose only column is `n UInt8`.
fn rows_in(block: &Bytes) -> Vec<u32> {
    const HEADER: &[u8] = b"\x01n\x05UInt8";
    let plain = frames::decompress(block);
    let header = plain.windows(HEADER.len()).position(|bytes| bytes == HEADER).unwrap();
    plain[header + HEADER.len()..].iter().map(|row| u32::from(*row)).collect()
}
