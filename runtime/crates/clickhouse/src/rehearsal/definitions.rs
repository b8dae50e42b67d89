//! A table, and the views and tables that its rows reach, as the server defines them now.

use std::collections::{BTreeMap, BTreeSet};

use rowmill_engine::failure::Failure;
use rowmill_rows::columns::DefaultKind;
use rowmill_rows::sql;
use rowmill_rows::sql::terms::{self, Term};
use serde::Deserialize;

use super::rules::{Check, Part, Projection};
use super::text::{self, after, before};
use crate::exactly_once::FENCE_NAME;
use crate::memo::Memo;
use crate::requests::Server;

/// A database, and a table or a view in it.
pub type Name = [String; 2];

const DEFAULT_KINDS: [(&str, DefaultKind); 4] = [
    ("DEFAULT", DefaultKind::Default),
    ("EPHEMERAL", DefaultKind::Ephemeral),
    ("MATERIALIZED", DefaultKind::Materialized),
    ("ALIAS", DefaultKind::Alias),
];
const OTHER_CLAUSES: [&str; 5] = ["COMMENT", "CODEC", "STATISTICS", "TTL", "SETTINGS"];
const TTL_ACTIONS: [&str; 6] = ["DELETE", "TO", "RECOMPRESS", "WHERE", "GROUP", "SET"];

pub const PARTITION_KEY: &str = "the partition key";
pub const SORTING_KEY: &str = "the sorting key";

/// A row of `system.tables`.
#[derive(Deserialize)]
pub struct Entry {
    pub id: Name,
    pub engine: String,
    uuid: String,
    create_table_query: String,
    pub as_select: String,
    partition_key: String,
    sorting_key: String,
    pub views: Vec<Name>,
}

/// All that a table evaluates for a row.
#[derive(Default)]
pub struct Expressions {
    pub columns: Vec<Column>,
    /// Its constraints, and what its engine demands.
    pub checks: Vec<Check>,
    /// The parts of its partition and sorting keys, and its TTLs.
    pub keys: Vec<Part>,
    pub indexes: Vec<Part>,
    pub projections: Vec<Projection>,
}

pub struct Column {
    pub name: String,
    pub kind: String,
    pub default_kind: DefaultKind,
    pub default: String,
}

impl Column {
    pub fn is_stored(&self) -> bool {
        ![DefaultKind::Alias, DefaultKind::Ephemeral].contains(&self.default_kind)
    }
}

/// Lacks those that are gone or hidden.
pub async fn fetch(
    server: Server<'_>,
    table: &Name,
    memo: &Memo,
) -> Result<BTreeMap<Name, Entry>, Failure> {
    let (mut entries, mut asked) = (BTreeMap::new(), BTreeSet::new());
    let mut wanted = memo.reached().clone();
    wanted.push(table.clone());
    loop {
        let [databases, names] = [0, 1].map(|part| {
            wanted.iter().map(|name| sql::string(&name[part])).collect::<Vec<_>>().join(", ")
        });
        let query = format!(
            "SELECT [database, name] AS id, engine, uuid, create_table_query, as_select,
                partition_key, sorting_key,
                arraySort(arrayZip(dependencies_database, dependencies_table)) AS views
            FROM system.tables WHERE database IN ({databases}) AND name IN ({names})"
        );
        let found = server.fetch::<Entry>(query, &[]).await?;
        entries.extend(found.into_iter().map(|entry| (entry.id.clone(), entry)));
        asked.extend(wanted);
        let reached = reached_from(table, &entries);
        wanted = reached.difference(&asked).cloned().collect();
        if wanted.is_empty() {
            entries.retain(|name, _| reached.contains(name));
            *memo.reached() = reached.into_iter().collect();
            return Ok(entries);
        }
    }
}

fn reached_from(table: &Name, entries: &BTreeMap<Name, Entry>) -> BTreeSet<Name> {
    let (mut reached, mut open) = (BTreeSet::new(), vec![table.clone()]);
    while let Some(name) = open.pop() {
        if let (Some(entry), true) = (entries.get(&name), reached.insert(name)) {
            open.extend(entry.views.iter().cloned().chain(entry.target()));
        }
    }
    reached
}

pub fn shown(name: &Name) -> String {
    let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let show = |name: &String| if is_plain(name) { name.clone() } else { sql::name(name) };
    name.each_ref().map(show).join(".")
}

impl Entry {
    /// As the server writes it in an error.
    pub fn shown_name(&self) -> String {
        shown(&self.id)
    }

    /// Its engine, whether or not that is replicated.
    pub fn family(&self) -> &str {
        self.engine.trim_start_matches("Replicated").trim_start_matches("Shared")
    }

    /// Whether its statement turns one of its engine's settings on or off.
    pub fn switch(&self, name: &str) -> Option<bool> {
        let statement = terms::parse(&self.create_table_query).ok()?;
        let value = after(after(&statement, "SETTINGS"), name).get(1)?;
        Some(!["0", "false"].contains(&value.text.trim_matches('\'')))
    }

    /// Whether an insert ends here, and no other server or program has a say.
    pub fn keeps_rows_itself(&self) -> bool {
        ["MergeTree", "Log", "Null", "Memory"].iter().any(|end| self.engine.ends_with(end))
    }

    /// Whether it is a view that runs for each insert.
    pub fn is_fed_by_inserts(&self) -> bool {
        self.engine == "MaterializedView" && self.word_after("REFRESH").is_none()
    }

    pub fn has_definer(&self) -> bool {
        let tokens = text::tokens(&self.create_table_query);
        tokens.windows(2).any(|pair| pair[0].text == "SECURITY" && pair[1].text != "INVOKER")
    }

    /// The table that a materialized view fills.
    pub fn target(&self) -> Option<Name> {
        if self.engine != "MaterializedView" {
            return None;
        }
        let [database, name] = &self.id;
        let has_uuid = self.uuid.contains(|digit| !"0-".contains(digit));
        match self.word_after("TO") {
            Some(target) => target.try_into().ok(),
            None if has_uuid => Some([database.clone(), format!(".inner_id.{}", self.uuid)]),
            None => Some([database.clone(), format!(".inner.{name}")]),
        }
    }

    /// In a view's statement, before its engine and its SELECT.
    fn word_after(&self, keyword: &str) -> Option<Vec<String>> {
        let tokens = text::tokens(&self.create_table_query);
        let head = tokens.iter().filter(|token| token.depth == 0);
        let head = head.take_while(|token| !["ENGINE", "AS"].contains(&token.text));
        head.skip_while(|token| token.text != keyword).nth(1).map(text::Token::path)
    }

    /// `None` if its statement is hidden, or not understood.
    pub fn expressions(&self) -> Option<Expressions> {
        let statement = terms::parse(&self.create_table_query).ok()?;
        let list = statement.iter().position(|term| term.items.is_some())?;
        let mut all = Expressions::default();
        for element in statement[list].items.as_ref()? {
            match element.as_slice() {
                [name, rest @ ..] if name.is_quoted_name() => all.add_column(name.name(), rest),
                [word, name, kind, condition @ ..] if word.is("CONSTRAINT") => {
                    if kind.is("CHECK") && name.name() != FENCE_NAME {
                        all.checks.push(Check::constraint(name.name(), terms::text(condition)));
                    }
                }
                [word, name, rest @ ..] if word.is("INDEX") => {
                    let owner = format!("the index {}", sql::name(&name.name()));
                    let sql = terms::text(before(rest, &["TYPE"])).into();
                    all.indexes.push(Part { owner, sql });
                }
                [word, name, rest @ ..] if word.is("PROJECTION") => {
                    all.projections.extend(Projection::read(&name.name(), rest));
                }
                [word, ..] if word.is("PRIMARY") => {}
                _ => return None,
            }
        }
        for (owner, key) in [(PARTITION_KEY, &self.partition_key), (SORTING_KEY, &self.sorting_key)]
        {
            for part in terms::parse(key).ok()?.split(|term| term.is(",")) {
                all.add_key(owner, before(part, &["DESC"]));
            }
        }
        let rules = before(after(&statement[list..], "TTL"), &["SETTINGS", "COMMENT"]);
        let mut has_grouped = false;
        for rule in rules.split(|term| term.is(",")) {
            // An insert evaluates both for every row. GROUP BY and SET are left to merges, and have
            // commas of their own, after which only another rule's action tells where one begins.
            let (time, condition) = (before(rule, &TTL_ACTIONS), after(rule, "WHERE"));
            let is_assignment = time.get(1).is_some_and(|term| term.is("="));
            if !has_grouped
                || time.len() < rule.len() && !is_assignment && !rule[time.len()].is("SET")
            {
                all.add_key("the TTL", time);
                all.add_key("the TTL", before(condition, &TTL_ACTIONS));
            }
            has_grouped |= !after(rule, "GROUP").is_empty();
        }
        if self.keeps_rows_itself() {
            let arguments =
                after(&statement[list..], "ENGINE").get(2).and_then(|it| it.items.as_ref());
            let is_array =
                |column: &&Column| column.is_stored() && column.kind.starts_with("Array(");
            all.checks
                .extend(Check::of_nested(all.columns.iter().filter(is_array).map(|it| &*it.name)));
            all.checks
                .extend(Check::of_engine(self.family(), arguments.map_or(&[], Vec::as_slice)));
        }
        Some(all)
    }
}

impl Expressions {
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let defaults = self.columns.iter().map(|column| &column.default);
        let conditions = self.checks.iter().map(|check| &check.fails);
        let projections = self.projections.iter().map(|projection| &projection.part);
        let others = self.keys.iter().chain(&self.indexes).chain(projections).map(|it| &it.sql);
        defaults.chain(conditions).chain(others).map(String::as_str).filter(|sql| !sql.is_empty())
    }

    fn add_column(&mut self, name: String, rest: &[Term]) {
        let ttl = before(after(rest, "TTL"), &["SETTINGS"]);
        self.add_key(&format!("the TTL of the column {}", sql::name(&name)), ttl);
        let rest = before(rest, &OTHER_CLAUSES);
        let kind = before(rest, &DEFAULT_KINDS.map(|(word, _)| word));
        let word = rest.get(kind.len()).map(|word| word.text);
        let default_kind = DEFAULT_KINDS.iter().find(|(known, _)| word == Some(known));
        self.columns.push(Column {
            name,
            kind: terms::text(kind).into(),
            default_kind: default_kind.map_or(DefaultKind::None, |(_, kind)| *kind),
            default: terms::text(rest.get(kind.len() + 1..).unwrap_or_default()).into(),
        });
    }

    fn add_key(&mut self, owner: &str, terms: &[Term]) {
        let part = || Part { owner: owner.into(), sql: terms::text(terms).into() };
        self.keys.extend((!terms.is_empty()).then(part));
    }
}
