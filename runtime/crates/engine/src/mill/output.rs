//! What the mill makes of messages.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use rowmill_rows::columns::{NativeBlock, ShownRow};
use rowmill_rows::rejection::Rejection;

use super::declarations::Wanted;

/// What some consecutive messages became.
#[derive(Default)]
pub struct Output {
    pub messages: usize,
    pub blocks: Vec<Block>,
    /// By position among the messages, in order.
    pub rejected: Vec<(usize, Rejection)>,
    pub dropped: usize,
    pub notes: Notes,
}

/// Rows for one table.
pub struct Block {
    pub table: Arc<str>,
    /// The positions of the messages that have rows here.
    pub messages: Vec<usize>,
    pub rows: usize,
    /// Rows left out because the table holds them.
    pub skipped: usize,
    /// Before compression.
    pub bytes: usize,
    pub frames: Bytes,
    /// What the frames hold, in order.
    pub native: Vec<NativeBlock>,
    /// Empty unless the mill was asked to show rows.
    pub shown: Vec<ShownRow>,
}

/// What is reported once the messages have their verdicts.
#[derive(Clone, Default)]
pub struct Notes {
    pub unknown_fields: u64,
    /// The last table that the transform named, and that is not among the destinations.
    pub missing_table: Option<String>,
    /// The tables that messages wait for, until someone creates or mends them.
    pub awaited: BTreeSet<Arc<str>>,
    pub wanted: Wanted,
    pub counters: BTreeMap<String, u64>,
    pub drop_reasons: BTreeMap<String, u64>,
}

impl Output {
    pub fn rows(&self) -> usize {
        self.blocks.iter().map(|block| block.rows).sum()
    }
}
