//! Files and objects as a source of messages.
//!
//! `sources` opens each file, `formats` cuts it into records, `identity` makes those messages, and
//! `feed` gives them to the pipeline.

mod feed;
mod fingerprint;
mod formats;
mod hints;
pub mod identity;
mod objects;
mod records;
pub mod sources;
mod window;

pub use feed::{Feed, RowCounts, Unreadable};
pub use formats::FormatOptions;
pub use hints::Hints;
