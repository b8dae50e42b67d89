//! decode → transform → columns, as one synchronous function with no I/O.

mod destinations;
mod guest;
mod milled;
mod output;
mod workers;

use std::sync::Arc;

pub use destinations::{Destination, Destinations, Held};
pub use milled::{Block, Milled};
pub use workers::{Piece, Workers};

use self::guest::Guest;
use self::output::Output;
use crate::decode::Payload;
use crate::message::Message;
use crate::rejection::{Checked, Rejection};
use crate::transform::Module;

/// A run stops once it has made this much, so that a fan-out cannot outgrow the memory budget.
const RUN_BYTES: usize = 2 << 20;

/// All that decides which rows a message gives.
#[derive(Clone)]
pub struct Recipe {
    pub destinations: Arc<Destinations>,
    pub module: Option<Arc<Module>>,
    pub held: Arc<Held>,
}

impl Recipe {
    /// Empty without a transform.
    pub fn module_hash(&self) -> Arc<str> {
        self.module.as_ref().map(|module| module.hash.clone()).unwrap_or_default()
    }
}

/// The size at which a [`Milled`] is ended and the next begun.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub rows: usize,
    pub bytes: usize,
}

impl Limits {
    pub const NONE: Self = Self { rows: usize::MAX, bytes: usize::MAX };
}

/// One worker's buffers and sandbox.
pub struct Mill {
    output: Output,
    guest: Guest,
}

impl Mill {
    pub fn new(limits: Limits) -> Self {
        Self { output: Output::new(limits), guest: Guest::default() }
    }

    /// A mill that also gives each row as text.
    pub fn showing() -> Self {
        let mut mill = Self::new(Limits::NONE);
        mill.output.shows_rows = true;
        mill
    }

    pub fn run_one(&mut self, message: &Message, recipe: &Recipe) -> Milled {
        self.run(std::slice::from_ref(message), recipe).pop().unwrap_or_default()
    }

    /// Mills at least one message from the front of `messages`, and normally all of them.
    pub fn run(&mut self, messages: &[Message], recipe: &Recipe) -> Vec<Milled> {
        self.output.begin(recipe);
        let mut rest = messages;
        while !rest.is_empty() && self.output.bytes_made() < RUN_BYTES {
            let done = match &recipe.module {
                Some(module) => self.guest.transform(module, rest, &mut self.output),
                None => {
                    let result = convert(&rest[0], &mut self.output);
                    self.output.end_message(&rest[0], result);
                    1
                }
            };
            rest = &rest[done..];
        }
        self.output.finish()
    }
}

/// Without a transform, a message's documents are its rows.
#[inline]
fn convert(message: &Message, output: &mut Output) -> Checked {
    let declared = output.declared_by_schema(message)?;
    let mut table = output.table(declared.as_deref(), message)?;
    if !table.rows.plan().reads_fields() {
        return table.rows.add_without_fields(message, table.held);
    }
    Payload::open(&message.data, &message.encoding)?.read(&mut table)?;
    table.require_rows().map_err(Rejection::undecodable)
}
