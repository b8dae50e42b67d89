//! The rejection of damaged Avro.

use crate::rejection::Rejection;

#[cold]
pub fn invalid(reason: impl std::fmt::Display) -> Box<Rejection> {
    Rejection::undecodable(format_args!("invalid Avro: {reason}"))
}
