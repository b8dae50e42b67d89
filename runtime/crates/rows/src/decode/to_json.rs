//! Tokens as text and as JSON, for columns that hold them so.

use std::fmt::Display;
use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};
use jiff::fmt::temporal::DateTimePrinter;

use super::reader::{Clock, Reader, Time, Token, deeper};
use crate::limits::MAX_EXPANDED_BYTES;
use crate::rejection::{Checked, Rejection, Stage};

pub const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);

/// Appends a scalar's plain text, without quotes or escapes.
pub fn write_text(token: Token, out: &mut Vec<u8>) {
    let mut put = |text: &str| out.extend_from_slice(text.as_bytes());
    match token {
        Token::Null => put("null"),
        Token::Bool(value) => put(if value { "true" } else { "false" }),
        Token::Int(value) => put(itoa::Buffer::new().format(value)),
        Token::UInt(value) => put(itoa::Buffer::new().format(value)),
        Token::Float32(value) => put(zmij::Buffer::new().format(value)),
        Token::Float64(value) => put(zmij::Buffer::new().format(value)),
        Token::Text(text) => put(text),
        Token::Array(_) => put("an array"),
        Token::Object(_) => put("an object"),
        Token::Number(bytes) | Token::Bytes(bytes) => out.extend_from_slice(bytes),
        Token::Time(time) => write_time(time, out),
    }
}

/// ISO 8601, or the count itself for a time that the calendar does not reach.
fn write_time(Time { clock, digits, ticks }: Time, out: &mut Vec<u8>) {
    let nanos_per_tick = match clock {
        Clock::Date => 86_400_000_000_000,
        _ => 10_i128.pow(9 - u32::from(digits)),
    };
    let moment = SignedDuration::try_from_nanos_i128(i128::from(ticks) * nanos_per_tick)
        .and_then(|since_epoch| EPOCH.checked_add(since_epoch).ok())
        .filter(|moment| clock != Clock::TimeOfDay || moment.date() == EPOCH.date());
    let printer = DateTimePrinter::new().precision(Some(digits));
    // Writing to a `Vec` cannot fail.
    match (moment, clock) {
        (None, _) => _ = write!(out, "{ticks}"),
        (Some(moment), Clock::Date) => _ = printer.print_date(&moment.date(), out),
        (Some(moment), Clock::TimeOfDay) => _ = printer.print_time(&moment.time(), out),
        (Some(moment), Clock::Local) => _ = printer.print_datetime(&moment, out),
        (Some(moment), Clock::Instant) => {
            _ = printer.print_datetime(&moment, &mut *out);
            out.push(b'Z');
        }
    }
}

/// An integer times 10^-scale, with every one of its decimal places.
pub fn decimal(unscaled: impl Display, scale: usize) -> String {
    let mut text = unscaled.to_string();
    let sign = usize::from(text.starts_with('-'));
    text.insert_str(sign, &"0".repeat((sign + scale + 1).saturating_sub(text.len())));
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    text
}

pub fn write_string(text: &str, out: &mut Vec<u8>) {
    _ = serde_json::to_writer(out, text);
}

/// Appends a scalar as JSON. What JSON has no syntax for becomes a string; bytes as Base64.
pub fn write_scalar(token: Token, out: &mut Vec<u8>) {
    let quoted = match token {
        Token::Text(text) => return write_string(text, out),
        Token::Bytes(bytes) => return write_string(&BASE64_STANDARD.encode(bytes), out),
        Token::Float32(value) => !value.is_finite(),
        Token::Float64(value) => !value.is_finite(),
        _ => matches!(token, Token::Time(_)),
    };
    out.extend(quoted.then_some(b'"'));
    write_text(token, out);
    out.extend(quoted.then_some(b'"'));
}

pub(super) fn write_value<R: Reader>(reader: &mut R, out: &mut Vec<u8>, depth: usize) -> Checked {
    if out.len() > 2 * MAX_EXPANDED_BYTES {
        return Err(Rejection::too_large(Stage::Decode));
    }
    match reader.token()? {
        Token::Array(mut array) => {
            let depth = deeper(depth)?;
            out.push(b'[');
            while reader.next_item(&mut array)? {
                write_value(reader, out, depth)?;
                out.push(b',');
            }
            close(b']', out);
        }
        Token::Object(mut object) => {
            let depth = deeper(depth)?;
            out.push(b'{');
            while let Some(key) = reader.next_key(&mut object)? {
                write_key(key, out);
                write_value(reader, out, depth)?;
                out.push(b',');
            }
            close(b'}', out);
        }
        scalar => write_scalar(scalar, out),
    }
    Ok(())
}

pub fn write_key(key: &str, out: &mut Vec<u8>) {
    write_string(key, out);
    out.push(b':');
}

/// Ends a container whose entries were each followed by a comma.
pub fn close(bracket: u8, out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}
