//! Asks a table which rows it already holds. A row is (publish time, message id, row index).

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

#[derive(Debug)]
pub struct Identity {
    /// The type of `_publish_time`, and the nanoseconds in one of its ticks.
    time_type: String,
    tick_nanos: i64,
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
        is_usable
            .then(|| Self { time_type: time_type.to_string(), tick_nanos: 10_i64.pow(9 - digits) })
    }

    /// Each of `messages` that has rows in the table, by its position, with those rows' indexes in order.
    pub async fn held_rows(
        &self,
        server: Server<'_>,
        definition: &Definition,
        messages: &[&Message],
    ) -> Result<Vec<HeldRows>, Failure> {
        #[derive(Deserialize)]
        struct Found {
            ticks: i64,
            id: String,
            rows: Vec<u32>,
        }
        let Self { time_type, tick_nanos } = self;
        let table = &sql::table(&server.client.database, &definition.name);
        // A replica that lags would answer "not there".
        if let Some(sync) = definition.sync_statement(table) {
            server.execute(sync).await?;
        }
        let ticks = |message: &Message| message.publish_time_nanos.div_euclid(*tick_nanos);
        let mut times: Vec<_> = messages.iter().map(|message| ticks(message)).collect();
        times.dedup();
        times.sort_unstable();
        times.dedup();
        let ids: Vec<_> =
            messages.iter().map(|message| String::from_utf8_lossy(&message.id)).collect();
        // The exact times keep the cost with the batch, however far apart they lie. Each list
        // is one string, which the server parses much faster than as many literals.
        let query = format!(
            "SELECT reinterpretAsInt64({PUBLISH_TIME}) AS ticks, toString({MESSAGE_ID}) AS id, arraySort(groupUniqArray({ROW_INDEX})) AS rows
            FROM {table}
            WHERE {PUBLISH_TIME} IN (SELECT reinterpret(arrayJoin(JSONExtract({times}, 'Array(Int64)')), {time_type}))
                AND {MESSAGE_ID} IN (SELECT arrayJoin(JSONExtract({ids}, 'Array(String)')))
            GROUP BY ticks, id",
            times = sql::json(&times),
            ids = sql::json(&ids),
            time_type = sql::string(time_type),
        );
        let consistent = if definition.is_in_cloud() { "1" } else { "0" };
        let time_limit = server.client.insert_timeout.as_secs().to_string();
        let settings = [
            // Or questions that we have given up on would pile up in the server.
            ("max_execution_time", time_limit.as_str()),
            ("select_sequential_consistency", consistent),
            ("final", "0"),
        ];
        let found: Vec<Found> = server.fetch(query, &settings).await?;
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
}
