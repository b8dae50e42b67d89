//! Files that have grown since they were loaded.

use super::{Loader, numbered};
use crate::support::{Result, gzip};

const COLUMNS: &str = "id UInt32, name String";
const COUNTS: &str = "SELECT count(), uniqExact(id) FROM events";

/// Stores the first records of `bytes` under the identities that every release has given plain bytes.
async fn store_by_bytes(loader: &Loader, bytes: &[u8], ids: std::ops::Range<u32>) -> Result<()> {
    let hash = twox_hash::XxHash3_128::oneshot(bytes);
    let (id, first) = (hash as u64, 86_400_000 + (hash >> 64) as u64 % (28 * 86_400_000));
    let insert = format!(
        "INSERT INTO events (id, _message_id, _publish_time)
        SELECT number + {}, concat('{id:016x}:', toString(number + 1)), fromUnixTimestamp64Milli(toInt64({first}))
        FROM numbers({})",
        ids.start,
        ids.len()
    );
    loader.sql(&insert).await.map(drop)
}

#[tokio::test]
async fn a_file_or_a_pipe_that_has_grown_adds_only_its_new_records() -> Result<()> {
    let loader = Loader::new(COLUMNS).await?;
    loader.write("a.jsonl", numbered(0..3000).trim_end())?;
    loader.load("a.jsonl").await?.expect([3000, 3000, 0, 0, 0]);
    loader.write("a.jsonl", numbered(0..5000) + "{\"id\":50")?;
    loader.load("a.jsonl").await?.expect([5001, 2000, 3000, 0, 1]);
    loader.pipe("-", numbered(0..5002)).await?.expect([5002, 2, 5000, 0, 0]);
    loader.pipe("-", numbered(0..5002)).await?.expect([5002, 0, 5002, 0, 0]);
    assert_eq!(loader.sql(COUNTS).await?, "5002\t5002");
    Ok(())
}

#[tokio::test]
async fn files_that_begin_alike_all_load() -> Result<()> {
    let loader = Loader::new(COLUMNS).await?;
    loader.pipe("-", "id,name\n1,a\n2,b\n").await?.expect([2, 2, 0, 0, 0]);
    loader.pipe("-", "id,name\n1,a\n3,c\n4,d\n").await?.expect([3, 3, 0, 0, 0]);
    // The first, grown in two ways.
    loader.pipe("-", "id,name\n1,a\n2,b\n5,e\n").await?.expect([3, 1, 2, 0, 0]);
    loader.pipe("-", "id,name\n1,a\n2,b\n6,f\n").await?.expect([3, 1, 2, 0, 0]);
    Ok(())
}

#[tokio::test]
async fn half_a_row_that_was_stored_must_be_deleted_first() -> Result<()> {
    let loader = Loader::new(COLUMNS).await?;
    let whole = "name,id\r\na,30\r\nb,31\r\nc,32\r\n";
    loader.pipe("-", "name,id\r\na,30\r\nb,3").await?.expect([2, 2, 0, 0, 0]);
    let ended = loader.pipe("-", whole).await?;
    let (_, remedy) = ended.failed("line 3").output.split_once(" WHERE ").expect("it has a remedy");
    let (condition, _) = remedy.split_once(", and load").expect("it has a remedy");
    loader
        .sql(&format!("ALTER TABLE events DELETE WHERE {condition} SETTINGS mutations_sync = 1"))
        .await?;
    loader.pipe("-", whole).await?.expect([3, 2, 1, 0, 0]);
    assert_eq!(loader.sql("SELECT id FROM events ORDER BY id").await?, "30\n31\n32");
    Ok(())
}

#[tokio::test]
async fn a_compressed_file_may_be_added_to_or_compressed_anew() -> Result<()> {
    let loader = Loader::new(COLUMNS).await?;
    loader.pipe("-", gzip(numbered(0..3))?).await?.expect([3, 3, 0, 0, 0]);
    let anew = gzip(numbered(0..5))?;
    loader.pipe("-", anew.clone()).await?.expect([5, 2, 3, 0, 0]);
    loader.pipe("-", [anew, gzip(numbered(5..6))?].concat()).await?.expect([6, 1, 5, 0, 0]);
    assert_eq!(loader.sql(COUNTS).await?, "6\t6");
    Ok(())
}

#[tokio::test]
async fn blocks_may_be_added_to_an_avro_file() -> Result<()> {
    let loader = Loader::new(COLUMNS).await?;
    loader.write_binary_files().await?;
    let whole = std::fs::read(loader.path("numbered-deflate.avro"))?;
    let marker = &whole[whole.len() - 16..];
    let mut ends = whole.windows(16).enumerate().filter(|(_, it)| *it == marker);
    let (at, _) = ends.nth(1).expect("it has a block");
    loader.pipe("-", &whole[..at + 16]).await?;
    let before: u64 = loader.sql("SELECT count() FROM events").await?.parse()?;
    assert!((1..5000).contains(&before));
    loader.load("numbered-deflate.avro").await?.expect([5000, 5000 - before, before, 0, 0]);
    Ok(())
}

#[tokio::test]
async fn what_earlier_releases_loaded_is_known() -> Result<()> {
    let loader = Loader::new(COLUMNS).await?;
    let packed = gzip(numbered(0..3))?;
    store_by_bytes(&loader, &packed, 0..3).await?;
    loader.pipe("-", packed.clone()).await?.expect([3, 0, 3, 0, 0]);
    loader.pipe("-", [packed, gzip(numbered(3..5))?].concat()).await?.expect([5, 2, 3, 0, 0]);

    // A load that was killed.
    store_by_bytes(&loader, numbered(10..20).as_bytes(), 10..12).await?;
    loader.pipe("-", numbered(10..25)).await?.expect([15, 13, 2, 0, 0]);
    loader.pipe("-", numbered(10..20)).await?.expect([10, 0, 10, 0, 0]);

    // The same, and then all of the grown file under its own fingerprint.
    store_by_bytes(&loader, numbered(30..40).as_bytes(), 30..32).await?;
    store_by_bytes(&loader, numbered(30..45).as_bytes(), 30..45).await?;
    loader.pipe("-", numbered(30..46)).await?.expect([16, 1, 15, 0, 0]);
    Ok(())
}

#[tokio::test]
async fn half_a_record_of_several_lines_is_noticed_too() -> Result<()> {
    let loader = Loader::new("id UInt32, s String, n UInt32").await?;
    let half = "id,s,n\n1,a,1\n7,\"a\nb\",31";
    loader.write("a.csv", half)?;
    loader.load("a.csv").await?.expect([2, 2, 0, 0, 0]);
    loader.write("a.csv", format!("{half}0\n8,c,8\n"))?;
    loader.load("a.csv").await?.failed("stored line 3 while that was half written");
    loader.sql("ALTER TABLE events DELETE WHERE id = 7 SETTINGS mutations_sync = 1").await?;
    loader.load("a.csv").await?.expect([3, 2, 1, 0, 0]);
    loader.load("a.csv").await?.expect([3, 0, 3, 0, 0]);
    assert_eq!(loader.sql("SELECT sum(n) FROM events").await?, "319");
    Ok(())
}
