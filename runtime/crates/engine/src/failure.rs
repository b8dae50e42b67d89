//! A service's failure, and whose fault it is.

use std::fmt::Display;

use rowmill_rows::rejection::{Rejection, Stage};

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
    /// A function refuses an argument. That is the rows' fault only if nothing else can be.
    Argument,
    /// An expression failed with another code. It may be for some rows alone, but is not their fault.
    Expression,
    /// The request is past a limit of its own, which a smaller one may keep to.
    TooBig,
    /// The same for its time limit, which a busy server can make any request pass.
    TooSlow,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub cause: Cause,
    /// The service's own number for the error, if it gave one.
    pub code: Option<u16>,
    /// Whether a materialized view failed, possibly after the table took the rows.
    pub in_view: bool,
    /// Such as "the constraint c of d.t". It quotes no value.
    pub place: Option<Box<str>>,
    /// It may quote values, unless it has been through [`Failure::without_values`].
    pub message: String,
}

impl Failure {
    pub fn new(cause: Cause, message: impl Display) -> Self {
        Self { cause, code: None, in_view: false, place: None, message: format!("{message:#}") }
    }

    pub fn operator(message: impl Display) -> Self {
        Self::new(Cause::Operator, message)
    }

    /// Whether fewer or other rows might pass.
    pub fn may_be_the_rows(&self) -> bool {
        matches!(self.cause, Cause::Rows | Cause::Argument | Cause::Expression)
            || self.is_past_limit()
    }

    pub fn is_past_limit(&self) -> bool {
        matches!(self.cause, Cause::TooBig | Cause::TooSlow)
    }

    /// The same, as the failure of a materialized view.
    pub fn of_view(self, name: &str) -> Self {
        let view = format!("the materialized view {name}");
        let message = format!("in {view}: {}", self.message);
        let place = self.place.map(|place| format!("{place}, behind {view}")).unwrap_or(view);
        Self { in_view: true, place: Some(place.into()), message, ..self }
    }

    /// As the fault of a message whose rows were inserted.
    pub(crate) fn rejection(&self) -> Rejection {
        let gist = match self.cause {
            Cause::TooBig => "the message alone is past one of the server's limits".into(),
            _ => self.clone().without_values().message,
        };
        *Rejection::quoting(Stage::Insert, gist, self)
    }

    /// The same, safe to log.
    pub fn without_values(self) -> Self {
        let what = match self.cause {
            Cause::Rows => "the server rejects the rows",
            Cause::Argument | Cause::Expression => "an expression fails",
            _ => return self,
        };
        let code = self.code.map(|code| format!(" (Code: {code})")).unwrap_or_default();
        let place = self.place.as_ref().map(|place| format!(" in {place}")).unwrap_or_default();
        Self { message: format!("{what}{code}{place}"), ..self }
    }
}
