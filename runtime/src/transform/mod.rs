//! The transform's module on disk.

mod file;
mod shipped;

pub use file::{load, watch};
