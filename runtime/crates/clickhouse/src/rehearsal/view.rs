//! A materialized view's SELECT, made to read other rows than its table's.

use rowmill_rows::sql;

use super::definitions::Name;
use super::input::BLOCK;
use super::text::{self, Token};

/// With any of these, a row that a view gives may not be the work of one row that it read.
const MIXING: &[&str] = &[
    "GROUP",
    "DISTINCT",
    "LIMIT",
    "OVER",
    "UNION",
    "INTERSECT",
    "EXCEPT",
    "RIGHT",
    "FULL",
    "PASTE",
    "FILL",
];

pub struct Select<'a> {
    sql: &'a str,
    tokens: Vec<Token<'a>>,
    /// Which tokens name the table. Each stands for the rows that are being inserted.
    sources: Vec<usize>,
}

impl<'a> Select<'a> {
    /// `None` if it reads another table that the insert fills, which would have more rows by then.
    pub fn new(sql: &'a str, table: &Name, is_filled: impl Fn(&Name) -> bool) -> Option<Self> {
        let (tokens, mut sources) = (text::tokens(sql), Vec::new());
        for (at, token) in tokens.iter().enumerate() {
            if let Some(name) = Name::try_from(token.path()).ok().filter(&is_filled) {
                let word = tokens[..at].last()?.text;
                let is_read = word == "FROM" || word == "JOIN" && !sources.is_empty();
                sources.push((name == *table && is_read).then_some(at)?);
            }
        }
        // An insert does not run each side of a UNION as a SELECT does.
        let has_union = tokens.iter().any(|token| token.text == "UNION");
        let is_exact = sources.len() == 1 || sources.len() > 1 && !has_union;
        is_exact.then_some(Self { sql, tokens, sources })
    }

    /// How often it reads the table.
    pub fn reads(&self) -> usize {
        self.sources.len()
    }

    /// Whether each row that it gives can say which block it is from.
    pub fn can_keep_blocks(&self) -> bool {
        matches!(self.sources[..], [source] if self.tokens[source].depth == 0)
            && !text::takes_all_columns(self.sql)
            && !self.tokens.iter().any(|token| MIXING.contains(&token.text))
    }

    /// `rows` is a SELECT.
    pub fn over(&self, rows: &str, keeps_blocks: bool) -> String {
        let (mut sql, mut copied) = (String::new(), 0);
        let block = if keeps_blocks { format!(", {BLOCK} ") } else { String::new() };
        for at in &self.sources {
            let (word, source) = (&self.tokens[at - 1], &self.tokens[*at]);
            let alias = match self.tokens.get(at + 1) {
                Some(next) if next.text == "AS" => String::new(),
                _ => format!(" AS {}", sql::name(&source.path().pop().unwrap_or_default())),
            };
            let before = &self.sql[copied..word.place.start];
            sql += &format!("{before}{block}{} ({rows}){alias}", word.text);
            copied = source.place.end;
        }
        sql + &self.sql[copied..]
    }
}
