//! Reads the columns of `CREATE TABLE` statements, as `system.columns` would give them.

use anyhow::{Context, Result, bail, ensure};

use super::sql_parts::{self, Part, spell};
use super::type_names::spell_type;
use crate::columns::{ColumnDefinition, DefaultKind, unquote};

/// What may follow a column's type, and so ends its DEFAULT.
const CLAUSES: [&str; 6] = ["COMMENT", "CODEC", "TTL", "STATISTICS", "SETTINGS", "PRIMARY"];
const DEFAULT_KINDS: [(&str, DefaultKind); 4] = [
    ("DEFAULT", DefaultKind::Default),
    ("EPHEMERAL", DefaultKind::Ephemeral),
    ("MATERIALIZED", DefaultKind::Materialized),
    ("ALIAS", DefaultKind::Alias),
];

pub struct TableFile {
    pub name: String,
    pub columns: Vec<ColumnDefinition>,
}

pub fn parse(sql: &str) -> Result<Vec<TableFile>> {
    let parts = sql_parts::parse(&unescape(sql.trim_start_matches('\u{feff}')))?;
    let mut tables = Vec::new();
    // SHOW CREATE TABLE ends its answer with no semicolon.
    let statements =
        (parts.split(|part| part.is(";"))).flat_map(|parts| parts.chunk_by(|_, b| !b.is("CREATE")));
    for statement in statements {
        let has = |word, among| statement.iter().take(among).any(|part| part.is(word));
        ensure!(
            !(has("ALTER", 1) && has("COLUMN", statement.len())),
            "it alters a column; give the table as SHOW CREATE TABLE prints it"
        );
        if has("CREATE", 1) && has("TABLE", 4) {
            tables.push(parse_table(statement, &tables)?);
        }
    }
    ensure!(!tables.is_empty(), "it has no CREATE TABLE statement");
    Ok(tables)
}

/// curl and `clickhouse-client --query` give SHOW CREATE TABLE's answer as an escaped TSV field.
fn unescape(sql: &str) -> String {
    let line = |line: &str| match unquote(&format!("'{line}'")) {
        Some((plain, "")) if line.contains(r"\n(\n") => plain,
        _ => line.to_owned(),
    };
    sql.split_inclusive('\n').map(line).collect()
}

fn parse_table(statement: &[Part], earlier: &[TableFile]) -> Result<TableFile> {
    let before = |parts: &[Part], words: &[&str]| {
        let ends = |part: &Part| part.token().is_none() || words.iter().any(|word| part.is(word));
        parts.iter().position(ends).unwrap_or(parts.len())
    };
    let last_name = |parts: &[Part]| parts.last().map(Part::name).unwrap_or_default();
    let (head, body) = statement.split_at(before(statement, &["AS", "ENGINE"]));
    let name = last_name(&head[..before(head, &["ON", "UUID"])]);
    let columns = match body {
        [Part::List(elements), ..] => {
            let columns = elements.iter().filter(|element| is_column(element));
            let columns = columns.map(|element| parse_column(element)).collect::<Result<Vec<_>>>();
            columns.with_context(|| format!("table {name}"))?.concat()
        }
        [like, rest @ ..]
            if like.is("AS")
                && let model = last_name(&rest[..before(rest, &["ENGINE"])])
                && let Some(model) = earlier.iter().rfind(|table| table.name == model) =>
        {
            model.columns.clone()
        }
        _ => bail!("CREATE TABLE {name} lists no columns; give it as SHOW CREATE TABLE prints it"),
    };
    Ok(TableFile { name, columns })
}

fn is_column(element: &[Part]) -> bool {
    match element {
        [] => false,
        [_, key, ..] if key.is("KEY") => false,
        [first, ..] => !["INDEX", "PROJECTION", "CONSTRAINT"].iter().any(|word| first.is(word)),
    }
}

/// A Nested is several columns.
fn parse_column(element: &[Part]) -> Result<Vec<ColumnDefinition>> {
    let (name, rest) = parse_name(element)?;
    let rest =
        rest.split(|part| CLAUSES.iter().any(|clause| part.is(clause))).next().unwrap_or_default();
    let default = rest
        .iter()
        .enumerate()
        .find_map(|(at, part)| Some((at, DEFAULT_KINDS.iter().find(|(word, _)| part.is(word))?.1)));
    let (at, default_kind) = default.unwrap_or((rest.len(), DefaultKind::None));
    let (kind, null_before) = without_nullability(&rest[..at]);
    let (expression, null_after) = without_nullability(rest.get(at + 1..).unwrap_or_default());
    let default_expression = match expression {
        [null] if null.is("NULL") => "NULL".into(),
        expression => spell(expression),
    };
    let column = |name, kind| ColumnDefinition {
        name,
        kind,
        default_kind,
        default_expression: default_expression.clone(),
    };
    match kind {
        [] if matches!(default_kind, DefaultKind::Materialized | DefaultKind::Alias) => Ok(vec![]),
        [] => bail!("the column {name} needs its type written out"),
        [nested, Part::List(members)] if nested.is("Nested") => (members.iter())
            .filter(|member| !member.is_empty())
            .map(|member| {
                let (member, kind) = parse_name(member)?;
                Ok(column(format!("{name}.{member}"), format!("Array({})", spell_type(kind)?)))
            })
            .collect(),
        _ if null_before || null_after => {
            Ok(vec![column(name, format!("Nullable({})", spell_type(kind)?))])
        }
        _ => Ok(vec![column(name, spell_type(kind)?)]),
    }
}

/// Takes a last NULL or NOT NULL off a type or a DEFAULT. Says whether it was NULL.
fn without_nullability(parts: &[Part]) -> (&[Part], bool) {
    match parts {
        [rest @ .., not, null] if not.is("NOT") && null.is("NULL") => (rest, false),
        [.., last, null] if null.is("NULL") && !last.is("IS") => (&parts[..parts.len() - 1], true),
        _ => (parts, false),
    }
}

fn parse_name(parts: &[Part]) -> Result<(String, &[Part])> {
    let (name, rest) = parts.split_first().context("a column has no name")?;
    let written = name.token().unwrap_or_default();
    ensure!(
        written.starts_with(['`', '"']) || !written.contains('.'),
        "the column {written} has a dot, so its name needs backquotes"
    );
    Ok((name.name(), rest))
}
