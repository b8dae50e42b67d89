//! Gathers chunks until a batch is due.

use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use smart_default::SmartDefault;
use tokio::time::Instant;

use crate::chunk::Origin;
use crate::mill::MilledChunk;

/// An ordered subscription sends a key's next messages only after the last are acked.
const ORDERED_DELAY: Duration = Duration::from_millis(100);
/// Pub/Sub counts a message's bytes a little differently, so a window is taken as full early.
const FULL_WINDOW: f64 = 0.75;

/// The settings `[flush]`.
#[derive(Clone, Copy, Debug, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FlushConfig {
    #[default(100_000)]
    pub max_rows: usize,
    #[default(ByteSize::mib(32))]
    pub max_bytes: ByteSize,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(1))]
    pub max_delay: Duration,
}

/// What ended a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    Rows,
    Bytes,
    Time,
    /// The source sends no more until some of the batch is acked.
    Window,
    /// The input ended.
    Drain,
}

impl Flush {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rows => "rows",
            Self::Bytes => "bytes",
            Self::Time => "time",
            Self::Window => "window",
            Self::Drain => "drain",
        }
    }
}

pub struct Batcher {
    limits: FlushConfig,
    chunks: Vec<MilledChunk>,
    rows: usize,
    bytes: usize,
    deadline: Option<Instant>,
    /// How much of each stream's window the batch holds.
    windows: Vec<(Arc<Origin>, f64)>,
    /// Set once it can take no more.
    full: Option<Flush>,
}

impl Batcher {
    pub fn new(limits: FlushConfig) -> Self {
        Self {
            limits,
            chunks: Vec::new(),
            rows: 0,
            bytes: 0,
            deadline: None,
            windows: Vec::new(),
            full: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Gives the chunk back if it would take the batch past a limit.
    pub fn add(&mut self, milled: MilledChunk) -> Option<MilledChunk> {
        let (rows, bytes) = (self.rows + milled.output.rows(), self.bytes + milled.bytes());
        let (max_rows, max_bytes) = (self.limits.max_rows, self.limits.max_bytes.as_u64() as usize);
        if self.full.is_some() {
            return Some(milled);
        }
        self.full = (rows >= max_rows)
            .then_some(Flush::Rows)
            .or((bytes >= max_bytes).then_some(Flush::Bytes));
        if !self.is_empty() && (rows > max_rows || bytes > max_bytes) {
            return Some(milled);
        }
        let chunk = &milled.chunk;
        let delay = self.limits.max_delay.min(if chunk.origin.ordered {
            ORDERED_DELAY
        } else {
            Duration::MAX
        });
        self.deadline = self.deadline.into_iter().chain([chunk.received + delay]).min();
        match self.windows.iter_mut().find(|(origin, _)| Arc::ptr_eq(origin, &chunk.origin)) {
            Some((_, share)) => *share += chunk.window_share(),
            None => self.windows.push((chunk.origin.clone(), chunk.window_share())),
        }
        (self.rows, self.bytes) = (rows, bytes);
        self.chunks.push(milled);
        None
    }

    pub fn due(&self) -> Option<Flush> {
        let is_late = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
        let fills_window = self.windows.iter().any(|(_, share)| *share >= FULL_WINDOW);
        self.full.or(is_late.then_some(Flush::Time)).or(fills_window.then_some(Flush::Window))
    }

    pub fn take(&mut self) -> Vec<MilledChunk> {
        std::mem::replace(self, Self::new(self.limits)).chunks
    }
}
