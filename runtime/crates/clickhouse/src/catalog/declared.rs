//! Brings the server's tables into line with declarations.

use std::collections::{BTreeMap, BTreeSet};

use rowmill_abi::declare::{Declaration, IS_DELETED, Mode, VERSION};
use rowmill_engine::failure::{Cause, Failure};
use rowmill_engine::mill::MilledChunk;
use rowmill_rows::columns::PUBLISH_TIME;
use rowmill_rows::sql;

use super::Catalog;
use crate::definition::Definition;
use crate::requests::{Server, UNFIT_COLUMN};
use crate::tables::{
    LOCK_SUFFIX, Layout, Need, RejectedDeclaration, Resolver, Rules, history, table_name,
};
use crate::{cdc, guarantee};

/// A lock that is older than this was left by a replica that died.
const LOCK_SECONDS: u32 = 60;

impl Catalog {
    /// Has the declaration's tables read from now on. Returns whether they are new to us.
    pub fn watch(&self, declaration: &Declaration) -> bool {
        let mut watched = self.watched.lock().unwrap();
        watched.len() < self.rules.tables.max && watched.insert(self.rules.base_name(declaration))
    }

    /// Reads the tables that were declared so far, and adds to `listed` those that rows may go to.
    pub(super) async fn look_up(
        &self,
        server: Server<'_>,
        listed: &mut Vec<Definition>,
    ) -> Result<Resolver, Failure> {
        let watched = self.watched.lock().unwrap().clone();
        let names: Vec<_> = watched.iter().flat_map(|base| family(base)).collect();
        let found = Definition::fetch(server, &names).await?;
        self.rejected.lock().unwrap().retain(RejectedDeclaration::is_recent);
        let resolver = Resolver {
            rejected: self.rejected.lock().unwrap().clone(),
            rules: self.rules.clone(),
            watched,
            found: found.iter().map(|table| (table.name.clone(), layout_of(table))).collect(),
            listed: listed.iter().map(|table| table.name.clone()).collect(),
        };
        // The later reading stands, so that the plans and the resolver agree.
        listed.retain(|table| !resolver.found.contains_key(&table.name));
        listed.extend(found.into_iter().filter(|table| resolver.may_write(&table.name)));
        Ok(resolver)
    }

    pub async fn create_database(&self, server: Server<'_>) -> Result<(), Failure> {
        // Asked first, as even IF NOT EXISTS needs a grant.
        let name = sql::string(&self.rules.database);
        let query = format!("SELECT 1 FROM system.databases WHERE name = {name}");
        if self.rules.tables.create && !server.has_rows(query).await? {
            server.execute(self.rules.create_database()).await?;
        }
        Ok(())
    }

    /// Runs the DDL that the chunks wait for. Returns whether they waited for any.
    pub async fn reconcile(
        &self,
        server: Server<'_>,
        chunks: &[MilledChunk],
    ) -> Result<bool, Failure> {
        let wanted: Vec<_> = chunks.iter().flat_map(|milled| &milled.output.notes.wanted).collect();
        let Self { rules, rejected, .. } = self;
        if wanted.is_empty() {
            if !rules.default.is_empty()
                && chunks.iter().any(|milled| milled.output.notes.lacks_default)
            {
                let table = sql::table(&rules.database, &rules.default);
                return Err(Failure::operator(format!(
                    "the table {table} does not exist, and its rows do not declare it: create it"
                )));
            }
            return Ok(false);
        }
        wanted.iter().for_each(|declaration| _ = self.watch(declaration));
        // A round changes each table once, as the next change depends on what that left.
        let mut last_round = BTreeMap::new();
        loop {
            let tables = self.refresh(server).await?;
            let (tables, mut round) = (&tables.resolver, BTreeMap::new());
            for declaration in &wanted {
                let need = match tables.need_of(declaration) {
                    Ok(Need::Nothing(_)) | Err(_) => continue,
                    Ok(need) => need,
                };
                let name = match &need {
                    Need::Table { name, .. } => name.clone(),
                    _ => history::name(&rules.base_name(declaration)),
                };
                round.entry(name).or_insert((need, *declaration));
            }
            let Some(name) = round.keys().next() else { return Ok(true) };
            if round == last_round {
                let reason = format!("{name:?} is not yet as declared");
                return Err(Failure::new(Cause::TableChanged, reason));
            }
            self.create_database(server).await?;
            for (need, declaration) in round.values() {
                if let Err(failure) = meet(server, tables, declaration, need).await {
                    if !are_columns_to_blame(server, tables, need, &failure).await? {
                        return Err(failure);
                    }
                    rejected.lock().unwrap().push(RejectedDeclaration::new(declaration, &failure));
                }
            }
            last_round = round;
        }
    }

    /// Once the chunks' rows are in, corrects the upsert tables that they bear on.
    pub async fn correct(&self, server: Server<'_>, chunks: &[MilledChunk]) -> Result<(), Failure> {
        let before = self.current();
        let Resolver { watched, found, .. } = &*before.resolver;
        let blocks = chunks.iter().flat_map(|milled| &milled.output.blocks);
        let written: BTreeSet<&str> = blocks.map(|block| &*block.table).collect();
        let is_affected = |base: &&String| {
            found.get(*base).is_none_or(|table| table.mode == Mode::Upsert)
                && family(base).iter().any(|name| written.contains(name.as_str()))
        };
        let affected: Vec<_> = watched.iter().filter(is_affected).collect();
        if affected.is_empty() {
            return Ok(());
        }
        let messages = chunks.iter().flat_map(|milled| &milled.chunk.messages);
        let times = messages.map(|message| message.publish_time_nanos.div_euclid(1_000_000));
        let published = times.clone().min().unwrap_or(0)..=times.max().unwrap_or(0);
        // Read after the inserts, as another replica may have just created a companion.
        let tables = self.refresh(server).await?;
        for base in affected {
            cdc::correct(server, &tables.resolver, base, &published).await?;
        }
        Ok(())
    }
}

/// The names of a table, its companions and its view.
fn family(base: &str) -> [String; 4] {
    let name = |mode| table_name(base, mode);
    [name(Mode::Upsert), name(Mode::Journal), name(Mode::Truncations), history::name(base)]
}

/// A companion counts as an append table.
fn layout_of(table: &Definition) -> Layout {
    let (columns, key, comment) = (table.columns.clone(), table.key.clone(), table.comment.clone());
    let mut layout = Layout { columns, key, comment, mode: Mode::Append };
    if table.family() == "ReplacingMergeTree"
        && [VERSION, IS_DELETED].iter().all(|name| layout.column(name).is_some())
        && layout.column(PUBLISH_TIME).is_none_or(|_| !layout.is_managed())
    {
        layout.mode = Mode::Upsert;
    }
    layout
}

async fn meet(
    server: Server<'_>,
    tables: &Resolver,
    declaration: &Declaration,
    need: &Need,
) -> Result<(), Failure> {
    let (rules, base) = (&tables.rules, tables.rules.base_name(declaration));
    match need {
        Need::Nothing(_) | Need::LookUp => Ok(()),
        Need::HistoryView => {
            let journal = &tables.found[&table_name(&base, Mode::History)];
            run(
                server,
                "CREATE OR REPLACE VIEW",
                &history::name(&base),
                history::create_view(rules, &base, journal),
            )
            .await
        }
        Need::Table { name, layout } => match tables.found.get(name) {
            None => {
                let has_setting = guarantee::has_table_setting_for_deletes(server).await?;
                let overrides = rules.overrides(declaration);
                run(
                    server,
                    "CREATE TABLE",
                    name,
                    rules.create_table(name, layout, overrides, has_setting),
                )
                .await
            }
            Some(found) => alter(server, rules, name, found, layout).await,
        },
    }
}

/// A CREATE also has the operator's partition key and TTL, whose faults have the same codes as a
/// column's. So the columns are tried alone, and if they pass, the operator must act.
async fn are_columns_to_blame(
    server: Server<'_>,
    tables: &Resolver,
    need: &Need,
    failure: &Failure,
) -> Result<bool, Failure> {
    let is_unfit =
        |failure: &Failure| failure.code.is_some_and(|code| UNFIT_COLUMN.contains(&code));
    match need {
        Need::Table { name, layout } if is_unfit(failure) && !tables.found.contains_key(name) => {
            let trial = format!("_rowmill_trial_{}", uuid::Uuid::new_v4().simple());
            let (create, drop) = tables.rules.trial(&trial, layout);
            match server.execute(create).await {
                Ok(()) => server.execute(drop).await.and(Err(Failure::operator(failure))),
                Err(failure) => Ok(is_unfit(&failure)),
            }
        }
        _ => Ok(is_unfit(failure)),
    }
}

/// ALTER has no condition on a column's type, so one replica could undo another's wider type.
/// A table that only one of them can create serves as a lock.
async fn alter(
    server: Server<'_>,
    rules: &Rules,
    name: &str,
    found: &Layout,
    grown: &Layout,
) -> Result<(), Failure> {
    let statement = rules.alter_table(name, found, grown);
    if grown.columns.starts_with(&found.columns) {
        return run(server, "ALTER TABLE", name, statement).await;
    }
    let lock_name = format!("{name}{LOCK_SUFFIX}");
    let lock = rules.target(&lock_name);
    let unlock = || server.execute(format!("DROP TABLE IF EXISTS {lock} SYNC"));
    if let Err(failure) =
        server.execute(format!("CREATE TABLE {lock} (x UInt8) ENGINE = Null")).await
    {
        let query = format!(
            "SELECT toBool(metadata_modification_time < now() - {LOCK_SECONDS}) AS stale FROM system.tables
            WHERE database = {} AND name = {} AND engine = 'Null'",
            sql::string(&rules.database),
            sql::string(&lock_name)
        );
        match server.fetch::<serde_json::Value>(query, &[]).await?.first() {
            Some(lock) if lock["stale"] == true => unlock().await?,
            Some(_) => {}
            None => return Err(failure),
        }
        return Err(Failure::new(Cause::Passing, format!("another replica is altering {name:?}")));
    }
    let altered = async {
        let now = Definition::find(server, name).await?;
        match now.is_some_and(|table| table.columns == found.columns) {
            true => run(server, "ALTER TABLE", name, statement).await,
            false => Ok(()),
        }
    };
    altered.await.and(unlock().await)
}

async fn run(
    server: Server<'_>,
    action: &str,
    table: &str,
    statement: String,
) -> Result<(), Failure> {
    server.execute(statement).await?;
    tracing::info!(table, action, "changed a managed table");
    Ok(())
}
