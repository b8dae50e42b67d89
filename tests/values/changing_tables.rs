//! Tables that are altered while messages flow.

use std::cell::Cell;
use std::time::Duration;

use super::assert_errors;
use crate::support::{Result, Stack};

/// Each change, and the fields that messages have from then on.
const CHANGES: [(&str, &str); 5] = [
    ("ADD COLUMN added Nullable(UInt32)", r#""n":42,"f":7,"gone":1,"e":"a","added":1"#),
    ("MODIFY COLUMN n UInt64", r#""n":4294967338,"f":7,"gone":1,"e":"a","added":1"#),
    ("MODIFY COLUMN f Float32", r#""n":4294967338,"f":7.5,"gone":1,"e":"a","added":1"#),
    ("DROP COLUMN gone", r#""n":4294967338,"f":7.5,"gone":1,"e":"a","added":1"#),
    ("MODIFY COLUMN e Enum8('a' = 1, 'b' = 2)", r#""n":4294967338,"f":7.5,"e":"b","added":1"#),
];

#[tokio::test]
async fn no_value_is_lost_or_changed_while_the_table_is_altered() -> Result<()> {
    let stack = Stack::new(
        "id UInt32, n UInt32, f UInt32 DEFAULT 0, gone UInt8, e Enum8('a' = 1), sent String",
    )
    .await?;
    let mut rowmill = stack.run("")?;
    let (fields, published) = (Cell::new(r#""n":42,"f":7,"gone":1,"e":"a""#), Cell::new(0));
    let publish = || {
        let (fields, first) = (fields.get(), published.replace(published.get() + 20));
        let sent = format!("{{{fields}}}");
        stack.publish(
            (first..first + 20).map(|id| format!(r#"{{"id":{id},{fields},"sent":{sent}}}"#)),
        )
    };
    publish()?;
    stack.settle(&mut rowmill).await?;
    let load = async {
        while publish().is_ok() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    let alter = async {
        for (change, new_fields) in CHANGES {
            stack.sql(&format!("ALTER TABLE events {change}")).await?;
            // At once, while rowmill still has the old definition.
            fields.set(new_fields);
            publish()?;
            let count = u64::try_from(published.get())?;
            let is_caught_up = async || {
                let stored = stack.sql("SELECT count() FROM events").await;
                stored.is_ok_and(|stored| stored.parse::<u64>().is_ok_and(|stored| stored >= count))
            };
            rowmill.until("the new messages are stored", is_caught_up).await?;
        }
        Result::<()>::Ok(())
    };
    tokio::select! {
        () = load => panic!("publishing failed"),
        result = alter => result?,
    }
    stack.settle(&mut rowmill).await?;

    assert_errors(&stack, &[]).await?;
    let is_as_sent =
        "(n, toFloat64(f), toString(e), ifNull(added, 0)) = (JSONExtractUInt(sent, 'n'),
        JSONExtractFloat(sent, 'f'), JSONExtractString(sent, 'e'), JSONExtractUInt(sent, 'added'))";
    let counts = format!("SELECT count(), uniqExact(id), countIf({is_as_sent}) FROM events");
    assert_eq!(stack.sql(&counts).await?, format!("{0}\t{0}\t{0}", published.get()));
    Ok(())
}

#[tokio::test]
async fn a_column_that_is_retyped_during_an_insert_is_not_cast() -> Result<()> {
    let stack = Stack::new("n UInt64, m UInt64 DEFAULT 0").await?;
    let mut rowmill = stack.run("")?;
    stack.publish([r#"{"n":1,"m":1}"#])?;
    stack.settle(&mut rowmill).await?;
    for column in ["n", "m"] {
        stack.proxy.set_faults(|faults| faults.latency = Duration::from_secs(2));
        let inserts = stack.proxy.traffic().inserts;
        stack.publish([format!(r#"{{"{column}":4294967301}}"#)])?;
        rowmill
            .until("the insert is on its way", async || stack.proxy.traffic().inserts > inserts)
            .await?;
        stack.proxy.set_faults(|faults| faults.latency = Duration::ZERO);
        // A mutation would cast a row that got in first, so the table is swapped for an empty one.
        let other = if column == "n" {
            "n UInt32, m UInt64 DEFAULT 0"
        } else {
            "n UInt32, m UInt32 DEFAULT 0"
        };
        stack
            .sql(&format!(
                "CREATE OR REPLACE TABLE events ({other}) ENGINE = MergeTree ORDER BY ()"
            ))
            .await?;
        stack.settle(&mut rowmill).await?;
        assert_eq!(stack.sql("SELECT count() FROM events").await?, "0");
    }
    Ok(())
}
