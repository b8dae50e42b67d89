//! Quoting, so that users' text stays text.

pub fn name(text: &str) -> String {
    quote(text, '`')
}

/// With commas.
pub fn names(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    names.into_iter().map(|each| name(each.as_ref())).collect::<Vec<_>>().join(", ")
}

pub fn string(text: &str) -> String {
    quote(text, '\'')
}

/// A string that holds `value` as JSON.
pub fn json(value: &impl serde::Serialize) -> String {
    string(&serde_json::to_string(value).unwrap_or_default())
}

pub fn table(database: &str, table: &str) -> String {
    format!("{}.{}", name(database), name(table))
}

/// The operand of LIKE for a pattern in which only `*` is special.
pub fn like_pattern(pattern: &str) -> String {
    pattern.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_").replace('*', "%")
}

fn quote(text: &str, mark: char) -> String {
    let escaped = text.replace('\\', "\\\\").replace(mark, &format!("\\{mark}"));
    format!("{mark}{}{mark}", escaped.replace('\n', "\\n").replace('\0', "\\0"))
}
