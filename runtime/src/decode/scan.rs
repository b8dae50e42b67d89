//! Searches JSON text sixteen bytes at a time.

use wide::u8x16;

const STEP: usize = 16;

/// Where the first quote, backslash or control character is, from `from` on.
#[inline(always)]
pub fn plain_text_end(text: &[u8], from: usize) -> usize {
    find(text, from, |bytes| {
        let is_control = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
        is_control | bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\'))
    })
}

#[inline(always)]
pub fn digits_end(text: &[u8], from: usize) -> usize {
    find(text, from, |bytes| {
        let values = bytes - u8x16::splat(b'0');
        values.max(u8x16::splat(10)).simd_eq(values)
    })
}

/// The text's length if nothing matches. `matches` must hold for a zero byte.
#[inline(always)]
fn find(text: &[u8], mut from: usize, matches: impl Fn(u8x16) -> u8x16) -> usize {
    let mask = |bytes: &[u8; STEP]| matches(u8x16::from_array(*bytes)).to_bitmask();
    while let Some(bytes) = text.get(from..from + STEP).and_then(|bytes| bytes.first_chunk()) {
        match mask(bytes) {
            0 => from += STEP,
            found => return from + found.trailing_zeros() as usize,
        }
    }
    let found = match text.last_chunk() {
        Some(last) => (mask(last) | 1 << STEP) >> (from + STEP - text.len()),
        None => mask(&padded(&text[from..])),
    };
    from + found.trailing_zeros() as usize
}

#[cold]
fn padded(rest: &[u8]) -> [u8; STEP] {
    std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))
}
