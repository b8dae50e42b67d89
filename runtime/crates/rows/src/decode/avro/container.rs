//! Avro container files. apache-avro's own reader builds a tree of values for each record.

use std::cell::RefCell;
use std::sync::Arc;

use apache_avro::Codec;
use apache_avro::error::Details;

use super::binary::{AvroReader, FREE_VALUES, read_bytes, read_long};
use super::invalid::invalid;
use super::schema::Schema;
use crate::decode::reader::{Documents, utf8};
use crate::limits::MAX_EXPANDED_BYTES;
use crate::rejection::{Checked, Rejection, Stage};

pub const CONTAINER_MAGIC: &[u8] = b"Obj\x01";
pub(super) const SYNC_BYTES: usize = 16;

pub fn read_container(file: &[u8], target: &mut impl Documents) -> Checked {
    apache_avro::util::max_allocation_bytes(MAX_EXPANDED_BYTES);
    let rest = &mut &file[CONTAINER_MAGIC.len()..];
    let (schema, codec) = read_header(rest)?;
    let sync = read_bytes(rest, Some(SYNC_BYTES))?;
    let (mut expanded, mut values_left) = (0, FREE_VALUES);
    while !rest.is_empty() {
        let records =
            usize::try_from(read_long(rest)?).map_err(|_| invalid("a count is negative"))?;
        let mut block = read_bytes(rest, None)?.to_vec();
        if read_bytes(rest, Some(SYNC_BYTES))? != sync {
            return Err(invalid("a block does not end with the file's sync marker"));
        }
        codec.decompress(&mut block).map_err(|error| match error.details() {
            Details::MemoryAllocation { .. } => Rejection::too_large(Stage::Decode),
            _ => invalid(error),
        })?;
        expanded += block.len();
        if expanded > MAX_EXPANDED_BYTES {
            return Err(Rejection::too_large(Stage::Decode));
        }
        let mut reader = AvroReader::for_block(&schema, &block, values_left);
        for _ in 0..records {
            reader.start_next_datum()?;
            target.document(&mut reader)?;
        }
        reader.finish()?;
        values_left = reader.values_left();
    }
    Ok(())
}

pub fn container_schema(file: &[u8]) -> Checked<Arc<str>> {
    Ok(read_header(&mut &file[CONTAINER_MAGIC.len()..])?.0.definition.clone())
}

pub(super) fn read_header(rest: &mut &[u8]) -> Checked<(Arc<Schema>, Codec)> {
    let (mut definition, mut codec) = (None, "null");
    loop {
        let entries = read_long(rest)?;
        match entries {
            0 => break,
            ..0 => _ = read_long(rest)?,
            _ => {}
        }
        for _ in 0..entries.unsigned_abs() {
            match (read_bytes(rest, None)?, read_bytes(rest, None)?) {
                (b"avro.schema", value) => definition = Some(utf8(value)?),
                (b"avro.codec", value) => codec = utf8(value)?,
                _ => {}
            }
        }
    }
    let schema = parse_cached(definition.ok_or_else(|| invalid("the file has no schema"))?)?;
    let unknown =
        |_| invalid(format_args!("the codec {codec:?} is not null, deflate, snappy or zstandard"));
    Ok((schema, codec.parse().map_err(unknown)?))
}

/// A topic's files mostly share a schema, and parsing it costs more than reading a small file.
fn parse_cached(definition: &str) -> Checked<Arc<Schema>> {
    thread_local! {
        static LAST: RefCell<Option<(String, Arc<Schema>)>> = const { RefCell::new(None) };
    }
    LAST.with_borrow_mut(|last| match last {
        Some((known, schema)) if known == definition => Ok(schema.clone()),
        _ => {
            let parsed = Schema::parse_without_defaults(definition);
            let schema = Arc::new(parsed.map_err(|error| invalid(format_args!("{error:#}")))?);
            *last = Some((definition.to_owned(), schema.clone()));
            Ok(schema)
        }
    })
}
