//! The other ways in which a `CREATE TABLE` may spell a type.

use anyhow::{Result, ensure};

use crate::sql::terms::Term;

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
const DECIMAL_DIGITS: [(&str, &str); 4] =
    [("Decimal32", "9"), ("Decimal64", "18"), ("Decimal128", "38"), ("Decimal256", "76")];

/// Whether the word may follow a type's name, as in `BIGINT UNSIGNED`.
pub fn is_modifier(word: &Term) -> bool {
    word.is_any(&["UNSIGNED", "SIGNED", "PRECISION", "VARYING"])
}

/// The name that `system.columns` would give. The arguments are changed to go with it.
pub fn resolve(written: &Term, modifiers: &[&Term], arguments: &mut Vec<&str>) -> Result<String> {
    if let Some((_, digits)) = DECIMAL_DIGITS.iter().find(|(name, _)| written.is(name)) {
        arguments.insert(0, digits);
        return Ok("Decimal".into());
    }
    let has = |word| modifiers.iter().any(|modifier| modifier.is(word));
    let name = match ALIASES.iter().find(|(_, all)| all.split(' ').any(|alias| written.is(alias))) {
        _ if has("VARYING") => "String",
        Some((name, _)) => name,
        None => written.text,
    };
    match (name, &arguments[..]) {
        ("Decimal", []) => arguments.extend(["10", "0"]),
        ("Decimal", [_]) => arguments.push("0"),
        ("DateTime64" | "Time64", []) => arguments.push("3"),
        ("DateTime" | "Time", ["0", ..]) => _ = arguments.remove(0),
        ("DateTime" | "Time", [digits, ..]) if !digits.starts_with('\'') => {
            return Ok(format!("{name}64"));
        }
        ("FixedString", [bytes]) => ensure!(
            bytes.parse().is_ok_and(|bytes| (1..=MAX_FIXED_STRING_BYTES).contains(&bytes)),
            "a FixedString has 1 to {MAX_FIXED_STRING_BYTES} bytes"
        ),
        // A length or a display width means nothing for these.
        ("String" | "Float32" | "Float64", _) => arguments.clear(),
        _ if name.trim_start_matches('U').starts_with("Int") => arguments.clear(),
        _ => {}
    }
    Ok(if has("UNSIGNED") { format!("U{name}") } else { name.into() })
}
