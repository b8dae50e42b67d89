//! Cuts SQL into words and bracketed lists.

use anyhow::{Context, Result, ensure};

use super::quote::unquote;

const MAX_NESTING: usize = 100;

/// A word, a quoted name or string, a list in brackets, or one other character.
#[derive(Debug)]
pub struct Term<'a> {
    /// As it is written, with its quotes or brackets.
    pub text: &'a str,
    /// What a list holds, cut at its commas.
    pub items: Option<Vec<Vec<Term<'a>>>>,
    /// The SQL from this term to its end.
    onward: &'a str,
}

impl Term<'_> {
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub fn is_quoted_name(&self) -> bool {
        self.text.starts_with(['`', '"'])
    }

    /// A name without its quotes, if it has any.
    pub fn name(&self) -> String {
        match unquote(self.text) {
            Some((name, _)) if self.is_quoted_name() => name,
            _ => self.text.into(),
        }
    }
}

pub fn parse(mut sql: &str) -> Result<Vec<Term<'_>>> {
    Ok(read_items(&mut sql, 0)?.pop().unwrap_or_default())
}

/// A run of terms exactly as it is written.
pub fn text<'a>(terms: &[Term<'a>]) -> &'a str {
    let (Some(first), Some(last)) = (terms.first(), terms.last()) else { return "" };
    &first.onward[..first.onward.len() - last.onward.len() + last.text.len()]
}

/// Reads past the closing bracket, or at the top to the end, where all is one item.
fn read_items<'a>(rest: &mut &'a str, depth: usize) -> Result<Vec<Vec<Term<'a>>>> {
    ensure!(depth < MAX_NESTING, "its brackets nest more than {MAX_NESTING} deep");
    let (mut items, mut item) = (Vec::new(), Vec::new());
    loop {
        let onward = without_comments(rest);
        let token;
        (token, *rest) = onward.split_at(token_length(onward)?);
        let inside = match token {
            "," if depth > 0 => {
                items.push(std::mem::take(&mut item));
                continue;
            }
            "" | ")" | "]" => {
                ensure!(token.is_empty() == (depth == 0), "its brackets do not match");
                items.push(item);
                items.retain(|item| !item.is_empty());
                return Ok(items);
            }
            "(" | "[" => Some(read_items(rest, depth + 1)?),
            _ => None,
        };
        item.push(Term { text: &onward[..onward.len() - rest.len()], items: inside, onward });
    }
}

fn without_comments(mut sql: &str) -> &str {
    loop {
        sql = sql.trim_start();
        let end = match sql.as_bytes() {
            [b'-', b'-', ..] | [b'/', b'/', ..] | [b'#', ..] => "\n",
            [b'/', b'*', ..] => "*/",
            _ => return sql,
        };
        sql = sql.split_once(end).map_or("", |(_, after)| after);
    }
}

fn token_length(sql: &str) -> Result<usize> {
    let is_word = |c: char| c.is_alphanumeric() || "_.$".contains(c);
    Ok(match sql.chars().next() {
        Some('\'' | '"' | '`') => {
            sql.len() - unquote(sql).context("a quote is not closed")?.1.len()
        }
        Some(first) if is_word(first) => sql.find(|c| !is_word(c)).unwrap_or(sql.len()),
        other => other.map_or(0, char::len_utf8),
    })
}
