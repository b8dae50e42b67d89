//! Reads `CREATE TABLE` statements, for the commands that need no server.

mod sql_parts;
mod statement;
mod type_names;

pub use statement::parse;
