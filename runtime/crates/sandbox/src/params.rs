//! Keeps the params, any of which may be a secret, out of what a module says about them.

use serde_json::{Map, Value};

/// Shorter values are replaced only in quotes, as they occur in ordinary words by chance.
const DISTINCT_BYTES: usize = 4;

/// Replaces each param's value in `text` with its key.
pub fn conceal(text: &str, params: &Map<String, Value>) -> String {
    let mut spellings = Vec::new();
    for (key, value) in params {
        spell(value, &mut |spelling| spellings.push((spelling, key)));
    }
    // One value may hold another.
    spellings.sort_by_key(|(spelling, _)| std::cmp::Reverse(spelling.len()));
    let (mut concealed, mut rest) = (String::new(), text);
    while let Some(character) = rest.chars().next() {
        let found = spellings.iter().find(|(spelling, _)| rest.starts_with(spelling));
        match found {
            Some((_, key)) => concealed += &format!("<params.{key}>"),
            None => concealed.push(character),
        }
        rest = &rest[found.map_or(character.len_utf8(), |(spelling, _)| spelling.len())..];
    }
    concealed
}

/// The ways in which an error may quote a value.
fn spell(value: &Value, add: &mut impl FnMut(String)) {
    let plain = match value {
        Value::Null | Value::Bool(_) => return,
        Value::Array(items) => return items.iter().for_each(|item| spell(item, add)),
        Value::Object(map) => return map.values().for_each(|item| spell(item, add)),
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
    };
    [value.to_string(), format!("{plain:?}"), format!("`{plain}`")]
        .into_iter()
        .filter(|quoted| *quoted != plain)
        .for_each(&mut *add);
    if plain.len() >= DISTINCT_BYTES {
        add(plain);
    }
}
