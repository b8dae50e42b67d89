//! Cuts SQL into tokens and bracketed lists.

use anyhow::{Context, Result, ensure};

use crate::columns::unquote;

const MAX_NESTING: usize = 100;

#[derive(Debug, PartialEq)]
pub enum Part {
    /// A word, a quoted name or string with its quotes, or one other character.
    Token(String),
    /// What stands between brackets, cut at its commas.
    List(Vec<Vec<Part>>),
}

impl Part {
    pub fn token(&self) -> Option<&str> {
        let Self::Token(token) = self else { return None };
        Some(token)
    }

    pub fn is(&self, word: &str) -> bool {
        self.token().is_some_and(|token| token.eq_ignore_ascii_case(word))
    }

    /// A name without its quotes. Of an unquoted `database.table`, the table.
    pub fn name(&self) -> String {
        let token = self.token().unwrap_or_default();
        match unquote(token) {
            Some((name, _)) if token.starts_with(['"', '`']) => name,
            _ => token.rsplit('.').next().unwrap_or(token).into(),
        }
    }
}

pub fn parse(sql: &str) -> Result<Vec<Part>> {
    Ok(parse_list(&mut &*sql, 0)?.into_iter().flatten().collect())
}

pub fn spell(parts: &[Part]) -> String {
    let words = parts.iter().map(|part| match part {
        Part::Token(token) => token.clone(),
        Part::List(items) => {
            format!("({})", items.iter().map(|item| spell(item)).collect::<Vec<_>>().join(", "))
        }
    });
    words.collect::<Vec<_>>().join(" ")
}

/// Reads up to the closing bracket, or at the top to the end.
fn parse_list(rest: &mut &str, depth: usize) -> Result<Vec<Vec<Part>>> {
    ensure!(depth < MAX_NESTING, "its brackets nest more than {MAX_NESTING} deep");
    let (mut items, mut item) = (Vec::new(), Vec::new());
    loop {
        match next_token(rest)?.as_deref() {
            Some(",") => items.push(std::mem::take(&mut item)),
            Some("(" | "[") => item.push(Part::List(parse_list(rest, depth + 1)?)),
            end @ (None | Some(")" | "]")) => {
                ensure!(end.is_none() == (depth == 0), "its brackets do not match");
                items.push(item);
                return Ok(items);
            }
            Some(token) => item.push(Part::Token(token.into())),
        }
    }
}

fn next_token(rest: &mut &str) -> Result<Option<String>> {
    loop {
        *rest = rest.trim_start();
        let end = match rest.as_bytes() {
            [b'-', b'-', ..] | [b'/', b'/', ..] | [b'#', ..] => "\n",
            [b'/', b'*', ..] => "*/",
            _ => break,
        };
        *rest = rest.split_once(end).map_or("", |(_, after)| after);
    }
    let is_word = |c: char| c.is_alphanumeric() || "_.$".contains(c);
    let length = match rest.chars().next() {
        None => return Ok(None),
        Some(quote @ ('\'' | '"' | '`')) => return next_quoted(rest, quote).map(Some),
        Some(first) if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
        Some(other) => other.len_utf8(),
    };
    let token;
    (token, *rest) = rest.split_at(length);
    Ok(Some(token.into()))
}

/// A doubled quote is rewritten with a backslash, as the server spells it.
fn next_quoted(rest: &mut &str, quote: char) -> Result<String> {
    let mut pieces = Vec::new();
    while rest.starts_with(quote) {
        let (_, after) = unquote(rest).context("a quote is not closed")?;
        pieces.push(&rest[1..rest.len() - after.len() - 1]);
        *rest = after;
    }
    Ok(format!("{quote}{}{quote}", pieces.join(&format!("\\{quote}"))))
}
