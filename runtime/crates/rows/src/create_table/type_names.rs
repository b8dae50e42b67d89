//! Spells a type from a `CREATE TABLE` as `system.columns` would.

use anyhow::{Result, ensure};

use super::sql_parts::{Part, spell};

const MAX_FIXED_STRING_BYTES: u32 = 0xff_ffff;

/// Names that ClickHouse reads in any letter case, and the other names that it has for them.
const ALIASES: [(&str, &str); 23] = [
    ("String", "TEXT TINYTEXT MEDIUMTEXT LONGTEXT CHAR CHARACTER NCHAR VARCHAR NVARCHAR VARCHAR2"),
    ("String", "BLOB TINYBLOB MEDIUMBLOB LONGBLOB CLOB BYTEA VARBINARY"),
    ("FixedString", "BINARY"),
    ("Int8", "TINYINT INT1 BYTE"),
    ("Int16", "SMALLINT"),
    ("Int32", "INT INTEGER MEDIUMINT"),
    ("Int64", "BIGINT"),
    ("UInt16", "YEAR"),
    ("Float32", "FLOAT REAL SINGLE"),
    ("Float64", "DOUBLE"),
    ("Bool", "BOOL BOOLEAN"),
    ("Decimal", "DECIMAL NUMERIC DEC FIXED"),
    ("Date", "DATE"),
    ("Date32", "DATE32"),
    ("DateTime", "DATETIME TIMESTAMP DATETIME32"),
    ("DateTime64", "DATETIME64"),
    ("Time", "TIME"),
    ("Time64", "TIME64"),
    ("IPv4", "INET4"),
    ("IPv6", "INET6"),
    ("JSON", "JSON"),
    ("Enum", "ENUM"),
    ("Geometry", "GEOMETRY"),
];
const DECIMAL_DIGITS: [(&str, u8); 4] =
    [("Decimal32", 9), ("Decimal64", 18), ("Decimal128", 38), ("Decimal256", 76)];

pub fn spell_type(parts: &[Part]) -> Result<String> {
    let (written, arguments) = match parts {
        [Part::Token(name)] => (name, &[][..]),
        [Part::Token(name), Part::List(arguments)] => (name, &arguments[..]),
        [kind @ .., last] if last.is("UNSIGNED") => return Ok(format!("U{}", spell_type(kind)?)),
        [kind @ .., last] if last.is("PRECISION") || last.is("SIGNED") => return spell_type(kind),
        [_, varying, ..] if varying.is("VARYING") => return Ok("String".into()),
        // An element of a Tuple, or a path of a JSON.
        [name, kind @ ..] if !name.is("SKIP") && !kind.iter().any(|part| part.is("=")) => {
            return Ok(format!("{} {}", spell(&parts[..1]), spell_type(kind)?));
        }
        _ => return Ok(spell(parts)),
    };
    let is_alias = |(_, aliases): &&(&str, &str)| {
        aliases.split(' ').any(|alias| alias.eq_ignore_ascii_case(written))
    };
    let name = ALIASES.iter().find(is_alias).map_or(&**written, |(name, _)| name);
    let arguments = arguments.iter().filter(|parts| !parts.is_empty());
    if matches!(name, "Enum" | "Enum8" | "Enum16") {
        return spell_enum(name, arguments);
    }
    with_arguments(name, &arguments.map(|parts| spell_type(parts)).collect::<Result<Vec<_>>>()?)
}

fn with_arguments(name: &str, arguments: &[String]) -> Result<String> {
    let list = arguments.join(", ");
    if let Some((_, digits)) = DECIMAL_DIGITS.iter().find(|(it, _)| it.eq_ignore_ascii_case(name)) {
        return Ok(format!("Decimal({digits}, {list})"));
    }
    Ok(match (name, arguments) {
        ("Decimal", []) => "Decimal(10, 0)".into(),
        ("Decimal", [digits]) => format!("Decimal({digits}, 0)"),
        ("DateTime64" | "Time64", []) => format!("{name}(3)"),
        ("DateTime" | "Time", [digits, zone @ ..]) if digits == "0" => with_arguments(name, zone)?,
        ("DateTime" | "Time", [digits, ..]) if !digits.starts_with('\'') => {
            format!("{name}64({list})")
        }
        ("FixedString", [bytes]) => {
            ensure!(
                bytes.parse().is_ok_and(|bytes| (1..=MAX_FIXED_STRING_BYTES).contains(&bytes)),
                "a FixedString has 1 to {MAX_FIXED_STRING_BYTES} bytes"
            );
            format!("{name}({list})")
        }
        // A length or a display width means nothing for these.
        ("String" | "Float32" | "Float64" | "Int8" | "Int16" | "Int32" | "Int64", _) | (_, []) => {
            name.into()
        }
        _ => format!("{name}({list})"),
    })
}

/// A member without a number gets the one after its predecessor's.
fn spell_enum<'a>(name: &str, members: impl Iterator<Item = &'a Vec<Part>>) -> Result<String> {
    let (mut spelt, mut number, mut is_narrow) = (Vec::new(), 0_i32, true);
    for member in members {
        number = match member.get(2..) {
            Some(digits) => spell(digits).replace(' ', "").parse::<i16>()?.into(),
            None => number + 1,
        };
        is_narrow &= i8::try_from(number).is_ok();
        spelt.push(format!("{} = {number}", spell(&member[..1])));
    }
    let name = match name {
        "Enum" if is_narrow => "Enum8",
        "Enum" => "Enum16",
        sized => sized,
    };
    Ok(format!("{name}({})", spelt.join(", ")))
}
