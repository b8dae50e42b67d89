//! Sends files through the pipeline. `docs/load.md` is the manual.

mod rejects;
mod rejects_file;
mod run;

pub use run::{Load, Summary};
