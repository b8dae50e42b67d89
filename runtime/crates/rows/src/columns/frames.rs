//! ClickHouse's compressed frames, which a request with `decompress=1` carries.

use bytes::Bytes;

const LZ4: u8 = 0x82;
const CHECKSUM_BYTES: usize = 16;
/// The method, and the sizes after and before compression.
const HEADER_BYTES: usize = 9;
const FRAME_BYTES: usize = 1 << 20;

/// Frames can be made on any thread, and joined in any request.
pub fn compress(plain: &[u8], scratch: &mut Vec<u8>) -> Bytes {
    let mut end = 0;
    for piece in plain.chunks(FRAME_BYTES) {
        let (header, body) = (end + CHECKSUM_BYTES, end + CHECKSUM_BYTES + HEADER_BYTES);
        let room = body + lz4_flex::block::get_maximum_output_size(piece.len());
        scratch.resize(room.max(scratch.len()), 0);
        let packed = lz4_flex::block::compress_into(piece, &mut scratch[body..])
            .expect("there is room for the worst case");
        scratch[header] = LZ4;
        scratch[header + 1..header + 5]
            .copy_from_slice(&((HEADER_BYTES + packed) as u32).to_le_bytes());
        scratch[header + 5..body].copy_from_slice(&(piece.len() as u32).to_le_bytes());
        let checksum = cityhash_rs::cityhash_102_128(&scratch[header..body + packed]);
        scratch[end..header].copy_from_slice(&checksum.rotate_right(64).to_le_bytes());
        end = body + packed;
    }
    Bytes::copy_from_slice(&scratch[..end])
}

/// Undoes [`compress`], and is for nothing but its output.
pub fn decompress(mut frames: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    while let Some((_, frame)) = frames.split_at_checked(CHECKSUM_BYTES) {
        let size = |at: usize| u32::from_le_bytes(std::array::from_fn(|i| frame[at + i])) as usize;
        let start = plain.len();
        plain.resize(start + size(5), 0);
        lz4_flex::block::decompress_into(&frame[HEADER_BYTES..size(1)], &mut plain[start..])
            .expect("it was compressed here");
        frames = &frame[size(1)..];
    }
    plain
}
