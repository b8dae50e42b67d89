//! Cuts a text file into records, and counts its lines.

use anyhow::{Context, Result};
use rowmill_rows::decode::Encoding;

use crate::records::{CHUNK_RECORDS, Jobs, Position, Records};
use crate::window::Window;

/// What a text format finds at the start of the window.
pub enum Found {
    /// A record of this length.
    Record(usize),
    /// This many bytes that belong to no record.
    Filler(usize),
    /// It takes more input to tell.
    Unknown,
}

/// Cuts text with `find`, which is given the window and whether the stream ends there.
pub fn cut_text(
    mut window: Window,
    encoding: &Encoding,
    line_end: u8,
    jobs: Jobs,
    mut find: impl FnMut(&[u8], bool) -> Result<Found>,
) -> Result<()> {
    let mut send = |all: Vec<_>| {
        let records = Records::new(encoding.clone(), all);
        jobs(Box::new(|| Ok(records)))
    };
    let (mut next, mut records) = (Position { number: 1, earlier: 0 }, Vec::new());
    while !(window.is_last && window.bytes.is_empty()) {
        let found = match window.bytes.is_empty() {
            true => Ok(Found::Unknown),
            false => find(&window.bytes, window.is_last),
        };
        if records.len() == CHUNK_RECORDS || matches!(found, Ok(Found::Unknown) | Err(_)) {
            send(std::mem::take(&mut records))?;
        }
        let line = next.number;
        let place = || format!("line {line}");
        let (length, is_record) = match found.with_context(place)? {
            Found::Record(length) => (length, true),
            Found::Filler(length) => (length, false),
            Found::Unknown => {
                window.grow().with_context(place)?;
                continue;
            }
        };
        let text = window.bytes.split_to(length);
        let lines = memchr::memchr_iter(line_end, &text).count() as u64;
        if is_record {
            records.push((next, text));
            next.earlier += 1;
        }
        if lines > 0 {
            next = Position { number: line + lines, earlier: 0 };
        }
    }
    send(records)
}
