//! Searches and compares JSON's text, up to sixteen bytes at a time.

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

/// Puts the string whose inside starts at `from` in `out`, and gives the place of its closing
/// quote. `None` if it is not valid.
pub fn unescape(text: &str, mut from: usize, out: &mut String) -> Option<usize> {
    out.clear();
    out.reserve(64);
    loop {
        let end = plain_text_end(text.as_bytes(), from);
        out.push_str(&text[from..end]);
        let (character, length) = match &text.as_bytes()[end..] {
            [b'"', ..] => return Some(end),
            [b'\\', same @ (b'"' | b'\\' | b'/'), ..] => (char::from(*same), 2),
            [b'\\', b'n', ..] => ('\n', 2),
            [b'\\', b'r', ..] => ('\r', 2),
            [b'\\', b't', ..] => ('\t', 2),
            [b'\\', b'b', ..] => ('\u{8}', 2),
            [b'\\', b'f', ..] => ('\u{c}', 2),
            escape => match char::from_u32(code_unit(escape)?.into()) {
                Some(character) => (character, 6),
                None => {
                    let pair = [code_unit(escape)?, code_unit(&escape[6..])?];
                    (char::decode_utf16(pair).next()?.ok()?, 12)
                }
            },
        };
        out.push(character);
        from = end + length;
    }
}

/// The number in the `\uXXXX` that `text` starts with.
#[inline]
fn code_unit(text: &[u8]) -> Option<u16> {
    let digits: &[u8; 4] = text.strip_prefix(b"\\u")?.first_chunk()?;
    digits
        .iter()
        .try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16))
}

#[inline(always)]
pub fn digits_end(text: &[u8], from: usize) -> usize {
    find(text, from, |bytes| {
        let values = bytes - u8x16::splat(b'0');
        values.max(u8x16::splat(10)).simd_eq(values)
    })
}

/// Most keys are so short that comparing both ends is quicker than a call to `memcmp`.
#[inline(always)]
pub fn is_same(one: &[u8], other: &[u8]) -> bool {
    fn ends<const N: usize>(text: &[u8]) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
        (text.first_chunk(), text.last_chunk())
    }
    one.len() == other.len()
        && match one.len() {
            2..4 => ends::<2>(one) == ends(other),
            4..8 => ends::<4>(one) == ends(other),
            8..=16 => ends::<8>(one) == ends(other),
            17..=32 => ends::<16>(one) == ends(other),
            _ => one == other,
        }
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
