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

/// Each character that the server escapes, and the letter that stands for it.
const ESCAPES: [(char, char); 7] = [
    ('\\', '\\'),
    ('\n', 'n'),
    ('\t', 't'),
    ('\r', 'r'),
    ('\u{8}', 'b'),
    ('\u{c}', 'f'),
    ('\0', '0'),
];

fn quote(text: &str, mark: char) -> String {
    let mut quoted = String::from(mark);
    for character in text.chars() {
        match ESCAPES.iter().find(|(plain, _)| *plain == character) {
            Some((_, letter)) => quoted.extend(['\\', *letter]),
            None if character == mark => quoted.extend(['\\', mark]),
            None => quoted.push(character),
        }
    }
    quoted.push(mark);
    quoted
}

/// The quoted text at the start of `sql`, and what follows it.
pub fn unquote(sql: &str) -> Option<(String, &str)> {
    let mut rest = sql.chars();
    let mark = rest.next()?;
    let mut text = String::new();
    loop {
        text.push(match rest.next()? {
            '\\' => {
                let letter = rest.next()?;
                ESCAPES.iter().find(|(_, it)| *it == letter).map_or(letter, |(plain, _)| *plain)
            }
            // Doubled, it stands for itself.
            end if end == mark && rest.as_str().starts_with(mark) => rest.next()?,
            end if end == mark => return Some((text, rest.as_str())),
            other => other,
        });
    }
}
