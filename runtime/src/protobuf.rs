//! Protobuf's fields as slices, for what comes with every message. prost would copy or share each.

use prost::encoding::{WireType, encode_key, encode_varint};

/// A field's value. A number has no bytes, and bytes have their length as their number.
pub struct Field<'a> {
    pub tag: u64,
    pub number: u64,
    pub bytes: &'a [u8],
}

/// `None` if `rest` does not start with a whole field.
#[inline(always)]
pub fn read_field<'a>(rest: &mut &'a [u8]) -> Option<Field<'a>> {
    let key = read_varint(rest)?;
    let (number, length) = match WireType::try_from(key & 7).ok()? {
        WireType::LengthDelimited => read_varint(rest).map(|length| (length, length))?,
        WireType::Varint => (read_varint(rest)?, 0),
        WireType::SixtyFourBit => (0, 8),
        WireType::ThirtyTwoBit => (0, 4),
        WireType::StartGroup | WireType::EndGroup => return None,
    };
    Some(Field { tag: key >> 3, number, bytes: rest.split_off(..usize::try_from(length).ok()?)? })
}

#[inline(always)]
fn read_varint(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = rest.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if *byte < 0x80 {
            return Some(value);
        }
    }
    None
}

pub fn write_field(tag: u32, bytes: &[u8], out: &mut Vec<u8>) {
    encode_key(tag, WireType::LengthDelimited, out);
    encode_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}
