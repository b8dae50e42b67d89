//! Writes a query for each table that an insert reaches.
//!
//! Each is a stack of SELECTs: the rows as they are given, then the columns that the table computes,
//! then its constraints, and last a sum of sizes, for which the server must evaluate everything.
//! A column that is left out does not exist further up, so whatever needs it is left out too.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rowmill_engine::failure::{Cause, Failure};
use rowmill_rows::columns::DefaultKind;
use rowmill_rows::sql;

use super::definitions::{self, Column, Entry, Expressions, Name};
use super::input::{self, BLOCK};
use super::probe::Probe;
use super::text;
use super::values::{Origin, Value};
use super::view::Select;
use crate::requests::{EXTERNAL_TABLE, Server, of_constraint};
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

#[derive(Default)]
pub struct Script {
    /// The external table's.
    pub structure: String,
    /// Each comes after the one that feeds it.
    pub steps: Vec<Step>,
    pub is_self_contained: bool,
}

/// One table, and the view that fills it unless it is the first.
pub struct Step {
    pub query: String,
    view: Option<String>,
    table: String,
    constraints: Vec<String>,
}

impl Step {
    pub fn violation(&self, number: u32) -> Failure {
        self.own(of_constraint(&self.constraints[number as usize - 1], &self.table))
    }

    pub fn own(&self, failure: Failure) -> Failure {
        match &self.view {
            Some(view) => failure.of_view(view),
            None => failure,
        }
    }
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
        Ok(Self { steps: writer.steps, structure, is_self_contained })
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
        let Some((rows, columns)) = self.columns(&arrival, &expressions).await? else {
            self.is_self_contained = false;
            return Ok(Vec::new());
        };

        let over_rows = |list: &str| format!("SELECT byteSize({list}) FROM ({rows})");
        // The server takes nothing but 1 for true.
        let checks = expressions.constraints.iter();
        let checks = checks.map(|(name, check)| (name, format!("ifNull(({check}) != 1, 1)")));
        let checks = self.keep(checks.collect(), over_rows).await?;
        let mut keys: Vec<_> = expressions.keys.iter().collect();
        if !expressions.indexes.is_empty() && self.probe.finds_nothing(SKIPS_INDEXES).await? {
            keys.extend(&expressions.indexes);
        }
        let keys = keys.into_iter().map(|key| ((), key.clone()));
        let keys = self.keep(keys.collect(), over_rows).await?;

        let cases = checks.iter().zip(1..).map(|((_, fails), at)| format!("{fails}, {at}, "));
        let broken = match String::from_iter(cases) {
            cases if cases.is_empty() => "0".into(),
            cases => format!("multiIf({cases}0)"),
        };
        let rows = format!("SELECT *, toUInt32({broken}) AS {BROKEN} FROM ({rows})");
        let is_kept = |column: &&&Column| {
            ![DefaultKind::Alias, DefaultKind::Ephemeral].contains(&column.default_kind)
        };
        let values = listed(columns.iter().filter(is_kept).map(|column| sql::name(&column.name)));
        let keys = listed(keys.into_iter().map(|(_, key)| key));
        self.steps.push(Step {
            // A row that breaks a constraint never gets as far as the keys.
            query: format!(
                "SELECT toUInt32({}) AS __rowmill_step, \
                 groupUniqArrayIf([{BLOCK}, {BROKEN}], {BROKEN} != 0) AS __rowmill_violations, \
                 sum(byteSize(0{values}) + {GIVEN} + if({BROKEN} = 0, byteSize(0{keys}), 0)) \
                 AS __rowmill_size FROM ({rows})",
                self.steps.len()
            ),
            view: arrival.views.last().map(|view| view.shown_name()),
            table: arrival.table.map(Entry::shown_name).unwrap_or_default(),
            constraints: checks.into_iter().map(|(name, _)| name.clone()).collect(),
        });

        let lacks_columns = columns.len() < expressions.columns.len();
        let (stored, mut onward) = (Stored { rows, columns, lacks_columns }, Vec::new());
        for view in arrival.table.iter().flat_map(|table| &table.views) {
            let next = self.through_view(view, &arrival, &stored).await?;
            self.is_self_contained &= next.is_some();
            onward.extend(next);
        }
        Ok(onward)
    }

    /// A SELECT of the table's rows, and the columns that it has.
    async fn columns<'c>(
        &mut self,
        arrival: &Arrival<'_>,
        table: &'c Expressions,
    ) -> Result<Option<(String, Vec<&'c Column>)>, Failure> {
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
        if self.probe.ask(&rows).await?.is_none() {
            return Ok(None);
        }
        let computed =
            self.keep(computed, |list| format!("SELECT *, {list} FROM ({rows})")).await?;
        let given = given.iter().filter_map(|(at, _)| *at);
        let known: BTreeSet<_> = given.chain(computed.iter().map(|(at, _)| *at)).collect();
        let list = listed(computed.into_iter().map(|(_, sql)| sql));
        let columns = known.into_iter().map(|at| &table.columns[at]).collect();
        Ok(Some((format!("SELECT *{list} FROM ({rows})"), columns)))
    }

    async fn through_view(
        &mut self,
        name: &Name,
        from: &Arrival<'a>,
        stored: &Stored<'_>,
    ) -> Result<Option<Arrival<'a>>, Failure> {
        let entries = self.entries;
        let (Some(view), Some(table)) = (entries.get(name), from.table) else { return Ok(None) };
        let sql = &view.as_select;
        self.note_dependence(sql, 1);
        let takes_all = text::takes_all_columns(sql);
        let is_exact = view.is_fed_by_inserts()
            && text::is_repeatable(sql)
            && !from.views.iter().any(|earlier| earlier.id == view.id)
            && !(takes_all && stored.lacks_columns)
            // Its definer may see other rows of another table than we do.
            && !(view.has_definer() && text::count_sources(sql) > 1);
        let select = Select::new(sql, &table.id, |name| entries.contains_key(name));
        let Some(select) = select.filter(|_| is_exact) else { return Ok(None) };

        for keeps_blocks in [true, false] {
            if keeps_blocks && !select.can_keep_blocks() {
                continue;
            }
            let source = format!("({})", select.over(&stored.read(takes_all), keeps_blocks));
            let Some(mut outputs) = self.probe.ask(&format!("DESCRIBE {source}")).await? else {
                continue;
            };
            outputs.retain(|name| name != BLOCK);
            // It would give a row here even where the view before it gives none, and it never runs.
            let any_row = format!("SELECT 1 FROM {source} LIMIT 1");
            if !from.views.is_empty() && !self.probe.finds_nothing(&any_row).await? {
                break;
            }
            return Ok(Some(Arrival {
                table: view.target().and_then(|target| entries.get(&target)),
                views: from.views.iter().copied().chain([view]).collect(),
                source,
                block: if keeps_blocks { BLOCK.into() } else { format!("toUInt32({NO_BLOCK})") },
                origin: Origin::View(outputs),
            }));
        }
        Ok(None)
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
        // The limit keeps the view's own conditions from being moved before ours.
        format!("SELECT {list} FROM ({}) WHERE {BROKEN} = 0 LIMIT {}", self.rows, i64::MAX)
    }
}

/// Each with a comma before it.
fn listed(items: impl Iterator<Item = String>) -> String {
    items.map(|item| format!(", {item}")).collect()
}
