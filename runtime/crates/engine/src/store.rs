//! What the writer needs of the place that holds the rows.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rowmill_rows::message::Message;
use tokio::time::Instant;

use crate::failure::Failure;
use crate::mill::{Destinations, MilledChunk};

/// One of a store's servers. A question and the insert that relies on its answer go to the same one.
#[derive(Clone, Copy, Debug, Default)]
pub struct ServerId(pub usize);

/// A message's position among those that were asked about, and the indexes of its rows in order.
pub type HeldRows = (usize, Vec<u32>);

#[expect(async_fn_in_trait, reason = "one thread does all the I/O, so no future need be Send")]
pub trait Store {
    /// The server in use. It changes when that one fails.
    fn server(&self) -> ServerId;

    /// The tables as they were last read. A new `Arc` means that something changed.
    fn destinations(&self) -> Arc<Destinations>;

    /// How long after it is sent an insert may still write.
    fn longest_insert(&self) -> Duration;

    /// Reads the tables again.
    async fn read_tables(&self, server: ServerId) -> Result<(), Failure>;

    /// Creates or alters the tables that the chunks wait for. Returns whether they waited for any.
    async fn prepare(&self, server: ServerId, chunks: &[MilledChunk]) -> Result<bool, Failure>;

    /// Each of `messages` that has rows in the table.
    async fn held_rows(
        &self,
        server: ServerId,
        table: &str,
        messages: &[&Message],
    ) -> Result<Vec<HeldRows>, Failure>;

    async fn insert(&self, server: ServerId, insert: Insert<'_>) -> Result<(), InsertFailure>;

    /// Succeeds once the insert is known to have ended, one way or the other.
    async fn settle(&self, insert: &Unsettled) -> Result<(), Failure>;

    /// `false` if the server may have been started again since then.
    async fn has_run_since(&self, server: ServerId, since: Instant) -> Result<bool, Failure>;

    /// What must follow once all of the chunks' rows are in.
    async fn complete(&self, server: ServerId, chunks: &[MilledChunk]) -> Result<(), Failure>;
}

pub struct Insert<'a> {
    pub table: &'a str,
    /// Compressed Native blocks.
    pub frames: &'a [Bytes],
    /// A table that deduplicates drops whatever comes under a token that it knows.
    pub token: &'a str,
    /// Nothing may be written after this, however long the process is held up.
    pub over_by: Instant,
}

pub struct InsertFailure {
    pub failure: Failure,
    /// Set if the insert may still be running.
    pub unsettled: Option<Unsettled>,
}

/// An insert that was never sent, or that the server itself refused.
impl From<Failure> for InsertFailure {
    fn from(failure: Failure) -> Self {
        Self { failure, unsettled: None }
    }
}

pub struct Unsettled {
    pub server: ServerId,
    pub query_id: String,
    pub over_by: Instant,
}

impl Unsettled {
    /// How long until it is over for certain.
    pub fn time_left(&self) -> Duration {
        self.over_by.saturating_duration_since(Instant::now())
    }
}
