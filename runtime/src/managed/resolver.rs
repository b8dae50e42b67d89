//! Decides, with no I/O, what a declaration needs: nothing, DDL, or a refusal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowmill_sdk::declare::{Declaration, Mode};

use super::history;
use super::layout::{LOCK_SUFFIX, Layout, MARK, check_name, table_name};
use super::refusals::Refusal;
use crate::config::{Config, SchemaChange, TableOverrides, TablesConfig};

/// The config's say in managed tables.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules {
    pub tables: TablesConfig,
    pub database: String,
    pub default: String,
    pub dead_letter_table: Option<String>,
    /// Whether append tables must collapse repeats, as nothing else keeps them exactly-once.
    pub appends_collapse: bool,
}

impl Rules {
    pub fn new(config: &Config) -> Self {
        Self {
            tables: config.tables.clone(),
            database: config.clickhouse.database.clone(),
            default: config.clickhouse.table.clone(),
            dead_letter_table: config.dead_letter.table.clone(),
            appends_collapse: false,
        }
    }

    /// The table's name, or for a companion that of the table it belongs to.
    pub fn base_name(&self, declaration: &Declaration) -> String {
        match self.overrides(declaration).name {
            Some(name) => name,
            None if declaration.name.is_empty() => self.default.clone(),
            None => format!("{}{}", self.tables.prefix, declaration.name),
        }
    }

    pub fn overrides(&self, Declaration { name, source, .. }: &Declaration) -> TableOverrides {
        let name = if name.is_empty() { &self.default } else { name };
        let all = &self.tables.overrides;
        all.get(source).or(all.get(name)).cloned().unwrap_or_default()
    }
}

/// What is known of the database at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resolver {
    pub rules: Arc<Rules>,
    /// The base names that were looked up, so that such a table is absent if it is not in `found`.
    pub watched: BTreeSet<String>,
    pub found: BTreeMap<String, Layout>,
    /// The tables that the config lists.
    pub listed: BTreeSet<String>,
    pub refusals: Vec<Refusal>,
}

#[derive(Debug, PartialEq)]
pub enum Need {
    /// The rows can go to this table.
    Nothing(Arc<str>),
    LookUp,
    /// The table must be created or altered to be so.
    Table {
        name: String,
        layout: Layout,
    },
    HistoryView,
}

impl Resolver {
    /// An error is the reason for a dead letter.
    pub fn resolve(&self, declaration: &Declaration) -> Result<Need, String> {
        let base = self.rules.base_name(declaration);
        if base.is_empty() {
            return Err("a declaration names no table, and clickhouse.table is not set".into());
        }
        check_name(&base)?;
        let refusal = self.refusals.iter().find(|refusal| *refusal.declaration == *declaration);
        let need = match (self.need(declaration, &base), refusal) {
            (Ok(Need::Table { .. } | Need::HistoryView), Some(refusal)) => {
                Err(refusal.reason.clone())
            }
            (need, _) => need,
        };
        need.map_err(|reason| format!("the table {base:?} cannot be as declared: {reason}"))
    }

    fn need(&self, declaration: &Declaration, base: &str) -> Result<Need, String> {
        let (config, declared) = (&self.rules.tables, Layout::declared(declaration)?);
        let name = table_name(base, declared.mode);
        if self.rules.dead_letter_table.as_ref() == Some(&name)
            || name.contains('*')
            || name.ends_with(LOCK_SUFFIX)
        {
            return Err(format!(
                "it is dead_letter.table, has `*` in its name or ends in {LOCK_SUFFIX}: give it another name, with tables.overrides"
            ));
        }
        if !config.create {
            return match self.listed.contains(&name) {
                true => Ok(Need::Nothing(name.into())),
                false => {
                    Err("set tables.create, or create it and list it in clickhouse.tables".into())
                }
            };
        }
        if !self.watched.contains(base) {
            return match self.watched.len() < config.max {
                true => Ok(Need::LookUp),
                false => {
                    Err(format!("there are already {} tables, which is tables.max", config.max))
                }
            };
        }
        for name in [base, &name] {
            self.check_owner(name, &declared)?;
        }
        let Some(found) = self.found.get(&name) else {
            return Ok(Need::Table { name, layout: declared });
        };
        check_key(found, &declared)?;
        let grown = found.grown(&declared);
        match config.on_schema_change {
            _ if grown == *found => {}
            SchemaChange::Evolve => return Ok(Need::Table { name, layout: grown }),
            SchemaChange::Ignore => {}
            SchemaChange::Reject => {
                let changed = grown.columns.iter().filter(|column| !found.columns.contains(column));
                let changed: Vec<_> = changed.map(|c| format!("{} {}", c.name, c.kind)).collect();
                return Err(format!(
                    "it needs {}, and tables.on_schema_change is \"reject\"",
                    changed.join(", ")
                ));
            }
        }
        if declared.mode == Mode::History {
            let (name, source) = (declaration.name.clone(), declaration.source.clone());
            let truncations =
                Declaration { name, source, ..Declaration::new("", Mode::Truncations) };
            if let need @ Need::Table { .. } = self.need(&truncations, base)? {
                return Ok(need);
            }
            match self.found.get(&history::name(base)) {
                Some(view) if view.comment == history::comment(found) => {}
                Some(view) if !view.comment.starts_with(history::MARK) => {
                    return Err(format!("{:?} is taken", history::name(base)));
                }
                _ => return Ok(Need::HistoryView),
            }
        }
        Ok(Need::Nothing(name.into()))
    }

    /// Whether rows may be written to a table that was found.
    pub fn may_write(&self, name: &str) -> bool {
        let is_adoptable = |table: &Layout| table.is_managed() || table.mode == Mode::Upsert;
        self.listed.contains(name) || self.found.get(name).is_some_and(is_adoptable)
    }

    fn check_owner(&self, name: &str, declared: &Layout) -> Result<(), String> {
        const ADVICE: &str = "give one of them another name, with tables.overrides";
        let Some(found) = self.found.get(name) else { return Ok(()) };
        match found.comment.strip_prefix(MARK) {
            Some(source) if found.comment != declared.comment => Err(format!(
                "it is a copy of {source:?}, not of {:?}: {ADVICE}",
                &declared.comment[MARK.len()..]
            )),
            _ if self.may_write(name) => Ok(()),
            _ => Err(format!(
                "rowmill did not create {name:?}: list it in clickhouse.tables, or {ADVICE}"
            )),
        }
    }
}

fn check_key(found: &Layout, declared: &Layout) -> Result<(), String> {
    let sorted = |layout: &Layout| layout.key.iter().cloned().collect::<BTreeSet<_>>();
    let describe = |layout: &Layout| match layout.mode {
        Mode::Upsert => format!("upserts by ({})", layout.key.join(", ")),
        _ => "appends".into(),
    };
    let is_same = match declared.mode {
        Mode::Upsert => found.mode == Mode::Upsert && sorted(found) == sorted(declared),
        Mode::Append => found.mode != Mode::Upsert || !found.is_managed(),
        _ => true,
    };
    match is_same {
        true => Ok(()),
        false => Err(format!(
            "it {}, but the message {}: rename or drop the table, and load it again",
            describe(found),
            describe(declared)
        )),
    }
}
