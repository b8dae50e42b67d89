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
    /// Which token names the table.
    source: usize,
}

impl<'a> Select<'a> {
    /// `None` if it also reads a table that the insert fills, which would have more rows by then.
    pub fn new(sql: &'a str, table: &Name, is_filled: impl Fn(&Name) -> bool) -> Option<Self> {
        let tokens = text::tokens(sql);
        let names = tokens.iter().enumerate();
        let names = names.filter_map(|(at, token)| Some((at, Name::try_from(token.path()).ok()?)));
        let [(source, name)] = &Vec::from_iter(names.filter(|(_, name)| is_filled(name)))[..]
        else {
            return None;
        };
        let is_read = name == table && tokens[..*source].last()?.text == "FROM";
        is_read.then_some(Self { sql, source: *source, tokens })
    }

    /// Whether each row that it gives can say which block it is from.
    pub fn can_keep_blocks(&self) -> bool {
        self.tokens[self.source].depth == 0
            && !text::takes_all_columns(self.sql)
            && !self.tokens.iter().any(|token| MIXING.contains(&token.text))
    }

    /// `rows` is a SELECT.
    pub fn over(&self, rows: &str, keeps_blocks: bool) -> String {
        let (from, source) = (&self.tokens[self.source - 1], &self.tokens[self.source]);
        let (before, after) = (&self.sql[..from.place.start], &self.sql[source.place.end..]);
        let block = if keeps_blocks { format!(", {BLOCK} ") } else { String::new() };
        let alias = match self.tokens.get(self.source + 1) {
            Some(next) if next.text == "AS" => String::new(),
            _ => format!(" AS {}", sql::name(&source.path().pop().unwrap_or_default())),
        };
        format!("{before}{block}FROM ({rows}){alias}{after}")
    }
}
