//! Tables that a transform declares.

use serde_json::json;

use super::Loader;
use crate::support::{Result, Stack, transform};

/// A line of Debezium's for the table `events`, which has a column for each field of `row`.
pub fn change(position: u64, row: serde_json::Value) -> String {
    let names = row.as_object().into_iter().flat_map(|row| row.keys());
    let columns: Vec<_> = names
        .map(|name| json!({ "field": name, "type": "int32", "optional": name != "id" }))
        .collect();
    let schema = json!({ "type": "struct", "fields": [{ "field": "after", "type": "struct", "fields": columns }] });
    let sequence = json!([(position - 1).to_string(), position.to_string()]).to_string();
    let source = json!({ "name": "shop", "schema": "public", "table": "events", "lsn": position, "sequence": sequence, "ts_ms": position });
    let payload = json!({ "op": "c", "after": row, "source": source, "ts_ms": 1 });
    format!("{{\"schema\":{schema},\"payload\":{payload}}}\n")
}

#[tokio::test]
async fn a_managed_table_is_created_grown_and_replaced() -> Result<()> {
    let managed =
        format!("{}params.keys.events = ['id']\n[tables]\ncreate = true\n", transform("debezium"));
    let mut loader = Loader { stack: Stack::managed().await?, settings: managed.clone() };
    let rows = "SELECT id, a, b FROM events FINAL ORDER BY id";

    let history = [
        change(3, json!({"id": 1, "a": 2})),
        change(2, json!({"id": 1, "a": 1})),
        change(4, json!({"id": 2, "a": 3, "b": 4})),
    ];
    for _ in 0..2 {
        loader.pipe("- --mode upsert", history.concat()).await?.expect([3, 3, 0, 0, 0]);
        assert_eq!(loader.sql(rows).await?, "1\t2\t\\N\n2\t3\t4");
    }
    loader
        .pipe("- --mode replace", change(5, json!({"id": 3, "a": 5, "b": 6})))
        .await?
        .expect([1, 1, 0, 0, 0]);
    assert_eq!(loader.sql(rows).await?, "3\t5\t6");
    loader.pipe("-", change(6, json!({"id": 4, "a": 7, "b": 8}))).await?.expect([1, 1, 0, 0, 0]);
    assert_eq!(loader.sql(rows).await?, "3\t5\t6\n4\t7\t8");

    loader.settings = managed + "ttl = 'toDateTime(_publish_time) + INTERVAL 90 DAY'";
    loader.pipe("-", history.concat()).await?.failed("they would expire at once");
    Ok(())
}
