//! The tables that rows may go to, and the rows that they already hold.

use std::sync::Arc;

use foldhash::HashMap;

use crate::columns::Plan;
use crate::managed::Resolver;
use crate::message::{Message, MessageKey};
use crate::rejection::{Checked, Rejection, Stage, shorten};

#[derive(Clone)]
pub struct Destination {
    pub name: Arc<str>,
    pub plan: Arc<Plan>,
    /// Whether the engine cares which of two rows came last.
    pub order_matters: bool,
}

#[derive(Default)]
pub struct Destinations {
    pub(super) all: Vec<Destination>,
    by_name: HashMap<Arc<str>, usize>,
    default: Option<usize>,
    pub resolver: Resolver,
}

impl Destinations {
    pub fn new(all: Vec<Destination>, default: Option<&str>) -> Self {
        let by_name: HashMap<_, _> = all.iter().map(|table| table.name.clone()).zip(0..).collect();
        let default = default.and_then(|name| by_name.get(name).copied());
        Self { default, by_name, all, resolver: Resolver::default() }
    }

    pub fn with_resolver(self, resolver: Resolver) -> Self {
        Self { resolver, ..self }
    }

    /// The same tables, with this one as the default. `None` if it is not among them.
    pub fn with_default(&self, name: Option<&str>) -> Option<Arc<Self>> {
        Some(Self::new(self.all.clone(), name))
            .filter(|tables| tables.default.is_some())
            .map(Arc::new)
    }

    #[inline]
    pub(super) fn find(&self, name: Option<&str>) -> Checked<usize> {
        let found = name.map_or(self.default, |name| self.by_name.get(name).copied());
        found.ok_or_else(|| {
            Rejection::new(
                Stage::Transform,
                match name {
                    Some(name) => format!(
                        "the table {:?} does not exist, or clickhouse.tables does not allow it",
                        shorten(name, 200)
                    ),
                    None => "a row names no table, and clickhouse.table is not set".into(),
                },
            )
        })
    }
}

/// Rows that are in their tables already, and are left out when their message is milled again.
#[derive(Clone, Default)]
pub struct Held(HashMap<Arc<str>, HashMap<MessageKey, Vec<u32>>>);

impl Held {
    #[inline]
    pub fn rows(&self, table: &str, message: &Message) -> &[u32] {
        if self.0.is_empty() {
            return &[];
        }
        let messages = self.0.get(table);
        messages.and_then(|held| held.get(&message.key())).map_or(&[], Vec::as_slice)
    }

    pub fn insert(&mut self, table: &Arc<str>, message: &Message, rows: Vec<u32>) {
        self.0.entry(table.clone()).or_default().insert(message.key(), rows);
    }
}
