//! One CSV or TSV record as a document, with its file's header for keys.

use rowmill_abi::msgpack::Item;

use super::cells::{self, Cell, Dialect, Quoting};
use super::numbers::{DecimalMark, Spelling};
use crate::decode::json::JsonReader;
use crate::decode::msgpack::{MsgpackWriter, is_json_number};
use crate::decode::reader::{Documents, Reader};
use crate::rejection::{Checked, Rejection, shorten};

/// How a file's records are read.
#[derive(Debug)]
pub struct Layout {
    pub dialect: Dialect,
    pub fields: Vec<Field>,
    /// A record may end in empty cells that the header does not name, up to this many in all.
    pub most_cells: usize,
    /// The unquoted cells that stand for NULL. `None` if the user has not said.
    pub nulls: Option<Vec<String>>,
    /// Whether every cell is quoted, so that quotes do not set text apart from NULL.
    pub quotes_all: bool,
    /// Whether `\n` and the like could be escapes as well as text.
    pub doubts_backslashes: bool,
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub kind: Kind,
    /// Settles `1,234` and `1.234`.
    pub decimal: Option<DecimalMark>,
    /// Whether, failing that, `1.234` is what it would be in JSON.
    pub prefers_point: bool,
}

impl Field {
    /// The cell in plain digits, if it is a number that is spelled in another way.
    fn respell(&self, text: &str) -> Result<Option<String>, &'static str> {
        let is_plain = || {
            text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
        };
        let has_point = self.decimal.map_or(self.prefers_point, |mark| mark == DecimalMark::Point);
        if has_point && is_plain() { Ok(None) } else { Spelling::of(text).read(self.decimal) }
    }
}

/// What a cell is meant to be, going by the column of its name. A cell that is no such thing goes
/// on as text, for the column or the transform to judge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Integer,
    Fraction,
    Bool,
    /// An array or an object, written as JSON.
    Nested,
    /// A time, a UUID or the like.
    Other,
    /// No column has the name, and a transform or a new column may take it.
    Unknown,
    /// A table is yet to be proposed, so it is whatever it looks like.
    Guessed,
    /// Nothing reads it, so nothing in it is in doubt.
    Unused,
}

impl Layout {
    pub fn to_msgpack(&self, record: &[u8]) -> Checked<Vec<u8>> {
        let record = simdutf8::basic::from_utf8(record).map_err(|_| {
            Rejection::undecodable(
                "it is not UTF-8; name its encoding, as in --encoding windows-1252",
            )
        })?;
        let mut out = Vec::with_capacity(record.len() + 32 * self.fields.len());
        Item::Map(self.fields.len() as u32).write(&mut out);
        let (mut count, mut overflows) = (0, false);
        for cell in self.dialect.cells(record) {
            let cell = cell.map_err(Rejection::undecodable)?;
            if let Some(field) = self.fields.get(count) {
                Item::Text(field.name.as_bytes()).write(&mut out);
                self.write(field, &cell, &mut out).map_err(|reason| {
                    let mut rejection = Rejection::unfit(reason).within(&field.name);
                    rejection.value = Some(format!("{:?}", shorten(&cell.text, 200)));
                    rejection
                })?;
            } else {
                overflows |= !cell.text.is_empty();
            }
            count += 1;
        }
        if overflows || !(self.fields.len()..=self.most_cells).contains(&count) {
            let expected = self.fields.len();
            return Err(Rejection::undecodable(format_args!(
                "it has {count} cells, and the header has {expected}"
            )));
        }
        Ok(out)
    }

    fn write(&self, field: &Field, cell: &Cell, out: &mut Vec<u8>) -> Result<(), &'static str> {
        if field.kind == Kind::Unused {
            Item::Text(cell.text.as_bytes()).write(out);
            return Ok(());
        }
        if self.is_null(field.kind, cell)? {
            Item::Nil.write(out);
            return Ok(());
        }
        let text = &*cell.text;
        if self.doubts_backslashes && !cell.is_quoted && cells::has_escape(text) {
            return Err(
                "its backslash may start an escape; say so with --quoting backslash, or deny it with --quoting quotes",
            );
        }
        match field.kind {
            Kind::Integer | Kind::Fraction => match field.respell(text)? {
                Some(digits) => Item::Text(digits.as_bytes()).write(out),
                None => Item::Text(text.trim().as_bytes()).write(out),
            },
            Kind::Bool | Kind::Guessed if text.eq_ignore_ascii_case("true") => {
                Item::Bool(true).write(out)
            }
            Kind::Bool | Kind::Guessed if text.eq_ignore_ascii_case("false") => {
                Item::Bool(false).write(out)
            }
            Kind::Nested | Kind::Guessed if write_json(text, out) => {}
            Kind::Unknown | Kind::Guessed => {
                // Without a column, "1,5" may as well be a list, unless the decimal mark is a comma.
                // "192.168.100.200" may be an address even then.
                let may_be_respelled = match field.decimal {
                    Some(DecimalMark::Point) => false,
                    Some(DecimalMark::Comma) if text.contains(',') => true,
                    _ => is_json_number(text.as_bytes()),
                };
                let digits = match may_be_respelled {
                    true => field.respell(text)?,
                    false => None,
                };
                // A number keeps its digits, so that it can still become text.
                let bytes = digits.as_deref().unwrap_or(text).as_bytes();
                if is_json_number(bytes) { Item::Number(bytes) } else { Item::Text(bytes) }
                    .write(out);
            }
            _ => Item::Text(text.as_bytes()).write(out),
        }
        Ok(())
    }

    fn is_null(&self, kind: Kind, cell: &Cell) -> Result<bool, &'static str> {
        let (text, may_be_text) = (&*cell.text, matches!(kind, Kind::Text | Kind::Unknown));
        if !may_be_text && text.trim_ascii().is_empty() {
            return Ok(true);
        }
        if may_be_text && cell.is_quoted && !self.quotes_all {
            return Ok(false);
        }
        match &self.nulls {
            Some(nulls) => Ok(nulls.iter().any(|null| null == text)),
            None if matches!(text, "NULL" | "null") && may_be_text => Err(
                "it may be NULL or text; give it to --null if it is NULL, or else give --null ''",
            ),
            None if text.is_empty() => Ok(self.dialect.quoting != Quoting::Backslash),
            None => Ok(matches!(text, "\\N" | "NULL" | "null")),
        }
    }
}

/// Writes nothing unless `text` is one array or object.
fn write_json(text: &str, out: &mut Vec<u8>) -> bool {
    let start = out.len();
    let is_written = text.trim_start().starts_with(['[', '{'])
        && JsonReader::new(text.as_bytes()).is_ok_and(|mut reader| {
            MsgpackWriter(out).document(&mut reader).is_ok() && reader.at_end()
        });
    if !is_written {
        out.truncate(start);
    }
    is_written
}
