//! Reads the columns of `CREATE TABLE` statements, as `system.columns` would give them.

use anyhow::{Context, Result, bail, ensure};

use crate::columns::{ColumnDefinition, DefaultKind};
use crate::sql::terms::{self, Term};
use crate::sql::unquote;
use crate::types::Type;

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
    let sql = unescape(sql.trim_start_matches('\u{feff}'));
    let terms = terms::parse(&sql)?;
    let mut tables = Vec::new();
    // SHOW CREATE TABLE ends its answer with no semicolon.
    let statements =
        (terms.split(|term| term.is(";"))).flat_map(|terms| terms.chunk_by(|_, b| !b.is("CREATE")));
    for statement in statements {
        let has = |word, among| statement.iter().take(among).any(|term| term.is(word));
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

fn parse_table(statement: &[Term], earlier: &[TableFile]) -> Result<TableFile> {
    let before = |terms: &[Term], words: &[&str]| {
        let ends = |term: &Term| term.items.is_some() || term.is_any(words);
        terms.iter().position(ends).unwrap_or(terms.len())
    };
    let last_name = |terms: &[Term]| match terms.last() {
        Some(name) if name.is_quoted_name() => name.name(),
        // An unquoted `database.table` is one word.
        name => name.and_then(|name| name.text.rsplit('.').next()).unwrap_or_default().into(),
    };
    let (head, body) = statement.split_at(before(statement, &["AS", "ENGINE"]));
    let name = last_name(&head[..before(head, &["ON", "UUID"])]);
    let columns = match body {
        [Term { items: Some(elements), .. }, ..] => {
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

fn is_column(element: &[Term]) -> bool {
    match element {
        [] => false,
        [_, key, ..] if key.is("KEY") => false,
        [first, ..] => !first.is_any(&["INDEX", "PROJECTION", "CONSTRAINT"]),
    }
}

/// A Nested is several columns.
fn parse_column(element: &[Term]) -> Result<Vec<ColumnDefinition>> {
    let (name, rest) = parse_name(element)?;
    let rest = rest.split(|term| term.is_any(&CLAUSES)).next().unwrap_or_default();
    let default = rest
        .iter()
        .enumerate()
        .find_map(|(at, term)| Some((at, DEFAULT_KINDS.iter().find(|(word, _)| term.is(word))?.1)));
    let (at, default_kind) = default.unwrap_or((rest.len(), DefaultKind::None));
    let (kind, null_before) = without_nullability(&rest[..at]);
    let (expression, null_after) = without_nullability(rest.get(at + 1..).unwrap_or_default());
    let default_expression = match expression {
        [null] if null.is("NULL") => "NULL",
        expression => terms::text(expression),
    };
    let column = |name, kind| ColumnDefinition {
        name,
        kind,
        default_kind,
        default_expression: default_expression.into(),
    };
    match kind {
        [] if matches!(default_kind, DefaultKind::Materialized | DefaultKind::Alias) => Ok(vec![]),
        [] => bail!("the column {name} needs its type written out"),
        [nested, Term { items: Some(members), .. }] if nested.is("Nested") => (members.iter())
            .map(|member| {
                let (member, kind) = parse_name(member)?;
                Ok(column(format!("{name}.{member}"), Type::Array(Type::from_sql(kind)?.into())))
            })
            .collect(),
        _ if null_before || null_after => {
            Ok(vec![column(name, Type::Nullable(Type::from_sql(kind)?.into()))])
        }
        _ => Ok(vec![column(name, Type::from_sql(kind)?)]),
    }
}

/// Takes a last NULL or NOT NULL off a type or a DEFAULT. Says whether it was NULL.
fn without_nullability<'a>(terms: &'a [Term<'a>]) -> (&'a [Term<'a>], bool) {
    match terms {
        [rest @ .., not, null] if not.is("NOT") && null.is("NULL") => (rest, false),
        [.., last, null] if null.is("NULL") && !last.is("IS") => (&terms[..terms.len() - 1], true),
        _ => (terms, false),
    }
}

fn parse_name<'a>(terms: &'a [Term<'a>]) -> Result<(String, &'a [Term<'a>])> {
    let (name, rest) = terms.split_first().context("a column has no name")?;
    let written = name.text;
    ensure!(
        name.is_quoted_name() || !written.contains('.'),
        "the column {written} has a dot, so its name needs backquotes"
    );
    Ok((name.name(), rest))
}
