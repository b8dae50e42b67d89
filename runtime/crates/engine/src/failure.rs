//! A service's failure, and whose fault it is.

use std::fmt::Display;

/// Whose fault a failure is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It will pass: try again for ever, even at the start.
    Passing,
    /// The operator must act: refuse to start, or hold the messages and keep trying.
    Operator,
    /// The table changed under an insert: read it again.
    TableChanged,
    /// Some of the rows: find their messages and dead-letter those.
    Rows,
    /// A materialized view failed, possibly after the table took the rows.
    View,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub cause: Cause,
    /// The service's own number for the error, if it gave one.
    pub code: Option<u16>,
    /// Safe to log, except for [`Cause::Rows`], where it may quote values.
    pub message: String,
}

impl Failure {
    pub fn new(cause: Cause, message: impl Display) -> Self {
        Self { cause, code: None, message: format!("{message:#}") }
    }

    pub fn operator(message: impl Display) -> Self {
        Self::new(Cause::Operator, message)
    }

    /// The same, safe to log, for where no message can be blamed.
    pub fn without_values(self) -> Self {
        match (self.cause, self.code) {
            (Cause::Rows, Some(code)) => {
                Self::operator(format!("the server rejects the rows (Code: {code})"))
            }
            _ => self,
        }
    }
}
