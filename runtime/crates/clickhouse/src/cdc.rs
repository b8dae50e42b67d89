//! Corrects an upsert table from its companions, after each insert into any of them.
//!
//! A correction is a row of a higher version, derived from all that is stored. So it may be
//! repeated, and whichever insert comes last leaves the table right.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use ethnum::U256;
use rowmill_abi::declare::{
    CHANGED_AT, IS_DELETED, IS_SNAPSHOT, KEY, MOVED_FROM, Mode, OVERRIDES_UNTIL,
    RESERVED_VERSION_BITS, UNCHANGED, VERSION,
};
use rowmill_engine::failure::Failure;
use rowmill_rows::columns::PUBLISH_TIME;
use rowmill_rows::sql;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::requests::Server;
use crate::tables::{Layout, Resolver, table_name};

/// Of a version's reserved bits, these hold the time of a completion, and the rest an override's rank.
const STAMP_BITS: u32 = 56;

struct Table<'a> {
    server: Server<'a>,
    /// Quoted.
    name: String,
    layout: &'a Layout,
    /// The engine and name of the table and of each companion.
    family: &'a [(&'a str, &'a str)],
}

/// `published` holds the publish times, in milliseconds, of the messages that were just stored.
pub async fn correct(
    server: Server<'_>,
    tables: &Resolver,
    base: &str,
    published: &RangeInclusive<i64>,
) -> Result<(), Failure> {
    let database = &tables.rules.database;
    let names = [Mode::Upsert, Mode::Journal, Mode::Truncations].map(|mode| table_name(base, mode));
    if !names[1..].iter().any(|companion| tables.found.contains_key(companion)) {
        return Ok(());
    }
    let family = engines(server, database, &names).await?;
    let family: Vec<_> = family.iter().map(|(engine, name)| (&**engine, &**name)).collect();
    let find = |mode| {
        let name = table_name(base, mode);
        let layout = tables.found.get(&name)?;
        Some(Table { server, name: sql::table(database, &name), layout, family: &family })
    };
    let Some(table) = find(Mode::Upsert).filter(|table| table.layout.mode == Mode::Upsert) else {
        return Ok(());
    };
    let [journal, truncations] = [Mode::Journal, Mode::Truncations].map(|mode| {
        find(mode).filter(|Table { layout, .. }| {
            layout.comment == table.layout.comment
                || layout.is_managed() && !table.layout.is_managed()
        })
    });
    if let Some(journal) = &journal {
        let [first, last] = [published.start(), published.end()]
            .map(|millis| format!("fromUnixTimestamp64Milli(toInt64({millis}), 'UTC')"));
        table.override_snapshots(journal, &first).await?;
        let touched = format!(
            "(SELECT {KEY} FROM {} WHERE {PUBLISH_TIME} BETWEEN {first} AND {last})",
            journal.name
        );
        table.complete_partial_rows(journal, &touched).await?;
    }
    match &truncations {
        Some(truncations) => table.truncate(truncations).await,
        None => Ok(()),
    }
}

/// The engine and quoted name of each table. A database or a server's default can make one replicated.
async fn engines(
    server: Server<'_>,
    database: &str,
    names: &[String],
) -> Result<Vec<(String, String)>, Failure> {
    #[derive(Deserialize)]
    struct Found {
        engine: String,
        name: String,
    }
    let query = format!(
        "SELECT engine, name FROM system.tables WHERE database = {} AND name IN ({})",
        sql::string(database),
        names.iter().map(|name| sql::string(name)).collect::<Vec<_>>().join(", ")
    );
    let found = server.fetch::<Found>(query, &[]).await?.into_iter();
    Ok(found.map(|table| (table.engine, sql::table(database, &table.name))).collect())
}

impl Table<'_> {
    /// Each statement catches up anew, or a completion could have seen less than an earlier stamp's.
    async fn query<T: serde::de::DeserializeOwned>(
        &self,
        query: String,
    ) -> Result<Vec<T>, Failure> {
        self.server.fetch_current(self.family, query, &[]).await
    }

    /// Inserts a value for each column that `source` has too.
    async fn insert(
        &self,
        source: &Self,
        value: impl Fn(&str) -> String,
        from: &str,
    ) -> Result<(), Failure> {
        let columns = || self.layout.stored().filter(|name| source.layout.column(name).is_some());
        let values = columns().map(value).collect::<Vec<_>>().join(", ");
        let statement =
            format!("INSERT INTO {} ({}) SELECT {values} {from}", self.name, sql::names(columns()));
        self.query::<IgnoredAny>(statement).await.map(drop)
    }

    /// Marks as deleted every row from before the last truncation.
    async fn truncate(&self, truncations: &Self) -> Result<(), Failure> {
        let (table, key) = (&self.name, sql::names(&self.layout.key));
        let last =
            |column| format!("(SELECT argMax({column}, {VERSION}) FROM {})", truncations.name);
        let value = |name: &str| match name {
            VERSION => last(VERSION),
            CHANGED_AT => last(CHANGED_AT),
            IS_DELETED => "1".into(),
            IS_SNAPSHOT => "false".into(),
            _ => sql::name(name),
        };
        // The inner query lets the index on the version spare FINAL most of the table.
        let is_older = format!("{VERSION} < {} AND NOT {IS_DELETED}", last(VERSION));
        let from = format!(
            "FROM {table} FINAL WHERE {is_older} AND ({key}) IN (SELECT {key} FROM {table} WHERE {is_older})"
        );
        self.insert(self, value, &from).await
    }

    /// Writes the rows that claim to follow a snapshot again, just above the snapshot's version.
    async fn override_snapshots(&self, journal: &Self, publish_time: &str) -> Result<(), Failure> {
        if [IS_SNAPSHOT, CHANGED_AT].iter().any(|name| self.layout.column(name).is_none()) {
            return Ok(());
        }
        let key = sql::names(&self.layout.key);
        let claims = format!("FROM {} WHERE {OVERRIDES_UNTIL} IS NOT NULL", journal.name);
        let [step, reserved] = [STAMP_BITS, RESERVED_VERSION_BITS]
            .map(|bits| format!("toUInt256('{}')", U256::ONE << bits));
        let from = format!(
            "FROM (
                SELECT *, row_number() OVER (PARTITION BY {KEY} ORDER BY {VERSION}) AS _rowmill_rank,
                    count() OVER (PARTITION BY {KEY}) AS _rowmill_count
                FROM (SELECT * {claims} LIMIT 1 BY {KEY}, {VERSION})
            ) AS claims
            INNER JOIN (
                SELECT {key}, max({VERSION}) AS _rowmill_top, intDiv(_rowmill_top, {reserved}) * {reserved} AS _rowmill_floor,
                    argMax({CHANGED_AT}, {VERSION}) AS _rowmill_time
                FROM {table} WHERE ({key}) IN (SELECT {key} {claims})
                GROUP BY {key}
                HAVING argMax({IS_SNAPSHOT}, {VERSION}) OR _rowmill_top >= _rowmill_floor + {step}
            ) AS newest USING ({key})
            WHERE {VERSION} < _rowmill_floor AND _rowmill_time < {OVERRIDES_UNTIL}
                AND _rowmill_top < _rowmill_floor + _rowmill_count * {step}",
            table = self.name,
        );
        let value = |name: &str| match name {
            VERSION => format!("_rowmill_floor + _rowmill_rank * {step}"),
            OVERRIDES_UNTIL => "NULL".into(),
            PUBLISH_TIME => publish_time.into(),
            _ => sql::name(name),
        };
        if self.query::<IgnoredAny>(format!("SELECT 1 {from} LIMIT 1")).await?.is_empty() {
            return Ok(());
        }
        // The table last, as it records that this was done.
        journal.insert(journal, value, &from).await?;
        self.insert(journal, value, &from).await
    }

    /// Gives each column that a key's newest row left unchanged the last value that it was given.
    async fn complete_partial_rows(&self, journal: &Self, touched: &str) -> Result<(), Failure> {
        #[derive(Deserialize)]
        struct Found {
            stamp: i64,
            keys: Vec<String>,
            moves: Vec<Move>,
        }
        // A later stamp has seen more, so its completion wins.
        let query = format!(
            "SELECT toUnixTimestamp64Micro(now64(6)) AS stamp,
                (SELECT groupUniqArray({KEY}) FROM {name} WHERE {KEY} IN {touched} AND notEmpty({UNCHANGED})) AS keys,
                (SELECT groupUniqArray([{KEY}, {MOVED_FROM}, toString({VERSION}), toString(toBool({MOVED_FROM} IN {touched}))])
                    FROM {name} WHERE {MOVED_FROM} != '') AS moves",
            name = journal.name
        );
        let Some(Found { stamp, keys, moves }) = self.query(query).await?.pop() else {
            return Ok(());
        };
        let spans = lineages(keys, &moves);
        if spans.is_empty() {
            return Ok(());
        }
        let value = |name: &str| match name {
            VERSION => format!("max({VERSION}) + {stamp}"),
            UNCHANGED => format!("groupArrayIntersectIf({UNCHANGED}, NOT {IS_DELETED})"),
            _ => format!(
                "tupleElement(argMaxIf(tuple({}), {VERSION}, NOT {IS_DELETED} AND NOT has({UNCHANGED}, {})), 1)",
                sql::name(name),
                sql::string(name)
            ),
        };
        let spans = sql::json(&spans);
        let spans = format!(
            "SELECT arrayJoin(JSONExtract({spans}, 'Array(Array(String))')) AS _rowmill_span"
        );
        let from = format!(
            "FROM (SELECT * FROM {name} WHERE {KEY} IN (SELECT _rowmill_span[2] FROM ({spans}))) AS versions
            INNER JOIN ({spans}) AS spans ON {KEY} = _rowmill_span[2]
            WHERE {VERSION} >= toUInt256(_rowmill_span[3]) AND {VERSION} < toUInt256(_rowmill_span[4])
            GROUP BY _rowmill_span[1]
            HAVING notEmpty(argMax({UNCHANGED}, {VERSION})) AND NOT argMax({IS_DELETED}, {VERSION})",
            name = journal.name
        );
        self.insert(journal, value, &from).await
    }
}

/// A row's new key, its old key, its version, and whether the old key was just written.
#[derive(Deserialize)]
struct Move(String, String, String, String);

/// Where the earlier versions of each affected row are: its key, a key that it had, and the
/// versions from and until which it had that.
fn lineages(keys: Vec<String>, moves: &[Move]) -> Vec<[String; 4]> {
    let (mut into, mut out_of) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    let mut waiting: Vec<_> = keys.iter().collect();
    for Move(key, old_key, version, is_touched) in moves {
        into.insert((key, version.parse().unwrap_or(U256::ZERO)), old_key);
        out_of.entry(old_key).or_default().push(key);
        waiting.extend((is_touched == "true").then_some(key));
    }
    let (mut seen, mut spans) = (BTreeSet::new(), Vec::new());
    while let Some(row) = waiting.pop() {
        if !seen.insert(row) {
            continue;
        }
        waiting.extend(out_of.get(row).into_iter().flatten());
        let mut next = Some((row, U256::MAX));
        while let Some((key, until)) = next {
            let moved = into.range((key, U256::ZERO)..(key, until)).next_back();
            next = moved.map(|((_, version), old_key)| (*old_key, *version));
            let from = next.map_or(U256::ZERO, |(_, version)| version);
            spans.push([row.clone(), key.clone(), from.to_string(), until.to_string()]);
        }
    }
    spans
}
