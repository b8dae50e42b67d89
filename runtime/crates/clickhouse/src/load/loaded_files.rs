//! Asks the tables which files they have rows from.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use anyhow::{Context, Result};
use rowmill_engine::failure::Failure;
use rowmill_rows::columns::{MESSAGE_ID, PUBLISH_TIME};
use rowmill_rows::sql;
use serde::Deserialize;

use crate::definition::Definition;
use crate::identity::Identity;
use crate::requests::Client;
use crate::tables::{MARK, Rules};

/// Every loaded row's `_publish_time` is among these seconds, and no message's.
const SECONDS: Range<u32> = 86_400..60 * 86_400;
const TIMEOUT_EXCEEDED: u16 = 159;

#[derive(Deserialize)]
struct Found {
    #[serde(rename = "_rowmill_file")]
    file: String,
    #[serde(rename = "_rowmill_first")]
    first: u64,
    #[serde(rename = "_rowmill_last")]
    last: u64,
}

/// Each file's id, and the numbers of its first and last records in `listed` or a managed table.
pub async fn loaded_files(
    client: &Client,
    listed: &[Definition],
    rules: &Rules,
) -> Result<BTreeMap<u64, RangeInclusive<u64>>> {
    // Which of them the transform will declare is not known yet.
    let all = Vec::from_iter(rules.tables.create.then(|| "*".to_owned()));
    let fetch = || Definition::fetch(client.server(), &all);
    let mut managed = client.telemetry.patiently("reach ClickHouse", fetch).await?;
    managed.retain(|table| table.comment.starts_with(MARK) && !listed.contains(table));

    let mut files = BTreeMap::<u64, RangeInclusive<u64>>::new();
    for table in listed.iter().chain(&managed).filter(|table| Identity::of(table).is_some()) {
        let mut open = Vec::from([SECONDS]);
        while let Some(seconds) = open.pop() {
            let ask = || ask(client, table, &seconds);
            let found = client.telemetry.patiently("reach ClickHouse", ask).await;
            let Some(found) =
                found.with_context(|| format!("cannot ask {} which files it holds", table.name))?
            else {
                let middle = seconds.start.midpoint(seconds.end);
                open.extend([seconds.start..middle, middle..seconds.end]);
                continue;
            };
            for Found { file, first, last } in found {
                let Ok(id) = u64::from_str_radix(&file, 16) else { continue };
                let known = files.entry(id).or_insert(first..=last);
                *known = first.min(*known.start())..=last.max(*known.end());
            }
        }
    }
    Ok(files)
}

/// `None` if it takes too long, and fewer seconds might not.
async fn ask(
    client: &Client,
    table: &Definition,
    seconds: &Range<u32>,
) -> Result<Option<Vec<Found>>, Failure> {
    let (name, id) = (sql::table(&client.database, &table.name), format!("toString({MESSAGE_ID})"));
    let number = format!("toUInt64OrZero(splitByChar('+', substring({id}, 18))[1])");
    let query = format!(
        "SELECT substring({id}, 1, 16) AS _rowmill_file, min({number}) AS _rowmill_first, max({number}) AS _rowmill_last
        FROM {name}
        WHERE {PUBLISH_TIME} >= toDateTime({}) AND {PUBLISH_TIME} < toDateTime({}) AND substring({id}, 17, 1) = ':'
        GROUP BY _rowmill_file",
        seconds.start, seconds.end
    );
    let time_limit = client.insert_timeout.as_secs().to_string();
    let settings = [("max_execution_time", time_limit.as_str())];
    match client.server().fetch_current(&[(&table.engine, &name)], query, &settings).await {
        Err(failure) if failure.code == Some(TIMEOUT_EXCEEDED) && seconds.len() > 1 => Ok(None),
        found => found.map(Some),
    }
}
