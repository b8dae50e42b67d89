//! What can be told from SQL as the server prints it, with its keywords in capitals.

use std::ops::Range;

use rowmill_rows::sql::terms::{self, Term};
use rowmill_rows::sql::unquote;

/// The functions, by how their names begin, that read something other than their arguments.
const READERS: &[&str] =
    &["dict", "joinGet", "file", "region", "catboost", "hasColumnInTable", "naiveBayes"];
/// Those that change something, or give another value in a SELECT than in an insert.
const UNREPEATABLE: &[&str] = &[
    "generateSerialID",
    "getSetting",
    "getClientHTTPHeader",
    "currentQueryID",
    "initialQuery",
    "queryID",
    "blockNumber",
    "blockSize",
    "rowNumberIn",
    "neighbor",
    "running",
];

#[derive(Debug)]
pub struct Token<'a> {
    /// A name keeps its dots and quotes.
    pub text: &'a str,
    pub place: Range<usize>,
    /// How many brackets are around it.
    pub depth: usize,
}

impl Token<'_> {
    /// The parts of a name such as `database.table`.
    pub fn path(&self) -> Vec<String> {
        let (mut parts, mut rest) = (Vec::new(), self.text);
        while !rest.is_empty() {
            let (part, after) = match rest.starts_with('`').then(|| unquote(rest)).flatten() {
                Some((part, after)) => (part, after.strip_prefix('.').unwrap_or(after)),
                None => {
                    let (part, after) = rest.split_once('.').unwrap_or((rest, ""));
                    (part.into(), after)
                }
            };
            parts.push(part);
            rest = after;
        }
        parts
    }

    fn is_name(&self) -> bool {
        self.text.starts_with(|first: char| first.is_alphabetic() || "_`".contains(first))
    }
}

/// Empty if `sql` cannot be read.
pub fn tokens(sql: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    flatten(sql, &terms::parse(sql).unwrap_or_default(), 0, &mut tokens);
    tokens
}

fn flatten<'a>(sql: &'a str, terms: &[Term<'a>], depth: usize, tokens: &mut Vec<Token<'a>>) {
    let token = |place: Range<usize>, depth| Token { text: &sql[place.clone()], place, depth };
    for term in terms {
        let mut start = term.text.as_ptr().addr() - sql.as_ptr().addr();
        let end = start + term.text.len();
        let Some(items) = &term.items else {
            let goes_on = |last: &mut Token| {
                last.place.end == start
                    && last.is_name()
                    && (last.text.ends_with('.') || term.text.starts_with('.'))
            };
            start = tokens.pop_if(goes_on).map_or(start, |last| last.place.start);
            tokens.push(token(start..end, depth));
            continue;
        };
        tokens.push(token(start..start + 1, depth));
        for (index, item) in items.iter().enumerate() {
            let at = tokens.last().map_or(start, |last| last.place.end);
            tokens.extend((index > 0).then_some(Token { text: ",", ..token(at..at, depth + 1) }));
            flatten(sql, item, depth + 1, tokens);
        }
        tokens.push(token(end - 1..end, depth));
    }
}

pub fn functions(sql: &str) -> Vec<String> {
    let is_call = |pair: &&[Token]| {
        pair[0].is_name() && pair[1].text == "(" && pair[0].place.end == pair[1].place.start
    };
    tokens(sql).windows(2).filter(is_call).map(|pair| pair[0].path().join(".")).collect()
}

/// Whether a SELECT would make of it just what an insert does.
pub fn is_repeatable(sql: &str) -> bool {
    // These ask a language model, at a price.
    let is_ai = |name: &str| {
        name.strip_prefix("ai").is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    // The server prints this in place of a key or a password.
    !sql.contains("[HIDDEN]")
        && !functions(sql).iter().any(|name| is_among(name, UNREPEATABLE) || is_ai(name))
}

pub fn calls_a_reader(sql: &str) -> bool {
    functions(sql).iter().any(|name| is_among(name, READERS))
}

/// How many tables, table functions and sets it names.
pub fn count_sources(sql: &str) -> usize {
    let tokens = tokens(sql);
    let text = |at: usize| tokens.get(at).map_or("", |token| token.text);
    // The depths at which a comma joins another table.
    let (mut count, mut open) = (0, Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        open.retain(|depth| *depth <= token.depth);
        let leads_to_source = match token.text {
            "FROM" => {
                open.push(token.depth);
                true
            }
            "ARRAY" | "WHERE" | "GROUP" | "ORDER" | "LIMIT" | "WINDOW" | "SETTINGS" | "SELECT" => {
                open.retain(|depth| *depth != token.depth);
                false
            }
            "," => open.contains(&token.depth),
            "JOIN" => text(at.wrapping_sub(1)) != "ARRAY",
            "IN" => true,
            _ => false,
        };
        // The server may put brackets around the name that follows IN.
        let is_bracketed = text(at + 1) == "(" && text(at + 3) == ")";
        let next = tokens.get(at + if is_bracketed { 2 } else { 1 });
        count += usize::from(leads_to_source && next.is_some_and(Token::is_name));
    }
    count
}

/// Whether it has `*` or `COLUMNS`, whose meaning changes with any column that is added or missing.
pub fn takes_all_columns(select: &str) -> bool {
    let tokens = tokens(select);
    let text = |at: usize| tokens.get(at).map_or("", |token| token.text);
    (1..tokens.len()).any(|at| match (text(at - 1), text(at)) {
        ("(", "*") => !text(at.wrapping_sub(2)).eq_ignore_ascii_case("count"),
        (before, "*") => {
            ["SELECT", "DISTINCT", "BY", ",", "["].contains(&before) || before.ends_with('.')
        }
        (_, word) => word.ends_with("COLUMNS") || word == "NATURAL",
    })
}

/// Case matters here, as a column may be called `type` or `ttl`.
pub fn before<'a>(terms: &'a [Term<'a>], keywords: &[&str]) -> &'a [Term<'a>] {
    terms.split(|term| keywords.contains(&term.text)).next().unwrap_or_default()
}

pub fn after<'a>(terms: &'a [Term<'a>], keyword: &str) -> &'a [Term<'a>] {
    terms.get(before(terms, &[keyword]).len() + 1..).unwrap_or_default()
}

fn is_among(name: &str, beginnings: &[&str]) -> bool {
    beginnings.iter().any(|beginning| name.starts_with(beginning))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_source_is_counted() {
        for (sql, count) in [
            ("n IN (1, 2) AND s != 'FROM x'", 0),
            ("n IN (d.allowed)", 1),
            ("SELECT a, b FROM d.t ARRAY JOIN a, b GROUP BY a, b", 1),
            ("SELECT a FROM (SELECT a, b FROM `d d`.t) AS x, d.u", 2),
            ("SELECT (SELECT max(a) FROM url('x')), b FROM d.t LEFT JOIN d.u USING (a, b)", 3),
        ] {
            assert_eq!(count_sources(sql), count, "{sql}");
        }
    }
}
