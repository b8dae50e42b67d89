//! Rehearsals, and the meaning of errors, held against real inserts.

mod blame;
mod limits;
mod reasons;
mod stage;
