//! Each table has a lane, which gathers its share of every chunk into batches. There is no I/O here.

mod all;
mod batch;
mod lane;
mod ledger;
mod record;
mod share;

pub use all::Lanes;
pub use batch::Batch;
pub use share::{Share, Suspicion};
