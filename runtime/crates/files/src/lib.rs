//! Files and objects as a source of messages: the one reader behind `load`, `try` and `schema`.
//!
//! `sources` opens each file, and `formats` cuts it into `records`. For a load, `identity` makes
//! those messages and `feed` gives them to the pipeline. For a trial, `samples` does both.

mod causes;
mod cloud_storage;
mod feed;
mod fingerprint;
mod formats;
mod hints;
pub mod identity;
mod objects;
mod records;
mod samples;
pub mod sources;
mod window;

pub use feed::{Feed, RowCounts, Unreadable};
pub use formats::{FormatOptions, Payloads};
pub use hints::Hints;
pub use records::is_text;
pub use samples::{Excerpt, Sample, SampleReader, Samples};
