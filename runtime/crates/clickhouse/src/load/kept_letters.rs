//! Asks the dead-letter table which records it has already.

use anyhow::Result;
use rowmill_rows::message::Message;
use rowmill_rows::rejection::Rejection;
use rowmill_rows::sql;
use serde::Deserialize;

use crate::definition::Definition;
use crate::requests::Client;

#[derive(Deserialize)]
struct Kept {
    #[serde(rename = "_rowmill_position")]
    position: usize,
}

/// The positions of those that have a letter from the same stage and column, under any file name.
/// A table without `message_id` cannot tell.
pub async fn kept_letters(
    client: &Client,
    table: &str,
    messages: &[Message],
    rejections: &[Rejection],
) -> Result<Vec<usize>> {
    let ask = || async {
        let found = Definition::find(client.server(), table).await?;
        let has = |name: &str| found.iter().flat_map(|it| &it.columns).any(|it| it.name == name);
        let Some(Definition { engine, .. }) = found.as_ref().filter(|_| has("message_id")) else {
            return Ok(Vec::new());
        };
        let columns = ["message_id", "stage", "error_column"];
        let key = |(message, rejection): (&Message, &Rejection)| {
            let id = String::from_utf8_lossy(&message.id);
            let values = columns.into_iter().zip([&*id, rejection.stage.name(), &rejection.column]);
            Vec::from_iter(values.filter(|(column, _)| has(column)).map(|(_, value)| value))
                .join(" ")
        };
        let keys = sql::json(&Vec::from_iter(messages.iter().zip(rejections).map(key)));
        let stored = columns.into_iter().filter(|column| has(column));
        let stored = Vec::from_iter(stored.map(|column| format!("toString({column})")));
        let seconds = messages.iter().map(|message| message.publish_time_nanos / 1_000_000_000);
        let within = match (seconds.clone().min(), seconds.max()) {
            (Some(first), Some(last)) if has("publish_time") => {
                format!("WHERE publish_time BETWEEN toDateTime({first}) AND toDateTime({last} + 1)")
            }
            _ => String::new(),
        };
        let name = sql::table(&client.database, table);
        let query = format!(
            "SELECT toUInt32(at - 1) AS _rowmill_position
            FROM (SELECT JSONExtract({keys}, 'Array(String)') AS keys) ARRAY JOIN keys AS key, arrayEnumerate(keys) AS at
            WHERE key IN (SELECT arrayStringConcat([{}], ' ') FROM {name} {within})
            ORDER BY at",
            stored.join(", ")
        );
        client.server().fetch_current::<Kept>(&[(engine, &name)], query, &[]).await
    };
    let kept = client.telemetry.patiently("reach ClickHouse", ask).await?;
    Ok(kept.into_iter().map(|it| it.position).collect())
}
