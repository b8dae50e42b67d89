//! A container file that is too large to hold, one block at a time.

use std::sync::Arc;

use apache_avro::Codec;
use bytes::Bytes;

use super::binary::{AvroReader, read_bytes, read_long};
use super::container::{CONTAINER_MAGIC, SYNC_BYTES, read_header};
use super::invalid::invalid;
use super::schema::Schema;
use crate::decode::reader::Reader;
use crate::limits::MAX_EXPANDED_BYTES;
use crate::rejection::Checked;

/// Each becomes a message, which costs far more than the byte that it may take in the file.
const MAX_BLOCK_RECORDS: u64 = 1 << 20;

pub struct FileHeader {
    pub schema: Arc<Schema>,
    codec: Codec,
    sync: Vec<u8>,
}

impl FileHeader {
    /// Consumes the header.
    pub fn read(rest: &mut &[u8]) -> Checked<Self> {
        apache_avro::util::max_allocation_bytes(MAX_EXPANDED_BYTES);
        read_bytes(rest, Some(CONTAINER_MAGIC.len()))?;
        let (schema, codec) = read_header(rest)?;
        Ok(Self { schema, codec, sync: read_bytes(rest, Some(SYNC_BYTES))?.into() })
    }

    /// Consumes the start of a block. Returns how many records it has, and how many more bytes.
    pub fn read_block_start(rest: &mut &[u8]) -> Checked<(u64, usize)> {
        match (u64::try_from(read_long(rest)?), usize::try_from(read_long(rest)?)) {
            (Ok(records @ ..=MAX_BLOCK_RECORDS), Ok(bytes @ ..=MAX_EXPANDED_BYTES)) => {
                Ok((records, bytes + SYNC_BYTES))
            }
            _ => Err(invalid(format_args!(
                "a block may have {MAX_BLOCK_RECORDS} records and {} MiB",
                MAX_EXPANDED_BYTES >> 20
            ))),
        }
    }

    /// The datums in the rest of a block.
    pub fn datums(&self, block: &[u8], records: u64) -> Checked<Vec<Bytes>> {
        let data = block.strip_suffix(self.sync.as_slice());
        let mut data = data
            .ok_or_else(|| invalid("a block is cut short, or lacks the file's sync marker"))?
            .to_vec();
        self.codec.decompress(&mut data).map_err(invalid)?;
        let data = Bytes::from(data);
        let (mut reader, mut datums) = (AvroReader::new(&self.schema, &data), Vec::new());
        for _ in 0..records {
            let start = data.len() - reader.bytes_left();
            reader.start_next_datum()?;
            reader.skip()?;
            datums.push(data.slice(start..data.len() - reader.bytes_left()));
        }
        reader.finish().map(|()| datums)
    }
}
