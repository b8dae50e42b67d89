//! What both kinds of proposal are made of.

/// A column's name and type.
pub type Column = (String, String);

/// Containers cannot be Nullable. For them, null is empty.
pub fn nullable(kind: String) -> String {
    match kind.as_str() {
        "LowCardinality(String)" => "LowCardinality(Nullable(String))".into(),
        _ if is_container(&kind) => kind,
        _ => format!("Nullable({kind})"),
    }
}

fn is_container(kind: &str) -> bool {
    ["Array(", "Map(", "Tuple(", "JSON"].iter().any(|container| kind.starts_with(container))
}

/// An array with nulls among its containers is kept as JSON text, which alone holds it exactly.
pub fn array(items: String, has_nulls: bool) -> String {
    match has_nulls {
        true if is_container(&items) => "String".into(),
        true => format!("Array({})", nullable(items)),
        false => format!("Array({items})"),
    }
}
