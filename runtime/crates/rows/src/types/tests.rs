use fastrand::Rng;

use super::tree::{BARE, Element, JsonHint, Type};
use crate::sql::terms;

fn from_sql(text: &str) -> anyhow::Result<Type> {
    Type::from_sql(&terms::parse(text)?)
}

fn random_text(rng: &mut Rng) -> String {
    const PIECES: [&str; 14] =
        ["a", "é", " ", "'", "`", "\"", "\\", "\t\n", "\0", ",", "(", ")", "--", "SKIP"];
    (0..rng.u8(..4)).filter_map(|_| rng.choice(PIECES)).collect()
}

fn several<T>(rng: &mut Rng, mut make: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..rng.u8(1..4)).map(|_| make(rng)).collect()
}

fn random_type(rng: &mut Rng, depth: u8) -> Type {
    let inner = |rng: &mut Rng| random_type(rng, depth - 1);
    let named = |rng: &mut Rng| match rng.choice(["a.b", "String", "", ""]).unwrap() {
        "" => Element::named(random_text(rng), inner(rng)),
        name => Element { name: Some(name.into()), is_quoted: false, kind: inner(rng) },
    };
    let zone = rng.bool().then(|| random_text(rng));
    match rng.u8(..if depth == 0 { 10 } else { 20 }) {
        0 => BARE[rng.usize(..BARE.len())].1.clone(),
        1 => Type::Integer { signed: rng.bool(), bits: 8 << rng.u8(..6) },
        2 => Type::Decimal { precision: rng.u8(1..=76), scale: rng.u8(..=76) },
        3 => Type::FixedString(rng.usize(1..1000)),
        4 => Type::DateTime { zone },
        5 => Type::DateTime64 { digits: rng.u8(..=9), zone },
        6 => Type::Time64 { digits: rng.u8(..=9) },
        7 => Type::Enum { bits: 16, members: several(rng, |it| (random_text(it), it.i16(..))) },
        8 => Type::Dynamic { settings: Vec::from_iter(rng.bool().then(|| "max_types=3".into())) },
        9 => Type::Unknown("AggregateFunction(f([1,2], ')'), UInt8)".into()),
        10 => Type::Nullable(inner(rng).into()),
        11 => Type::LowCardinality(inner(rng).into()),
        12 => Type::SimpleAggregateFunction { function: "f(5)".into(), inner: inner(rng).into() },
        13 => Type::Array(inner(rng).into()),
        14 => Type::Map(inner(rng).into(), inner(rng).into()),
        15 => Type::Tuple(several(rng, |it| Element {
            name: None,
            is_quoted: false,
            kind: inner(it),
        })),
        16 => Type::Tuple(several(rng, named)),
        17 => Type::Nested(several(rng, named)),
        18 => Type::Variant(several(rng, inner)),
        _ => Type::Json(several(rng, |rng| match rng.u8(..3) {
            0 => JsonHint::Other("max_dynamic_paths=1".into()),
            1 => JsonHint::Other("SKIP REGEXP '^t,'".into()),
            _ => JsonHint::Path(named(rng)),
        })),
    }
}

#[test]
fn a_printed_type_parses_to_itself() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..5000 {
        let kind = random_type(rng, 3);
        let text = kind.to_string();
        assert_eq!(Type::parse(&text), kind, "{text}");
        assert_eq!(from_sql(&text).unwrap(), kind, "{text}");
    }
}

#[test]
fn text_that_cannot_be_read_survives() {
    let deep = format!("{}Int8{}", "Array(".repeat(100_000), ")".repeat(100_000));
    for text in [&deep, "Array(", "Enum8('a)", "Tuple()", "QBit(Float32,8)", "Int8 Int8", ""] {
        assert_eq!(Type::parse(text), Type::Unknown(text.into()));
    }
}

#[test]
fn aliases_become_the_types_that_they_stand_for() -> anyhow::Result<()> {
    for (alias, expected) in [
        ("varchar(20)", "String"),
        ("CHARACTER VARYING(3)", "String"),
        ("INT(11) UNSIGNED", "UInt32"),
        ("Tuple(a BIGINT UNSIGNED, \"b\" DOUBLE PRECISION)", "Tuple(a UInt64, `b` Float64)"),
        ("Map(TEXT, decimal64(2))", "Map(String, Decimal(18, 2))"),
        ("Tuple(NUMERIC, DEC(5), INT SIGNED)", "Tuple(Decimal(10, 0), Decimal(5, 0), Int32)"),
        ("TIMESTAMP(0, 'UTC')", "DateTime('UTC')"),
        ("DateTime(6 /* µs */, 'UTC')", "DateTime64(6, 'UTC')"),
        ("Time64", "Time64(3)"),
        ("ENUM('a' = - 5, 'it''s')", r"Enum8('a' = -5, 'it\'s' = -4)"),
        ("Enum('a' = 127, 'b')", "Enum16('a' = 127, 'b' = 128)"),
        ("json(a BOOLEAN)", "JSON(a Bool)"),
    ] {
        assert_eq!(from_sql(alias)?.to_string(), expected);
    }
    Ok(())
}

#[test]
fn json_is_told_from_names_that_hold_the_word() {
    let holds_json = |text| Type::parse(text).holds_json();
    assert!(["JSON", "Array(JSON(a UInt8))", "Tuple(a JSON)"].into_iter().all(holds_json));
    assert!(!["Enum8('JSON' = 1)", "Tuple(rawJSON String)"].into_iter().any(holds_json));
}

#[test]
fn types_widen_and_never_narrow() {
    let declared = |text| Type::parse(text).declarable().unwrap();
    for (column, other, expected) in [
        ("Int32", "Int64", "Int64"),
        ("Int64", "Nullable(Int8)", "Nullable(Int64)"),
        ("UInt32", "Int8", "Int64"),
        ("Int64", "Decimal(5,2)", "Decimal(21, 2)"),
        ("Decimal(10, 2)", "Decimal(9, 4)", "Decimal(12, 4)"),
        ("Decimal(10, 2)", "String", "String"),
        ("Int64", "Float64", "Int64"),
        ("DateTime64(6, 'UTC')", "DateTime64(3, 'UTC')", "DateTime64(6, 'UTC')"),
        ("Array(Int8)", "Nullable(Array(Nullable(Int16)))", "Array(Nullable(Int16))"),
        ("LowCardinality(String)", "Nullable(Int8)", "LowCardinality(Nullable(String))"),
        ("Tuple(a Int8)", "Tuple(b Bool)", "Tuple(`a` Int8, `b` Nullable(Bool))"),
    ] {
        assert_eq!(declared(column).widened(&declared(other)).to_string(), expected);
    }
}

#[test]
fn only_some_types_may_be_declared_and_nothing_beside_them() {
    for text in [
        "String DEFAULT 1",
        "Int8, x Int8",
        "Int7",
        "Int8(1)",
        "TEXT",
        "Decimal(2, 3)",
        "Decimal(0, 0)",
        "DateTime('UTC' || 'x')",
        "DateTime('Nowhere')",
        "SimpleAggregateFunction(any, Int8)",
        "JSON(SKIP a)",
        "Tuple(a Int8, a Int8)",
        "Array(",
        "",
        &format!("{}Int8{}", "Array(".repeat(16), ")".repeat(16)),
    ] {
        assert_eq!(Type::parse(text).declarable(), None, "{text}");
    }
}
