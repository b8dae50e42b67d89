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
    /// An insert came after its deadline, and wrote nothing more.
    Fenced,
    /// The server rejects some of the rows, with a code that is one for data.
    Rows,
    /// An expression failed with another code. It may be for some rows alone, but is not their fault.
    Expression,
    /// The request is past a limit of its own, which a smaller one may keep to.
    TooBig,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub cause: Cause,
    /// The service's own number for the error, if it gave one.
    pub code: Option<u16>,
    /// Whether a materialized view failed, possibly after the table took the rows.
    pub in_view: bool,
    /// It may quote values, unless it has been through [`Failure::without_values`].
    pub message: String,
}

impl Failure {
    pub fn new(cause: Cause, message: impl Display) -> Self {
        Self { cause, code: None, in_view: false, message: format!("{message:#}") }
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
