//! A chunk together with what its messages became.

use rowmill_rows::rejection::{Rejection, Wait};

use super::output::Output;
use super::recipe::Recipe;
use crate::budget::Reservation;
use crate::chunk::Chunk;

pub struct MilledChunk {
    pub chunk: Chunk,
    pub output: Output,
    pub recipe: Recipe,
    pub rows_memory: Reservation,
}

impl MilledChunk {
    /// The first message that waits for this.
    pub fn waiting(&self, wait: Wait) -> Option<&Rejection> {
        self.output.rejected.iter().map(|(_, it)| it).find(|it| it.wait == Some(wait))
    }

    /// Moves the rejected messages that are chosen, by what they wait for, to a chunk of their own.
    pub fn take_rejected(&mut self, is_chosen: impl Fn(Option<Wait>) -> bool) -> Option<Self> {
        let taken = self.output.rejected.extract_if(.., |(_, rejection)| is_chosen(rejection.wait));
        let (positions, rejections): (Vec<_>, Vec<_>) = taken.unzip();
        let chunk = self.take_rowless(&positions)?;
        let output = Output {
            messages: positions.len(),
            rejected: rejections.into_iter().enumerate().collect(),
            notes: self.output.notes.clone(),
            ..Output::default()
        };
        let (recipe, rows_memory) = (self.recipe.clone(), self.rows_memory.split_off(0));
        Some(Self { chunk, output, recipe, rows_memory })
    }

    /// Takes out the messages that gave no rows, and were not rejected.
    pub fn take_dropped(&mut self) -> Option<Chunk> {
        let Output { messages, blocks, rejected, dropped: 1.., .. } = &self.output else {
            return None;
        };
        let mut is_dropped = vec![true; *messages];
        let with_rows = blocks.iter().flat_map(|block| &block.messages);
        with_rows.chain(rejected.iter().map(|(at, _)| at)).for_each(|at| is_dropped[*at] = false);
        let positions: Vec<_> = (0..*messages).filter(|at| is_dropped[*at]).collect();
        self.output.dropped = 0;
        self.take_rowless(&positions)
    }

    fn take_rowless(&mut self, positions: &[usize]) -> Option<Chunk> {
        if positions.is_empty() {
            return None;
        }
        let Output { messages, blocks, rejected, .. } = &mut self.output;
        *messages -= positions.len();
        let with_rows = blocks.iter_mut().flat_map(|block| &mut block.messages);
        for at in with_rows.chain(rejected.iter_mut().map(|(at, _)| at)) {
            *at -= positions.partition_point(|taken| taken < at);
        }
        Some(self.chunk.take(positions))
    }
}
