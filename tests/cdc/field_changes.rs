//! The field-changes transform, with the table and views that ship with it.

use rowmill_devstack::pubsub::Message;
use serde_json::json;

use super::{column, deliver_badly, event};
use crate::support::{Need, Result, Stack, transform};

#[tokio::test]
async fn whole_objects_are_right_whatever_the_delivery() -> Result<()> {
    let stack = Stack::empty().await?;
    stack.grant(&[Need::Write("field_changes")]).await?;
    for statement in include_str!("../../configs/field-changes.sql").split_terminator(";\n") {
        stack.sql(statement).await?;
    }
    let objects = [
        r#"{"id": 1, "_version": 1, "name": "a", "big": 123456789012345678901234567890, "gone": 1}"#,
        r#"{"id": 1, "_version": 2, "name": "b\"", "address": {"city": "x"}}"#,
        r#"{"id": 1, "_version": 3, "gone": null}"#,
        r#"{"id": 2, "_version": 1, "name": "deleted"}"#,
        r#"{"id": 2, "_version": 2, "_deleted": true}"#,
        r#"{"id": 3, "_time": "2024-01-01T00:00:00Z", "old": 1}"#,
        r#"{"id": 3, "_time": "2024-01-02T00:00:00Z", "_deleted": true}"#,
        r#"{"id": 3, "_time": "2024-01-03T00:00:00Z", "new": 1}"#,
        r#"{"id": 1, "_type": 5, "_version": 1, "old": 1, "_deleted": 0}"#,
        r#"{"id": 1, "_type": 5, "_version": 2, "_deleted": 1}"#,
        r#"{"id": 1, "_type": 5, "_version": 3, "": 1}"#,
    ];
    let columns = [column("id", "int32"), column("body", "string?"), column("n", "int8?")];
    let row = |op, lsn, id: u8, body: &str| {
        event("t", &columns, op, lsn, json!({ "id": id, "body": body, "n": lsn }))
    };
    let events = [
        row("c", 1, 7, "truncated"),
        row("t", 2, 0, ""),
        row("c", 3, 8, "long"),
        row("u", 4, 8, "__debezium_unavailable_value"),
        row("c", 5, 9, "deleted"),
        row("d", 6, 9, ""),
    ];
    let messages: Vec<_> = objects.map(Message::new).into_iter().chain(events).collect();
    let config = format!(
        "clickhouse.table = 'field_changes'\n{}params.object_type = 'user'",
        transform("field-changes")
    );
    deliver_badly(&stack, &config, &messages, 5).await?;

    let objects = stack
        .sql("SELECT object_type, object FROM latest_objects ORDER BY 1, id FORMAT TSVRaw")
        .await?;
    assert_eq!(
        objects.lines().collect::<Vec<_>>(),
        [
            "5\t{\"\":1,\"id\":1}",
            "shop.public.t\t{\"body\":\"long\",\"id\":8,\"n\":4}",
            "user\t{\"address\":{\"city\":\"x\"},\"big\":123456789012345678901234567890,\"id\":1,\"name\":\"b\\\"\"}",
            "user\t{\"id\":3,\"new\":1}",
        ]
    );
    assert_eq!(stack.sql("SELECT count() FROM field_log WHERE field = 'name'").await?, "3");
    Ok(())
}
