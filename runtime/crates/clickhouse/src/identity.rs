//! Asks a table which rows it already holds. A row is (publish time, message id, row index).

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use rowmill_engine::failure::Failure;
use rowmill_engine::store::HeldRows;
use rowmill_rows::columns::{MESSAGE_ID, PUBLISH_TIME, ROW_INDEX};
use rowmill_rows::message::Message;
use rowmill_rows::sql;
use rowmill_rows::types::Type;
use serde::Deserialize;

use crate::definition::Definition;
use crate::requests::Server;

/// Engines in which a row that is found was really stored as it reads. Summing and the like merge them.
const KEEP_ROWS: [&str; 7] =
    ["MergeTree", "ReplacingMergeTree", "Distributed", "Memory", "Log", "TinyLog", "StripeLog"];

/// The most messages that the cheap question may list.
const GLANCE_LIMIT: usize = 2000;
/// After it has found more, so many batches go without it.
const GLANCES_SKIPPED: u32 = 20;

#[derive(Deserialize)]
struct Found {
    #[serde(rename = "_rowmill_ticks")]
    ticks: i64,
    #[serde(rename = "_rowmill_id")]
    id: String,
    #[serde(rename = "_rowmill_rows")]
    rows: Vec<u32>,
}

#[derive(Debug)]
pub struct Identity {
    /// The type of `_publish_time`, and the nanoseconds in one of its ticks.
    time_type: String,
    tick_nanos: i64,
    glances_to_skip: AtomicU32,
}

impl Identity {
    pub fn of(table: &Definition) -> Option<Self> {
        let kind = |name: &str| {
            let column =
                table.columns.iter().find(|column| column.name == name && column.is_stored());
            column.map(|column| &column.kind)
        };
        let time_type = kind(PUBLISH_TIME)?;
        let digits = match time_type {
            Type::DateTime { .. } => 0,
            Type::DateTime64 { digits, .. } => u32::from(*digits),
            _ => return None,
        };
        let is_usable = kind(MESSAGE_ID)?.holds_text()
            && kind(ROW_INDEX)?.any(|kind| matches!(kind, Type::Integer { .. }))
            && KEEP_ROWS.contains(&table.family());
        is_usable.then(|| Self {
            time_type: time_type.to_string(),
            tick_nanos: 10_i64.pow(9 - digits),
            glances_to_skip: AtomicU32::new(0),
        })
    }

    /// Each of `messages` that has rows in the table, by its position, with those rows' indexes in order.
    pub async fn held_rows(
        &self,
        server: Server<'_>,
        definition: &Definition,
        messages: &[&Message],
    ) -> Result<Vec<HeldRows>, Failure> {
        let name = sql::table(&server.client.database, &definition.name);
        let table = (definition.engine.as_str(), name.as_str());
        let ticks = |message: &Message| message.publish_time_nanos.div_euclid(self.tick_nanos);
        let mut times: Vec<_> = messages.iter().map(|message| ticks(message)).collect();
        times.dedup();
        times.sort_unstable();
        times.dedup();
        let ids: Vec<_> =
            messages.iter().map(|message| String::from_utf8_lossy(&message.id)).collect();
        let (Some(least), Some(greatest)) = (ids.iter().min(), ids.iter().max()) else {
            return Ok(Vec::new());
        };
        // The ids are two thirds of a question's cost, and few other messages share a batch's
        // times. So it is first asked without them, unless other replicas have lately crowded it.
        let mut glanced = None;
        if self.glances_to_skip.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err()
        {
            let ids = format!("BETWEEN {} AND {}", sql::string(least), sql::string(greatest));
            let query = self.query(&name, &times, &ids);
            let found = ask(server, table, format!("{query} LIMIT {GLANCE_LIMIT}")).await?;
            match found.len() < GLANCE_LIMIT {
                true => glanced = Some(found),
                false => self.glances_to_skip.store(GLANCES_SKIPPED, Relaxed),
            }
        }
        let found = match glanced {
            Some(found) => found,
            None => {
                // As a constant, the list would be copied at each step of the query's analysis.
                let ids = format!(
                    "IN (SELECT arrayJoin(JSONExtract(materialize({}), 'Array(String)')))",
                    sql::json(&ids)
                );
                ask(server, table, self.query(&name, &times, &ids)).await?
            }
        };
        if found.is_empty() {
            return Ok(Vec::new());
        }
        let found: HashMap<_, _> =
            found.iter().map(|row| ((row.ticks, row.id.as_bytes()), &row.rows)).collect();
        let rows = |(position, message): (usize, &&Message)| {
            Some((position, found.get(&(ticks(message), &*message.id))?.to_vec()))
        };
        Ok(messages.iter().enumerate().filter_map(rows).collect())
    }

    /// The exact times keep the cost with the batch, however far apart they lie. A list is one
    /// string, which the server parses much faster than as many literals.
    fn query(&self, table: &str, times: &[i64], test_of_id: &str) -> String {
        format!(
            "SELECT reinterpretAsInt64({PUBLISH_TIME}) AS _rowmill_ticks, toString({MESSAGE_ID}) AS _rowmill_id,
                arraySort(groupUniqArray({ROW_INDEX})) AS _rowmill_rows
            FROM {table}
            WHERE {PUBLISH_TIME} IN (SELECT reinterpret(arrayJoin(JSONExtract({times}, 'Array(Int64)')), {time_type}))
                AND {MESSAGE_ID} {test_of_id}
            GROUP BY _rowmill_ticks, _rowmill_id",
            times = sql::json(&times),
            time_type = sql::string(&self.time_type),
        )
    }
}

async fn ask(
    server: Server<'_>,
    table: (&str, &str),
    query: String,
) -> Result<Vec<Found>, Failure> {
    const CHEAP: &[(&str, &str)] = &[
        // With these, no projection serves a part that has an UPDATE or DELETE pending. A row
        // that was stored counts, whatever has been done to it since.
        ("apply_patch_parts", "0"),
        ("apply_mutations_on_fly", "0"),
        // No question is asked twice.
        ("use_query_condition_cache", "0"),
    ];
    let time_limit = server.client.insert_timeout.as_secs().to_string();
    // Or questions that we have given up on would pile up in the server.
    let mut settings = vec![("max_execution_time", time_limit.as_str())];
    settings.extend(server.profile().await?.changes(CHEAP));
    server.fetch_current(&[table], query, &settings).await
}
