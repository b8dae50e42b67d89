//! Stores a batch exactly once, whatever fails: claim, read the rivals' claims, ask the table, insert
//! behind its fence, and release. `docs/guarantees.md` says why that is enough.

mod blame;
mod claims;
mod hold;
mod write;
mod writer;

pub use claims::Claims;
#[cfg(test)]
pub use hold::CLOCK_MARGIN;
pub use writer::Writer;
