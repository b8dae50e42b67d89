//! Claims, by which replicas keep from inserting the same rows.

mod slots;
mod table;

pub use table::ClaimsTable;
