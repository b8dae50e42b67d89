//! Writes a query for each table that an insert reaches.
//!
//! Each is a stack of SELECTs: the rows as they are given, then the columns that the table computes,
//! then its constraints, and last a sum of sizes, for which the server must evaluate everything.
//! A column that is left out does not exist further up, so whatever needs it is left out too.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rowmill_engine::failure::{Cause, Failure};
use rowmill_rows::columns::DefaultKind;
use rowmill_rows::sql;

use super::definitions::{self, Column, Entry, Expressions, Name, PARTITION_KEY, SORTING_KEY};
use super::input::{self, BLOCK};
use super::probe::Probe;
use super::rules::{Part, Rule};
use super::step::Step;
use super::text;
use super::values::{Origin, Value};
use super::view::Select;
use crate::requests::{EXTERNAL_TABLE, Server};
use crate::table::Table;

/// In place of a block's position, for a row that a view may have made out of several.
pub const NO_BLOCK: u32 = u32::MAX;

/// The number, from 1, of the first constraint that a row breaks, or 0.
const BROKEN: &str = "__rowmill_broken";
/// The size of what a view gives, whether or not its table takes it.
const GIVEN: &str = "__rowmill_given";

const SKIPS_INDEXES: &str = "SELECT name FROM system.settings
    WHERE name = 'materialize_skip_indexes_on_insert' AND value IN ('0', 'false')
        OR name = 'exclude_materialize_skip_indexes_on_insert' AND value != ''";

const SKIPS_MERGING: &str = "SELECT name FROM system.settings WHERE name = 'optimize_on_insert' AND value IN ('0', 'false')";
/// From this version on, a view that names its table again is known to read the insert's rows.
const IS_BEFORE_26_7: &str = "SELECT version() AS name
    WHERE arrayMap(part -> toUInt32OrZero(part), splitByChar('.', version())) < [26, 7]";
const MOST_ROWS_READ: &str = "SELECT toString(getSetting('max_rows_to_read')) AS name";
const MOST_PARTITIONS: &str = "if(getSetting('throw_on_max_partitions_per_insert_block'), \
    getSetting('max_partitions_per_insert_block'), 0)";

#[derive(Default)]
pub struct Script {
    /// The external table's.
    pub structure: String,
    /// Each comes after the one that feeds it.
    pub steps: Vec<Step>,
    pub is_self_contained: bool,
    /// A limit that views are held to, though a SELECT of an external table is not.
    pub most_rows_read: Option<u64>,
}

/// Rows on their way into a table.
struct Arrival<'a> {
    /// `None` if it is hidden.
    table: Option<&'a Entry>,
    /// The views that they came through.
    views: Vec<&'a Entry>,
    /// What follows FROM.
    source: String,
    /// An expression on the source.
    block: String,
    origin: Origin<'a>,
}

/// The rows that a table passes on to its views.
struct Stored<'a> {
    /// A SELECT that has `BROKEN`.
    rows: String,
    columns: Vec<&'a Column>,
    lacks_columns: bool,
}

struct Writer<'a> {
    probe: Probe<'a>,
    entries: &'a BTreeMap<Name, Entry>,
    steps: Vec<Step>,
    is_self_contained: bool,
    functions: BTreeSet<String>,
}

impl Script {
    pub async fn write(server: Server<'_>, table: &Table) -> Result<Self, Failure> {
        let name = [server.client.database.clone(), table.definition.name.clone()];
        let entries = match definitions::fetch(server, &name, &table.memo).await {
            Err(failure) if failure.cause == Cause::Passing => return Err(failure),
            entries => entries.unwrap_or_default(),
        };
        let Some(entry) = entries.get(&name) else { return Ok(Self::default()) };
        let sent = input::needed_columns(&table.plan, entry, &entries);
        let structure = input::structure(&sent);
        let mut writer = Writer {
            probe: Probe { server, memo: &table.memo, structure: &structure },
            entries: &entries,
            steps: Vec::new(),
            is_self_contained: true,
            functions: BTreeSet::new(),
        };
        let mut open = VecDeque::from([Arrival {
            table: Some(entry),
            views: Vec::new(),
            source: EXTERNAL_TABLE.into(),
            block: BLOCK.into(),
            origin: Origin::Insert(&sent),
        }]);
        while let Some(arrival) = open.pop_front() {
            open.extend(writer.add_step(arrival).await?);
        }
        let is_self_contained = writer.is_self_contained && writer.calls_only_built_ins().await?;
        let mut most_rows_read = None;
        if writer.readers(entry) > 0 {
            let limit = writer.probe.ask(MOST_ROWS_READ).await?.unwrap_or_default();
            most_rows_read = limit.first().and_then(|it| it.parse().ok()).filter(|it| *it > 0);
        }
        Ok(Self { steps: writer.steps, structure, is_self_contained, most_rows_read })
    }
}

impl<'a> Writer<'a> {
    /// Returns what the table's views make of the rows.
    async fn add_step(&mut self, arrival: Arrival<'a>) -> Result<Vec<Arrival<'a>>, Failure> {
        let expressions = arrival.table.and_then(Entry::expressions);
        self.is_self_contained &=
            expressions.is_some() && arrival.table.is_some_and(Entry::keeps_rows_itself);
        let expressions = expressions.unwrap_or_default();
        expressions.texts().for_each(|sql| self.note_dependence(sql, 0));
        let view = arrival.views.last().map(|view| view.shown_name());
        let table = arrival.table.map(Entry::shown_name).unwrap_or_default();
        let (rows, columns) = match self.columns(&arrival, &expressions).await? {
            Ok(found) => found,
            Err(reason) => {
                self.give_up(view.as_ref().unwrap_or(&table), &reason);
                return Ok(Vec::new());
            }
        };

        let over_rows = |list: &str| format!("SELECT byteSize({list}) FROM ({rows})");
        let mut checks = Vec::new();
        for check in &expressions.checks {
            if self.is_enforced(&check.rule, arrival.table).await? {
                checks.push((&check.rule, check.fails.clone()));
            }
        }
        let checks = self.keep(checks, over_rows).await?;
        let mut keys: Vec<_> = expressions.keys.iter().collect();
        if !expressions.indexes.is_empty() && self.probe.finds_nothing(SKIPS_INDEXES).await? {
            keys.extend(&expressions.indexes);
        }
        let keys = keys.into_iter().map(|key| (key, key.sql.clone()));
        let keys = self.keep(keys.collect(), over_rows).await?;

        let cases = checks.iter().zip(1..).map(|((_, fails), at)| format!("{fails}, {at}, "));
        let broken = match String::from_iter(cases) {
            cases if cases.is_empty() => "0".into(),
            cases => format!("multiIf({cases}0)"),
        };
        let rows = format!("SELECT *, toUInt32({broken}) AS {BROKEN} FROM ({rows})");
        let kept = || columns.iter().filter(|column| column.is_stored());
        let values = listed(kept().map(|column| sql::name(&column.name)));
        let keys_of = |owner: &str| {
            listed(keys.iter().filter(|(key, _)| key.owner == owner).map(|(_, sql)| sql.clone()))
        };
        // A row that breaks a constraint never gets as far as the keys.
        let size_of = |list: &str| format!("if({BROKEN} = 0, byteSize(0{list}), 0)");
        let size = size_of(&listed(keys.iter().map(|(_, sql)| sql.clone())));
        // The table itself refuses too many partitions before anything is written.
        let scattered = match keys_of(PARTITION_KEY) {
            key if key.is_empty() || view.is_none() => "0".into(),
            key => format!(
                "{MOST_PARTITIONS} BETWEEN 1 AND \
                 uniqExactIf(if({BROKEN} = 0, toString(tuple(0{key})), ''), {BROKEN} = 0) - 1"
            ),
        };

        // The server counts the insert's rows, and each view's reading of its table's.
        let reads = u64::from(view.is_none()) + arrival.table.map_or(0, |it| self.readers(it));

        // What the view itself throws has no other owner.
        let mut parts = vec![Part { owner: String::new(), sql: GIVEN.into() }];
        parts.extend(kept().filter(|it| view.is_some() || !it.default.is_empty()).map(|column| {
            let sql = sql::name(&column.name);
            Part { owner: format!("the column {sql}"), sql }
        }));
        parts
            .extend(checks.iter().map(|(rule, sql)| Part { owner: rule.name(), sql: sql.clone() }));
        parts.extend(keys.iter().map(|(key, sql)| Part {
            owner: key.owner.clone(),
            sql: size_of(&format!(", {sql}")),
        }));
        self.steps.push(Step {
            query: format!(
                "SELECT toUInt32({}) AS __rowmill_step, \
                 groupUniqArrayIf([{BLOCK}, {BROKEN}], {BROKEN} != 0) AS __rowmill_violations, \
                 toUInt8({scattered}) AS __rowmill_scattered, \
                 countIf({BROKEN} = 0) * {reads} AS __rowmill_read, \
                 sum(byteSize(0{values}) + {GIVEN} + {size}) AS __rowmill_size FROM ({rows})",
                self.steps.len()
            ),
            view: view.clone(),
            table,
            rules: checks.iter().map(|(rule, _)| (*rule).clone()).collect(),
            rows: rows.clone(),
            parts,
            owner: None,
        });
        if let Some(table) = arrival.table {
            let key = keys_of(PARTITION_KEY) + &keys_of(SORTING_KEY);
            self.add_projections(table, view, &expressions, &rows, &key).await?;
        }

        let lacks_columns = columns.len() < expressions.columns.len();
        let (stored, mut onward) = (Stored { rows, columns, lacks_columns }, Vec::new());
        for view in arrival.table.iter().flat_map(|table| &table.views) {
            match self.through_view(view, &arrival, &stored).await? {
                Ok(next) => onward.push(next),
                // No insert runs it, so there is nothing to warn of.
                Err(_) if self.entries.get(view).is_some_and(|it| !it.is_fed_by_inserts()) => {
                    self.is_self_contained = false;
                }
                Err(reason) => self.give_up(&definitions::shown(view), &reason),
            }
        }
        Ok(onward)
    }

    /// `key` lists the parts of the table's keys.
    async fn add_projections(
        &mut self,
        table: &Entry,
        view: Option<String>,
        expressions: &Expressions,
        rows: &str,
        key: &str,
    ) -> Result<(), Failure> {
        if expressions.projections.is_empty()
            || !self.is_left_on(table, "materialize_projections_on_insert").await?
        {
            return Ok(());
        }
        // A projection sees the rows after the engine has merged them.
        let survives = match table.family() {
            "MergeTree" => String::new(),
            "ReplacingMergeTree" => {
                format!("QUALIFY count() OVER (PARTITION BY tuple(0{key})) = 1")
            }
            _ => return Ok(()),
        };
        let rows = format!("SELECT * FROM ({}) {survives} LIMIT {}", unbroken("*", rows), i64::MAX);
        for projection in &expressions.projections {
            let query = format!(
                "SELECT toUInt32({}) AS __rowmill_step, \
                 CAST([], 'Array(Array(UInt32))') AS __rowmill_violations, \
                 toUInt8(0) AS __rowmill_scattered, toUInt64(0) AS __rowmill_read, \
                 sum(byteSize(0, *)) AS __rowmill_size FROM ({})",
                self.steps.len(),
                projection.over(&rows)
            );
            if !text::is_repeatable(&projection.part.sql) || self.probe.ask(&query).await?.is_err()
            {
                self.is_self_contained = false;
                continue;
            }
            self.steps.push(Step {
                query,
                view: view.clone(),
                table: table.shown_name(),
                rules: Vec::new(),
                rows: String::new(),
                parts: Vec::new(),
                owner: Some(projection.part.owner.clone()),
            });
        }
        Ok(())
    }

    async fn is_enforced(&self, rule: &Rule, table: Option<&Entry>) -> Result<bool, Failure> {
        const ADDS_CONSTRAINT: &str = "add_implicit_sign_column_constraint_for_collapsing_engine";
        let Some(table) = table else { return Ok(false) };
        match rule {
            Rule::Constraint(_) => Ok(true),
            Rule::ImplicitSign => Ok(table.switch(ADDS_CONSTRAINT) == Some(true)),
            Rule::Sign(_) | Rule::IsDeleted(_) => self.probe.finds_nothing(SKIPS_MERGING).await,
            Rule::Nested(_) if !table.engine.ends_with("MergeTree") => Ok(true),
            Rule::Nested(_) => self.is_left_on(table, "share_nested_offsets").await,
        }
    }

    /// Of a MergeTree's setting that is on by default. Not every user may read the server's own.
    async fn is_left_on(&self, table: &Entry, setting: &str) -> Result<bool, Failure> {
        if let Some(is_on) = table.switch(setting) {
            return Ok(is_on);
        }
        let query = format!(
            "SELECT name FROM system.merge_tree_settings \
             WHERE name = '{setting}' AND value IN ('0', 'false')"
        );
        Ok(self.probe.ask(&query).await?.unwrap_or_default().is_empty())
    }

    /// How many views read the table's new rows under this user's limits.
    fn readers(&self, table: &Entry) -> u64 {
        let views = table.views.iter().filter_map(|view| self.entries.get(view));
        views.filter(|view| view.is_fed_by_inserts() && !view.has_definer()).count() as u64
    }

    fn give_up(&mut self, name: &str, reason: &str) {
        self.is_self_contained = false;
        self.probe.memo.note_unrehearsed(name, reason);
    }

    /// A SELECT of the table's rows and the columns that it has, or why there is none.
    async fn columns<'c>(
        &mut self,
        arrival: &Arrival<'_>,
        table: &'c Expressions,
    ) -> Result<Result<(String, Vec<&'c Column>), String>, Failure> {
        let (mut given, mut computed) = (Vec::new(), Vec::new());
        for (at, column) in table.columns.iter().enumerate() {
            let name = sql::name(&column.name);
            let cast = |value: &str| format!("_CAST({value}, {})", sql::string(&column.kind));
            match arrival.origin.value(column, table) {
                None => {}
                Some(Value::Unknown) => self.is_self_contained = false,
                Some(Value::Given(value)) => {
                    given.push((Some(at), format!("{} AS {name}", cast(&value))));
                }
                Some(Value::Computed(value)) => {
                    computed.push((at, format!("{} AS {name}", cast(&value))));
                }
                Some(Value::Either { asks, given: value, computed: default }) => {
                    let (flag, sent) = (format!("__rowmill_asks_{at}"), format!("__rowmill_{at}"));
                    given.push((None, format!("{asks} AS {flag}, {} AS {sent}", cast(&value))));
                    let either = format!("if({flag}, {}, {sent})", cast(&default));
                    computed.push((at, format!("{} AS {name}", cast(&either))));
                }
            }
        }
        let outputs = match &arrival.origin {
            Origin::Insert(_) => String::new(),
            Origin::View(outputs) => listed(outputs.iter().map(|name| sql::name(name))),
        };
        let Arrival { source, block, .. } = arrival;
        let head = format!("SELECT {block} AS {BLOCK}, byteSize(0{outputs}) AS {GIVEN}");
        let given = self.keep(given, |list| format!("{head}, {list} FROM {source}")).await?;
        let list = listed(given.iter().map(|(_, sql)| sql.clone()));
        let rows = format!("{head}{list} FROM {source}");
        if let Err(reason) = self.probe.ask(&rows).await? {
            return Ok(Err(reason));
        }
        let computed =
            self.keep(computed, |list| format!("SELECT *, {list} FROM ({rows})")).await?;
        let given = given.iter().filter_map(|(at, _)| *at);
        let known: BTreeSet<_> = given.chain(computed.iter().map(|(at, _)| *at)).collect();
        let list = listed(computed.into_iter().map(|(_, sql)| sql));
        let columns = known.into_iter().map(|at| &table.columns[at]).collect();
        Ok(Ok((format!("SELECT *{list} FROM ({rows})"), columns)))
    }

    /// Or why the view cannot be rehearsed.
    async fn through_view(
        &mut self,
        name: &Name,
        from: &Arrival<'a>,
        stored: &Stored<'_>,
    ) -> Result<Result<Arrival<'a>, String>, Failure> {
        let entries = self.entries;
        let (Some(view), Some(table)) = (entries.get(name), from.table) else {
            return Ok(Err("the user may not see its definition".into()));
        };
        let sql = &view.as_select;
        self.note_dependence(sql, 1);
        let takes_all = text::takes_all_columns(sql);
        let Some(select) = Select::new(sql, &table.id, |name| entries.contains_key(name)) else {
            return Ok(Err("it reads a table that the same insert fills".into()));
        };
        let is_unsure = select.reads() > 1 && !self.probe.finds_nothing(IS_BEFORE_26_7).await?;
        let obstacles = [
            (!view.is_fed_by_inserts(), "no insert runs it"),
            (
                !text::is_repeatable(sql),
                "it has a hidden key, or a function that a SELECT cannot repeat",
            ),
            (from.views.iter().any(|earlier| earlier.id == view.id), "it feeds itself"),
            (takes_all && stored.lacks_columns, "it takes all columns, and one cannot be computed"),
            (
                view.has_definer() && text::count_sources(sql) > select.reads(),
                "its definer may see other rows of another table than this user does",
            ),
            (is_unsure, "it reads its table twice, on a server before 26.7"),
        ];
        if let Some((_, reason)) = obstacles.into_iter().find(|(applies, _)| *applies) {
            return Ok(Err(reason.into()));
        }

        let mut reason = String::new();
        for keeps_blocks in [true, false] {
            if keeps_blocks && !select.can_keep_blocks() {
                continue;
            }
            let source = format!("({})", select.over(&stored.read(takes_all), keeps_blocks));
            let mut outputs = match self.probe.ask(&format!("DESCRIBE {source}")).await? {
                Ok(outputs) => outputs,
                Err(refusal) => {
                    reason = refusal;
                    continue;
                }
            };
            outputs.retain(|name| name != BLOCK);
            // It would give a row here even where the view before it gives none, and it never runs.
            let any_row = format!("SELECT 1 FROM {source} LIMIT 1");
            if !from.views.is_empty() {
                match self.probe.ask(&any_row).await? {
                    Ok(rows) if rows.is_empty() => {}
                    Ok(_) => {
                        return Ok(Err("it follows a view, and makes a row out of none".into()));
                    }
                    Err(reason) => return Ok(Err(reason)),
                }
            }
            return Ok(Ok(Arrival {
                table: view.target().and_then(|target| entries.get(&target)),
                views: from.views.iter().copied().chain([view]).collect(),
                source,
                block: if keeps_blocks { BLOCK.into() } else { format!("toUInt32({NO_BLOCK})") },
                origin: Origin::View(outputs),
            }));
        }
        Ok(Err(reason))
    }

    /// Those of `parts` whose SQL can be evaluated exactly in `query`.
    async fn keep<T>(
        &mut self,
        mut parts: Vec<(T, String)>,
        query: impl Fn(&str) -> String,
    ) -> Result<Vec<(T, String)>, Failure> {
        let count = parts.len();
        parts.retain(|(_, sql)| text::is_repeatable(sql));
        let texts: Vec<_> = parts.iter().map(|(_, sql)| sql.as_str()).collect();
        let accepted = self.probe.accepted(&texts, query).await?;
        self.is_self_contained &= accepted.len() == count;
        let parts = parts.into_iter().enumerate();
        Ok(parts.filter(|(at, _)| accepted.binary_search(at).is_ok()).map(|(_, it)| it).collect())
    }

    fn note_dependence(&mut self, sql: &str, own_sources: usize) {
        self.is_self_contained &=
            text::count_sources(sql) <= own_sources && !text::calls_a_reader(sql);
        self.functions.extend(text::functions(sql));
    }

    /// A user's function may be a program, or call anything.
    async fn calls_only_built_ins(&self) -> Result<bool, Failure> {
        let names = listed(self.functions.iter().map(|name| sql::string(name)));
        let query = format!(
            "SELECT name FROM system.functions WHERE origin != 'System' AND name IN (''{names})"
        );
        Ok(self.functions.is_empty() || self.probe.finds_nothing(&query).await?)
    }
}

impl Stored<'_> {
    /// The SELECT that a view reads in place of the table.
    fn read(&self, takes_all: bool) -> String {
        let is_seen = |column: &&&Column| match column.default_kind {
            DefaultKind::None | DefaultKind::Default => true,
            DefaultKind::Materialized | DefaultKind::Alias => !takes_all,
            DefaultKind::Ephemeral => false,
        };
        let columns = self.columns.iter().filter(is_seen).map(|column| column.name.as_str());
        let list = sql::names(columns.chain((!takes_all).then_some(BLOCK)));
        unbroken(&list, &self.rows)
    }
}

/// The limit keeps the conditions of whatever reads it from being moved before ours.
fn unbroken(list: &str, rows: &str) -> String {
    format!("SELECT {list} FROM ({rows}) WHERE {BROKEN} = 0 LIMIT {}", i64::MAX)
}

/// Each with a comma before it.
fn listed(items: impl Iterator<Item = String>) -> String {
    items.map(|item| format!(", {item}")).collect()
}
