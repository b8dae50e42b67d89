//! Tables that a transform or an Avro schema declares: what each needs, and its DDL, with no I/O.
//!
//! A worker asks the [`Resolver`] about each declaration, through its [`Memo`]. If the table is not
//! ready, the message waits: the writer has the catalog run the DDL, and mills it again.

mod ddl;
pub mod history;
mod kind;
mod layout;
mod memo;
mod refusals;
mod rehearsal;
mod resolver;

pub use layout::{LOCK_SUFFIX, Layout, table_name};
pub use memo::{Memo, Wanted};
pub use refusals::Refusal;
pub use rehearsal::Rehearsal;
pub use resolver::{Need, Resolver, Rules};
