//! Dynamic columns: each value is sent with a type that holds it exactly.

use super::column::Strings;
use super::fit::{Fit, unfit};
use super::scalar::Scalar;
use super::scalar::number::{Decimal, Integer, OUT_OF_RANGE, to_f64, with_digits};
use crate::decode::{Reader, Token, deeper, to_json};
use crate::limits::MAX_EXPANDED_BYTES;
use crate::protobuf::{read_varint, write_varint};
use crate::rejection::{Checked, Rejection, Stage};

// ClickHouse's binary encoding of types.
const NOTHING: u8 = 0x00;
const FLOAT32: u8 = 0x0d;
const FLOAT64: u8 = 0x0e;
const STRING: u8 = 0x15;
const DECIMAL256: u8 = 0x1c;
const ARRAY: u8 = 0x1e;
const MAP: u8 = 0x27;
const BOOL: u8 = 0x2d;
/// `Dynamic(max_types=32)`.
const DYNAMIC: [u8; 2] = [0x2b, 32];
/// Int64, UInt64, Int256 and UInt256, each with its width and whether it has a sign.
const INTEGERS: [(u8, usize, bool); 4] =
    [(0x0a, 8, true), (0x04, 8, false), (0x0c, 32, true), (0x06, 32, false)];

pub fn read<R: Reader>(values: &mut Strings, reader: &mut R) -> Checked {
    let mut value = Vec::new();
    write(reader, &mut value, 0)?;
    values.push(&value);
    Ok(())
}

/// Appends the type and then the value. An object is a `Map(String, Dynamic)`.
fn write<R: Reader>(reader: &mut R, out: &mut Vec<u8>, depth: usize) -> Checked {
    let mut entries = Vec::new();
    let mut starts = Vec::new();
    let mut start_entry = |entries: &Vec<u8>| {
        starts.push(entries.len());
        if entries.len() > MAX_EXPANDED_BYTES {
            Err(Rejection::too_large(Stage::Convert))
        } else {
            deeper(depth)
        }
    };
    match reader.token()? {
        Token::Array(mut array) => {
            while reader.next_item(&mut array)? {
                let depth = start_entry(&entries)?;
                write(reader, &mut entries, depth)?;
            }
            write_array(&entries, &starts, out);
        }
        Token::Object(mut object) => {
            while let Some(key) = reader.next_key(&mut object)? {
                let depth = start_entry(&entries)?;
                write_bytes(key.as_bytes(), &mut entries);
                write(reader, &mut entries, depth)?;
            }
            out.extend([MAP, STRING].iter().chain(&DYNAMIC));
            write_varint(starts.len() as u64, out);
            out.extend(entries);
        }
        scalar => write_scalar(scalar, out).map_err(|reason| unfit(scalar, reason))?,
    }
    Ok(())
}

/// An array of one plain type is sent as that, which is what a query would look for.
fn write_array(items: &[u8], starts: &[usize], out: &mut Vec<u8>) {
    let kind = items.first().copied().unwrap_or(STRING);
    let is_plain = ![NOTHING, DECIMAL256, ARRAY, MAP].contains(&kind);
    if is_plain && starts.iter().all(|start| items[*start] == kind) {
        out.extend([ARRAY, kind]);
        write_varint(starts.len() as u64, out);
        let ends = starts.iter().skip(1).copied().chain([items.len()]);
        starts
            .iter()
            .zip(ends)
            .for_each(|(start, end)| out.extend_from_slice(&items[start + 1..end]));
    } else {
        out.extend([ARRAY].iter().chain(&DYNAMIC));
        write_varint(starts.len() as u64, out);
        out.extend_from_slice(items);
    }
}

fn write_scalar(token: Token, out: &mut Vec<u8>) -> Fit {
    match token {
        Token::Null => out.push(NOTHING),
        Token::Bool(value) => out.extend([BOOL, value.into()]),
        Token::Float32(value) => out.extend([FLOAT32].into_iter().chain(value.to_le_bytes())),
        Token::Float64(value) => out.extend([FLOAT64].into_iter().chain(value.to_le_bytes())),
        Token::Int(_) | Token::UInt(_) | Token::Number(_) => write_number(token, out)?,
        _ => {
            let mut text = Vec::new();
            to_json::write_text(token, &mut text);
            out.push(STRING);
            write_bytes(&text, out);
        }
    }
    Ok(())
}

fn write_number(token: Token, out: &mut Vec<u8>) -> Fit {
    with_digits(token, |digits| {
        if digits.is_plain_integer() {
            for (kind, bytes, signed) in INTEGERS {
                out.push(kind);
                match (Integer { bytes, signed }).write(token, out) {
                    Ok(()) => return Ok(()),
                    Err(_) => _ = out.pop(),
                }
            }
        }
        if let Ok(float) = to_f64(token)
            && digits.survive_as(float)
        {
            return write_scalar(Token::Float64(float), out);
        }
        let scale = u8::try_from(digits.decimal_places())
            .ok()
            .filter(|scale| *scale <= 76)
            .ok_or(OUT_OF_RANGE)?;
        out.extend([DECIMAL256, 76, scale]);
        Decimal::new(76, scale).ok_or(OUT_OF_RANGE)?.write(token, out)
    })
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

/// Consumes a type and a value that [`write`] made, and appends the value as JSON.
pub fn render(encoded: &mut &[u8], out: &mut Vec<u8>) {
    let kind = encoded.split_off_first().copied().unwrap_or(NOTHING);
    render_as(kind, encoded, out);
}

fn render_as(kind: u8, encoded: &mut &[u8], out: &mut Vec<u8>) {
    fn take<'a>(encoded: &mut &'a [u8], bytes: usize) -> &'a [u8] {
        encoded.split_off(..bytes).expect("the value is whole")
    }
    let length = |encoded: &mut &[u8]| read_varint(encoded).unwrap_or(0) as usize;
    let scalar = match kind {
        BOOL => Some(Scalar::Bool),
        FLOAT32 => Some(Scalar::Float32),
        FLOAT64 => Some(Scalar::Float64),
        DECIMAL256 => Decimal::new(76, take(encoded, 2)[1]).map(Scalar::Decimal),
        _ => (INTEGERS.iter().find(|integer| integer.0 == kind))
            .map(|&(_, bytes, signed)| Scalar::Integer(Integer { bytes, signed })),
    };
    match (kind, scalar) {
        (_, Some(scalar)) => scalar.render(take(encoded, scalar.width()), out),
        (STRING, _) => {
            let bytes = length(encoded);
            to_json::write_string(&String::from_utf8_lossy(take(encoded, bytes)), out);
        }
        (ARRAY | MAP, _) => {
            take(encoded, usize::from(kind == MAP));
            let plain = Some(take(encoded, 1)[0]).filter(|item| *item != DYNAMIC[0]);
            take(encoded, usize::from(plain.is_none()));
            out.push(if kind == MAP { b'{' } else { b'[' });
            for _ in 0..length(encoded) {
                if kind == MAP {
                    render_as(STRING, encoded, out);
                    out.push(b':');
                }
                match plain {
                    Some(item) => render_as(item, encoded, out),
                    None => render(encoded, out),
                }
                out.push(b',');
            }
            to_json::close(if kind == MAP { b'}' } else { b']' }, out);
        }
        _ => to_json::write_scalar(Token::Null, out),
    }
}
