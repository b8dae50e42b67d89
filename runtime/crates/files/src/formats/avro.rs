//! Avro container files.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use rowmill_rows::decode::Encoding;
use rowmill_rows::decode::avro::FileHeader;

use crate::records::{CHUNK_RECORDS, Jobs, Records};
use crate::window::Window;

/// More than the largest schema.
const HEADER_BYTES: usize = 2 << 20;
/// Two numbers.
const BLOCK_START_BYTES: usize = 20;
/// Blocks can be as small as one record, so a job gathers some.
const JOB_BYTES: usize = 64 << 10;

pub fn cut(mut window: Window, jobs: Jobs) -> Result<()> {
    window.fill(HEADER_BYTES)?;
    let header = Arc::new(window.parse(FileHeader::read).map_err(|error| anyhow!(error))?);
    let mut next = 1;
    while !window.bytes.is_empty() {
        let (first, mut blocks, mut size) = (next, Vec::new(), 0);
        while !window.bytes.is_empty() && size < JOB_BYTES && next - first < CHUNK_RECORDS as u64 {
            let start = window.parse(FileHeader::read_block_start);
            let (records, length) = start.map_err(|error| anyhow!("record {next}: {error}"))?;
            window.fill(length + BLOCK_START_BYTES)?;
            blocks.push((next, records, window.bytes.split_to(length.min(window.bytes.len()))));
            (next, size) = (next + records, size + length);
        }
        let header = header.clone();
        jobs(Box::new(move || {
            let mut datums = Vec::new();
            for (number, records, block) in blocks {
                let read = header.datums(&block, records);
                datums.extend(
                    read.map_err(|error| anyhow!("the block from record {number}: {error}"))?,
                );
            }
            Ok(Records::numbered(Encoding::AvroBinary(header.schema.clone()), first, datums))
        }))?;
    }
    Ok(())
}
