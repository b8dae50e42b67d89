//! What a table demands of a row, and what its projections compute, as SQL for a SELECT.

use std::collections::BTreeMap;

use rowmill_engine::failure::{Cause, Failure};
use rowmill_rows::sql;
use rowmill_rows::sql::terms::{self, Term};

use super::text::{after, before};
use crate::requests::of_constraint;

/// An expression, and what a user calls the thing that it belongs to.
#[derive(Clone)]
pub struct Part {
    pub owner: String,
    pub sql: String,
}

pub struct Check {
    pub rule: Rule,
    /// True for a row that breaks it.
    pub fails: String,
}

/// Each with the name of its constraint or column.
#[derive(Clone)]
pub enum Rule {
    Constraint(String),
    /// Checked as a block is merged, which an insert does under `optimize_on_insert`.
    Sign(String),
    /// The constraint that a table's setting adds.
    ImplicitSign,
    /// Checked as a block is merged.
    IsDeleted(String),
    Nested(String),
}

impl Rule {
    pub fn name(&self) -> String {
        match self {
            Self::Constraint(name) => format!("the constraint {}", sql::name(name)),
            Self::ImplicitSign => "the sign".into(),
            Self::Sign(name) | Self::IsDeleted(name) | Self::Nested(name) => {
                format!("the column {}", sql::name(name))
            }
        }
    }

    /// With the code that an insert would fail with.
    pub fn violation(&self, table: &str) -> Failure {
        let (code, demand) = match self {
            Self::Constraint(name) => return of_constraint(name, table),
            Self::ImplicitSign => return of_constraint("_implicit_sign_column_constraint", table),
            Self::Sign(_) => (117, "The sign must be 1 or -1"),
            Self::IsDeleted(_) => (117, "is_deleted must be 1 or 0"),
            Self::Nested(_) => (190, "The arrays of a Nested must be equally long"),
        };
        let message = format!("in {} of {table}: Code: {code}. {demand}", self.name());
        Failure { code: Some(code), ..Failure::new(Cause::Rows, message) }
    }
}

impl Check {
    pub fn constraint(name: String, condition: &str) -> Self {
        // The server takes nothing but 1 for true.
        Self { rule: Rule::Constraint(name), fails: format!("ifNull(({condition}) != 1, 1)") }
    }

    pub fn of_engine(family: &str, arguments: &[Vec<Term>]) -> Vec<Self> {
        // A replicated engine's path and replica come first.
        let names = arguments.iter().flatten().filter(|term| !term.text.starts_with('\''));
        let names: Vec<_> = names.map(Term::name).collect();
        let outside = |rule, column: &str, low: i8| {
            let column = sql::name(column);
            Self { rule, fails: format!("({column} != {low} AND {column} != 1)") }
        };
        match (family, names.as_slice()) {
            ("CollapsingMergeTree", [sign]) => vec![
                outside(Rule::ImplicitSign, sign, -1),
                outside(Rule::Sign(sign.clone()), sign, -1),
            ],
            ("VersionedCollapsingMergeTree", [sign, _]) => {
                vec![outside(Rule::ImplicitSign, sign, -1)]
            }
            ("ReplacingMergeTree", [_, flag]) => {
                vec![outside(Rule::IsDeleted(flag.clone()), flag, 0)]
            }
            _ => Vec::new(),
        }
    }

    /// To the server, all arrays whose names agree up to their first dot are one Nested.
    pub fn of_nested<'a>(arrays: impl Iterator<Item = &'a str>) -> Vec<Self> {
        let mut firsts = BTreeMap::new();
        let check = |name: &'a str| {
            let (nested, rest) = name.split_once('.')?;
            if nested.is_empty() || rest.is_empty() {
                return None;
            }
            let first = *firsts.entry(nested).or_insert(name);
            let fails = format!("length({}) != length({})", sql::name(first), sql::name(name));
            (first != name).then(|| Self { rule: Rule::Nested(nested.into()), fails })
        };
        arrays.filter_map(check).collect()
    }
}

/// A SELECT of what an insert evaluates for it, without a FROM.
pub struct Projection {
    pub part: Part,
    /// Where the FROM belongs.
    from: usize,
}

impl Projection {
    /// From what follows its name. `None` if it only copies columns, which cannot fail.
    pub fn read(name: &str, definition: &[Term]) -> Option<Self> {
        let first = definition.first()?;
        let (head, tail) = match first.text.strip_prefix('(').and_then(|it| it.strip_suffix(')')) {
            Some(select) => evaluated(&terms::parse(select).ok()?)?,
            None => (ordered_by(before(&definition[1..], &["TYPE"]))?, String::new()),
        };
        let owner = format!("the projection {}", sql::name(name));
        Some(Self { from: head.len(), part: Part { owner, sql: format!("{head} {tail}") } })
    }

    /// `rows` is a SELECT.
    pub fn over(&self, rows: &str) -> String {
        let (head, tail) = self.part.sql.split_at(self.from);
        format!("{head} FROM ({rows}){tail}")
    }
}

/// What comes before the FROM, and after it.
fn evaluated(select: &[Term]) -> Option<(String, String)> {
    let head = before(select, &["WHERE", "GROUP", "ORDER"]);
    let tail = terms::text(before(&select[head.len()..], &["ORDER"]));
    match after(select, "ORDER") {
        // It stores the columns that its list needs, and not what the list makes of them.
        [_, keys @ ..] => Some((ordered_by(keys)?, tail.into())),
        [] if only_copies(select) => None,
        // It stores the aggregates' states, so no group may get as far as what is made of those.
        [] => Some((terms::text(head).into(), format!("{tail} HAVING count() = {}", i64::MAX))),
    }
}

fn ordered_by(keys: &[Term]) -> Option<String> {
    (!only_copies(keys)).then(|| format!("SELECT {}", terms::text(keys)))
}

/// Whether it has only words, names and aggregates that take any value.
fn only_copies(sql: &[Term]) -> bool {
    sql.iter().enumerate().all(|(at, term)| match &term.items {
        Some(items) => {
            let is_harmless =
                sql[..at].last().is_none_or(|it| it.is_any(&["BY", "count", "min", "max"]));
            is_harmless && items.iter().all(|item| only_copies(item))
        }
        None => {
            term.is(",") || term.text.starts_with(|c: char| c.is_alphabetic() || "_`".contains(c))
        }
    })
}
