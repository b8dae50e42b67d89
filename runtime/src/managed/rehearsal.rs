//! Managed tables without a server, for `rowmill try` and `rowmill schema`.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowmill_sdk::declare::Declaration;

use super::history;
use super::layout::{Layout, table_name};
use super::resolver::{Need, Resolver, Rules};
use crate::config::{Config, TableOverrides};

/// The tables that some declarations would leave in an empty database.
#[derive(Default)]
pub struct Rehearsal {
    pub resolver: Resolver,
    overrides: BTreeMap<String, TableOverrides>,
}

impl Rehearsal {
    pub fn new(config: &Config) -> Self {
        let resolver = Resolver { rules: Arc::new(Rules::new(config)), ..Resolver::default() };
        Self { resolver, overrides: BTreeMap::new() }
    }

    pub fn declare(&mut self, declaration: &Declaration) {
        let tables = &mut self.resolver;
        let base = tables.rules.base_name(declaration);
        loop {
            match tables.resolve(declaration) {
                Ok(Need::Nothing(_)) | Err(_) => return,
                Ok(Need::LookUp) => _ = tables.watched.insert(base.clone()),
                Ok(Need::Table { name, layout }) => {
                    self.overrides.insert(name.clone(), tables.rules.overrides(declaration));
                    tables.found.insert(name, layout);
                }
                Ok(Need::HistoryView) => {
                    let journal = &tables.found[&table_name(&base, declaration.mode)];
                    let view = Layout { comment: history::comment(journal), ..Layout::default() };
                    tables.found.insert(history::name(&base), view);
                }
            }
        }
    }

    pub fn tables(&self) -> impl Iterator<Item = (&String, &Layout)> {
        self.resolver.found.iter().filter(|(_, table)| table.is_managed())
    }

    pub fn statements(&self) -> Vec<String> {
        let create = |(name, layout): (&String, _)| {
            self.resolver.rules.create_table(name, layout, self.overrides[name].clone(), true)
                + ";\n"
        };
        self.tables().map(create).collect()
    }
}
