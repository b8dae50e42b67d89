//! An insert's blocks as an external table, in which each row says where it is from.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use rowmill_engine::mill::Block;
use rowmill_rows::columns::{NativeBlock, Plan, SentColumn, ServerDefault, frames};
use rowmill_rows::protobuf::write_varint;
use rowmill_rows::sql;

use super::definitions::{Entry, Name};
use super::text;

/// The position of the row's block.
pub const BLOCK: &str = "__rowmill_block";

/// A column of the external table.
pub struct Sent<'a> {
    pub column: SentColumn<'a>,
    position: usize,
}

impl Sent<'_> {
    /// The condition under which a row asks for the column's DEFAULT, and its value otherwise.
    pub fn choice(&self) -> (Option<String>, String) {
        let name = sql::name(self.column.name);
        match self.column.default {
            ServerDefault::None => (None, name),
            ServerDefault::ByNull => {
                (Some(format!("isNull({name})")), format!("assumeNotNull({name})"))
            }
            ServerDefault::ByOmission => (Some(omitted_flag(self.position)), name),
        }
    }
}

/// Of a wide table, most columns can neither fail nor be read.
pub fn needed_columns<'a>(
    plan: &'a Plan,
    entry: &Entry,
    entries: &BTreeMap<Name, Entry>,
) -> Vec<Sent<'a>> {
    let expressions = entry.expressions().unwrap_or_default();
    let views = entry.views.iter().filter_map(|view| entries.get(view));
    let selects: Vec<_> = views.map(|view| view.as_select.as_str()).collect();
    let takes_all = selects.iter().any(|select| text::takes_all_columns(select));
    let tokens = expressions.texts().chain(selects).flat_map(text::tokens);
    // By first parts, as `a.b` may be a column, a part of the column `a`, or `b` of the table `a`.
    let mut words = BTreeSet::new();
    for part in tokens.flat_map(|token| token.path()) {
        words.extend(part.split('.').next().map(String::from));
    }
    let is_needed = |Sent { column, .. }: &Sent| {
        takes_all
            || column.default != ServerDefault::None
            || column.kind.holds_json()
            || column.name.split('.').next().is_some_and(|word| words.contains(word))
    };
    let all = plan.sent_columns().enumerate();
    all.map(|(position, column)| Sent { column, position }).filter(is_needed).collect()
}

pub fn structure(columns: &[Sent]) -> String {
    let mut structure = format!("{BLOCK} UInt32");
    for Sent { column, position } in columns {
        structure += &format!(", {} {}", sql::name(column.name), column.sent_type);
        if column.default == ServerDefault::ByOmission {
            structure += &format!(", {} UInt8", omitted_flag(*position));
        }
    }
    structure
}

/// Only a block that omits the column has this one, so it is 0 in the others.
fn omitted_flag(position: usize) -> String {
    format!("__rowmill_omitted_{position}")
}

/// Each block is decompressed as it is sent, so that a batch is never in memory twice.
pub fn labelled(blocks: &[&Block]) -> impl Iterator<Item = Bytes> + Send + Sync + use<> {
    let blocks = blocks.iter().map(|block| (block.frames.clone(), block.native.clone()));
    Vec::from_iter(blocks).into_iter().zip(0..).map(|((frames, native), position)| {
        let plain = frames::decompress(&frames);
        let (mut rest, mut out) = (plain.as_slice(), Vec::with_capacity(plain.len()));
        for block in native {
            let bytes;
            (bytes, rest) = rest.split_at(block.bytes);
            write_labelled(&block, bytes, position, &mut out);
        }
        out.into()
    })
}

/// A Native block begins with its number of columns, and more can simply follow it.
fn write_labelled(block: &NativeBlock, bytes: &[u8], position: u32, out: &mut Vec<u8>) {
    let (count, rest) = bytes.split_at(bytes.iter().take_while(|byte| **byte >= 0x80).count() + 1);
    let count = count.iter().rfold(0, |count, byte| count << 7 | u64::from(byte & 0x7f));
    write_varint(count + 1 + block.omitted.len() as u64, out);
    out.extend_from_slice(rest);
    let mut write_column = |name: &str, kind: &str, value: &[u8]| {
        for text in [name, kind] {
            write_varint(text.len() as u64, out);
            out.extend_from_slice(text.as_bytes());
        }
        out.extend(value.repeat(block.rows));
    };
    write_column(BLOCK, "UInt32", &position.to_le_bytes());
    block.omitted.iter().for_each(|column| write_column(&omitted_flag(*column), "UInt8", &[1]));
}
