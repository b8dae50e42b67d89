//! The dead-letter table.

mod read;
mod write;

pub use read::{Purpose, TableLetters};
pub use write::DeadLetterTable;
