//! Tables that a transform or an Avro schema declares: what each needs, and its DDL, with no I/O.
//!
//! The mill asks the [`Resolver`] about each declaration. If the table is not ready, the message
//! waits: the catalog runs the DDL, and the message is milled again.

mod ddl;
pub mod history;
mod layout;
mod rehearsal;
mod rejected;
mod resolver;
mod rules;

pub use layout::{LOCK_SUFFIX, Layout, table_name};
pub use rehearsal::Rehearsal;
pub use rejected::RejectedDeclaration;
pub use resolver::{Need, Resolver};
pub use rules::Rules;
