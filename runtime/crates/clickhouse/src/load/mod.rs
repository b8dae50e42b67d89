//! The table that `rowmill load` adds to or replaces.

mod side_table;
mod target;

pub use side_table::SideTable;
pub use target::{Target, check_ttl};
