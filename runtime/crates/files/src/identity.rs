//! Gives each record the id and publish time by which a table knows that it has it.
//!
//! Changing how they are made would make every file that was ever loaded look new.

use std::io::Write;

use bytes::Bytes;
use rowmill_rows::message::Message;

use crate::records::{Position, Records};

const DAY_MILLIS: u64 = 86_400_000;
/// The writer looks rows up by their times, so a time should cover about as much as an index does.
const RECORDS_A_MILLISECOND: u64 = 1024;

#[derive(Clone, Copy)]
pub struct FileIdentity {
    id: u64,
    first_millisecond: u64,
}

impl FileIdentity {
    /// Times fall in January 1970: plainly not real, and one partition of a table that is
    /// partitioned by their month.
    pub fn new(fingerprint: u128) -> Self {
        let first_millisecond = DAY_MILLIS + (fingerprint >> 64) as u64 % (28 * DAY_MILLIS);
        Self { id: fingerprint as u64, first_millisecond }
    }

    /// How the ids of its records start.
    pub fn prefix(self) -> String {
        format!("{:016x}:", self.id)
    }

    pub fn messages(self, Records { encoding, all, .. }: Records) -> Vec<Message> {
        let (prefix, mut ids) = (self.prefix(), Vec::with_capacity(32 * all.len()));
        let mut write_id = |Position { number, earlier }| {
            let start = ids.len();
            ids.extend_from_slice(prefix.as_bytes());
            ids.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
            if earlier > 0 {
                _ = write!(ids, "+{earlier}");
            }
            start..ids.len()
        };
        let spans: Vec<_> = all.iter().map(|(position, _)| write_id(*position)).collect();
        let ids = Bytes::from(ids);
        let message = |((position, data), span): ((Position, Bytes), _)| {
            let millisecond = self.first_millisecond
                + (position.number + position.earlier) / RECORDS_A_MILLISECOND;
            Message {
                data,
                id: ids.slice(span),
                publish_time_nanos: millisecond as i64 * 1_000_000,
                encoding: encoding.clone(),
                ..Message::default()
            }
        };
        all.into_iter().zip(spans).map(message).collect()
    }
}

/// The line or record number in a message's id.
pub fn number(message: &Message) -> Option<u64> {
    str::from_utf8(&message.id).ok()?.split([':', '+']).nth(1)?.parse().ok()
}
