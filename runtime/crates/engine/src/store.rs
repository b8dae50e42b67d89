//! What the lanes need of the place that holds the rows.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rowmill_rows::message::Message;
use tokio::time::Instant;

use crate::failure::Failure;
use crate::mill::{Block, Destinations, Notes};

/// One of a store's servers. A question and the insert that relies on its answer go to the same one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ServerId(pub usize);

/// A message's position among those that were asked about, and the indexes of its rows in order.
pub type HeldRows = (usize, Vec<u32>);

/// A time on the server's clock, in seconds since 1970.
pub type ServerTime = u64;

#[expect(async_fn_in_trait, reason = "one thread does all the I/O, so no future need be Send")]
pub trait Store {
    type Rehearsal: Rehearsal;

    /// The server in use. It changes when that one fails.
    fn server(&self) -> ServerId;

    /// The name by which any replica can find the server. Empty if its address leads to several.
    async fn server_name(&self, server: ServerId) -> Result<String, Failure>;

    /// How long after it is sent an insert may still write.
    fn longest_insert(&self) -> Duration;

    /// The tables as they were last read. A new `Arc` means that something changed.
    fn destinations(&self) -> Arc<Destinations>;

    /// Makes [`Store::destinations`] no older than `since`.
    async fn read_tables(&self, since: Instant) -> Result<(), Failure>;

    /// Fails if the table was gone, or unfit for the promise, when it was last read.
    fn check_table(&self, table: &str) -> Result<(), Failure>;

    /// Creates or alters the tables that messages wait for. Fails if any must go on waiting.
    async fn prepare(&self, waiting: &[&Notes]) -> Result<(), Failure>;

    /// Replaces this process's claims in these slots. A higher `sequence` wins, whenever it arrives.
    async fn write_claims(
        &self,
        server: ServerId,
        sequence: u64,
        claims: &[(u32, Option<Claim>)],
    ) -> Result<(), Failure>;

    /// This process's claims in these slots, and those of other processes that overlap them.
    async fn read_claims(&self, server: ServerId, slots: &[u32]) -> Result<ClaimsSeen, Failure>;

    /// Whether that server runs a query under this id. `None` if it cannot be asked.
    async fn is_running(&self, server_name: &str, query_id: &str) -> Option<bool>;

    /// Each of `messages` that has rows in the table.
    async fn held_rows(
        &self,
        server: ServerId,
        table: &str,
        messages: &[&Message],
    ) -> Result<Vec<HeldRows>, Failure>;

    /// For the table and its views as they are now.
    async fn rehearsal(&self, server: ServerId, table: &str) -> Result<Self::Rehearsal, Failure>;

    async fn insert(&self, server: ServerId, insert: Insert<'_>) -> Result<(), InsertFailure>;

    /// `false` if the server may have been started again since then.
    async fn has_run_since(&self, server: ServerId, since: Instant) -> Result<bool, Failure>;

    /// What must follow once the table has the rows of messages from these times, in nanoseconds.
    async fn complete(
        &self,
        server: ServerId,
        table: &str,
        published: RangeInclusive<i64>,
    ) -> Result<(), Failure>;

    /// The materialized views that the table feeds.
    fn view_names(&self, table: &str) -> Vec<String>;
}

/// Evaluates all that an insert would, and writes nothing.
#[expect(async_fn_in_trait, reason = "as for Store")]
pub trait Rehearsal {
    /// Gives the position of each block with a row that breaks a constraint. Fails as an insert
    /// would where an expression throws. What it cannot evaluate, it passes.
    async fn run(&self, blocks: &[&Block]) -> Result<Vec<(usize, Failure)>, Failure>;

    /// Whether a row's fate depends on the row alone, and on no dictionary, file or other table.
    fn is_self_contained(&self) -> bool;
}

/// A process's word that it may be inserting some messages' rows.
#[derive(Clone, Debug, Default)]
pub struct Claim {
    pub table: Arc<str>,
    /// One for each message, of its id and the table's name.
    pub hashes: Arc<[u64]>,
    pub server_name: String,
    pub query_id: String,
    /// It expires this long after the server has stored it.
    pub life: Duration,
}

#[derive(Debug)]
pub struct ClaimsSeen {
    /// No earlier than the claims were written, and no later than they were read.
    pub now: ServerTime,
    pub own: Vec<OwnClaim>,
    pub rivals: Vec<Rival>,
}

#[derive(Debug)]
pub struct OwnClaim {
    pub slot: u32,
    pub sequence: u64,
    pub expires: ServerTime,
}

/// Another process's claim that is not released.
#[derive(Debug)]
pub struct Rival {
    /// Those that it shares with ours.
    pub hashes: Vec<u64>,
    pub insert: Unsettled,
}

/// An insert that may be on its way or running.
#[derive(Clone, Debug)]
pub struct Unsettled {
    pub server_name: String,
    pub query_id: String,
    /// The fence refuses it from then on.
    pub deadline: ServerTime,
    /// How long it may write once it has passed the fence.
    pub longest: Duration,
}

pub struct Insert<'a> {
    pub table: &'a str,
    /// Compressed Native blocks.
    pub frames: &'a [Bytes],
    /// A table that deduplicates drops whatever comes under a token that it knows.
    pub token: &'a str,
    /// A server runs one query at a time under an id.
    pub query_id: &'a str,
    /// For the table's fence.
    pub deadline: Option<ServerTime>,
}

pub struct InsertFailure {
    pub failure: Failure,
    /// Unless it was never sent, or the server itself refused it.
    pub may_be_running: bool,
}

impl From<Failure> for InsertFailure {
    fn from(failure: Failure) -> Self {
        Self { failure, may_be_running: false }
    }
}
