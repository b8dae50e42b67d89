//! The shapes that a payload may have, and the limits on it.

use super::assert_errors;
use crate::support::{Result, Stack, gzip};

#[tokio::test]
async fn payloads_may_be_compressed_and_hold_many_rows() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    let cut = gzip(br#"{"id":9}"#)?;
    stack.publish([
        gzip("\u{feff}{\"id\":1}\r\n\r\n{\"id\":2}\r\n".as_bytes())?,
        zstd::encode_all(&br#"[{"id":3},{"id":4}]"#[..], 1)?,
        cut[..cut.len() - 4].into(),
        gzip(vec![b' '; 1 << 20])?.repeat(65),
        zstd::encode_all(&[b' '; 1 << 20][..], 1)?.repeat(10_000),
        b"{\"id\":9}\n{\"id\":256}".into(),
        br#"[{"id":9},9]"#.into(),
        b"[]".into(),
        b"{\"id\":9,\"other\":\"\xff\"}".into(),
    ])?;
    stack.drain("").await?;
    assert_eq!(stack.sql("SELECT id FROM events ORDER BY id").await?, "1\n2\n3\n4");
    let errors =
        ["invalid gzip", "64 MiB", "64 MiB", "256", "must be an object", "no object", "UTF-8"];
    assert_errors(&stack, &errors).await
}

#[tokio::test]
async fn nesting_is_bounded_in_every_kind_of_column() -> Result<()> {
    let stack = Stack::new("id UInt8, text String, json JSON, dynamic Dynamic").await?;
    for (open, close) in [("[", "]"), (r#"{"a":"#, "}")] {
        for depth in [190, 100_000] {
            let value = format!(r#"{{"a":{}1{}}}"#, open.repeat(depth), close.repeat(depth));
            let fields = ["text", "json", "dynamic", "unknown"];
            stack.publish(fields.map(|field| format!(r#"{{"id":1,"{field}":{value}}}"#)))?;
        }
    }
    stack.drain("").await?;
    assert_errors(&stack, &["200 levels"; 8]).await?;
    assert_eq!(stack.sql("SELECT count() FROM events").await?, "8");
    Ok(())
}

#[tokio::test]
async fn a_small_message_cannot_grow_without_bound() -> Result<()> {
    let stack =
        Stack::new("id UInt8, wide Array(Array(FixedString(256))), _raw_message String").await?;
    let inner = format!("[{}]", [r#""""#; 1000].join(","));
    stack.publish([
        format!(r#"{{"wide":[{}]}}"#, vec![inner; 1000].join(",")),
        format!("[{}]{}", ["{}"; 60].join(","), " ".repeat(5_000_000)),
        r#"{"id":1}"#.into(),
    ])?;
    stack.drain("").await?;
    assert_eq!(stack.sql("SELECT id FROM events").await?, "1");
    assert_errors(&stack, &["64 MiB"; 2]).await
}
