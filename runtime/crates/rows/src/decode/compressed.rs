//! gzip and zstd payloads, known by their first bytes.

use std::io::Read;

use crate::limits::MAX_EXPANDED_BYTES;
use crate::rejection::{Checked, Rejection, Stage};

pub const GZIP: &[u8] = &[0x1f, 0x8b, 0x08];
pub const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

/// The decompressed payload, or `None` if it is not compressed.
#[inline]
pub fn decompress(payload: &[u8]) -> Checked<Option<Vec<u8>>> {
    if payload.starts_with(GZIP) {
        read_capped(flate2::bufread::MultiGzDecoder::new(payload), "gzip").map(Some)
    } else if payload.starts_with(ZSTD) {
        let decoder = zstd::Decoder::with_buffer(payload).map_err(Rejection::undecodable)?;
        read_capped(decoder, "zstd").map(Some)
    } else {
        Ok(None)
    }
}

fn read_capped(decoder: impl Read, name: &str) -> Checked<Vec<u8>> {
    let mut plain = Vec::new();
    match decoder.take(MAX_EXPANDED_BYTES as u64 + 1).read_to_end(&mut plain) {
        Ok(size) if size > MAX_EXPANDED_BYTES => Err(Rejection::too_large(Stage::Decode)),
        Ok(_) => Ok(plain),
        Err(error) => Err(Rejection::undecodable(format_args!("invalid {name}: {error}"))),
    }
}
