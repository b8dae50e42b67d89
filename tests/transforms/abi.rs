//! Keeps `docs/abi.md` true: its numbers are the code's, and its example runs.

use rowmill_abi::msgpack::{Clock, Item, Time};
use rowmill_abi::{Envelope, Format, OUTPUT_TARGET, Record, VERSION};

use super::config_for;
use crate::support::{Result, Stack};

const PAGE: &str = include_str!("../../docs/abi.md");

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    PAGE.split("```").filter_map(move |block| block.strip_prefix(language))
}

#[test]
fn the_numbers_are_those_of_the_code() {
    assert!(PAGE.starts_with(&format!("# The transform ABI, version {VERSION}\n")));
    assert!(PAGE.contains(&format!("passes {} MiB", OUTPUT_TARGET >> 20)));
    let mut rows = Vec::new();
    for number in 0..=u8::MAX {
        let bytes = [&[number][..], &[0; 28]].concat();
        rows.extend(
            Record::read(&mut &*bytes).map(|(record, _)| format!("{number} | `{record:?}`")),
        );
        rows.extend(Envelope::read(&mut &*bytes).map(|it| format!("{number} | `{:?}`", it.format)));
        if let Some(Item::Time(time, _)) =
            Item::read(&mut &[&[0xc7, 10, 2][..], &bytes].concat()[..])
        {
            rows.push(format!("{number} | `{:?}`", time.clock));
        }
    }
    let is_numbered =
        |line: &&str| line.split(" | `").next().is_some_and(|cell| cell.parse::<u8>().is_ok());
    let listed: Vec<_> =
        PAGE.lines().filter_map(|line| line.strip_prefix("| ")).filter(is_numbered).collect();
    assert_eq!(listed.len(), rows.len());
    for row in rows {
        assert!(listed.iter().any(|line| line.starts_with(&row)), "{row} is not listed");
    }
}

#[test]
fn the_example_bytes_are_those_that_rowmill_writes() {
    let mut body = Vec::new();
    let date = Item::Time(Time { clock: Clock::Date, digits: 0, ticks: 1 }, b"1970-01-02");
    [Item::Map(2), Item::Text(b"n"), Item::Number(b"1.50"), Item::Text(b"d"), date]
        .into_iter()
        .for_each(|item| item.write(&mut body));
    let mut message = Vec::new();
    let envelope = Envelope {
        format: Format::Json,
        publish_time_nanos: 1_000_000_000,
        body: b"{}",
        original: b"",
        id: b"7",
        ordering_key: b"",
        attributes: b"\x01\0\0\0k\x01\0\0\0v",
    };
    envelope.write(&mut message);

    let bytes = |block: &str| -> Vec<u8> {
        let words =
            block.lines().flat_map(|line| line.split('#').next().unwrap().split_whitespace());
        words.map(|word| u8::from_str_radix(word, 16).unwrap()).collect()
    };
    assert_eq!(blocks("hex").map(bytes).collect::<Vec<_>>(), [message, body]);
}

#[tokio::test]
async fn the_example_module_runs() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    let module = stack.folder.path().join("example.wasm");
    std::fs::write(&module, wat::parse_str(blocks("wat").collect::<String>())?)?;
    stack.publish([r#"{"id": 1}"#, r#"{"id": 2} {"id": 3}"#])?;
    stack.drain(&config_for(&module)).await?;
    assert_eq!(stack.sql("SELECT id FROM events ORDER BY id").await?, "1\n2\n3");
    Ok(())
}
