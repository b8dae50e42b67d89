//! Recognises a file, and cuts it into records. Parsing them is left to the workers.

mod arrow;
mod avro;
mod csv;
mod csv_layout;
mod json;
mod parquet;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;
use rowmill_rows::decode::avro::CONTAINER_MAGIC;
use rowmill_rows::decode::{Encoding, GZIP, ZSTD};

pub use self::csv_layout::CsvOptions;
use self::parquet::Zoneless;
use crate::hints::Hints;
use crate::sources::{Opened, Unchanged, spool};
use crate::window::Window;

/// Enough to be worth a worker's while, and few enough to keep to the memory budget.
const CHUNK_RECORDS: usize = 2048;

#[derive(clap::Args)]
pub struct FormatOptions {
    /// The format of text files [default: by their name, else by their content]
    #[arg(long)]
    format: Option<TextFormat>,
    /// The encoding of text files that have no byte-order mark, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = text_encoding)]
    encoding: Option<&'static encoding_rs::Encoding>,
    /// What Parquet's timestamps without a zone are; needed if a column's zone is not UTC
    #[arg(long, value_name = "MEANING")]
    zoneless: Option<Zoneless>,
    #[command(flatten, next_help_heading = "CSV and TSV")]
    csv: CsvOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum TextFormat {
    /// JSON Lines, or JSON arrays
    Json,
    /// CSV or TSV
    #[value(alias = "tsv")]
    Csv,
}

fn text_encoding(name: &str) -> Result<&'static encoding_rs::Encoding, &'static str> {
    encoding_rs::Encoding::for_label(name.as_bytes()).ok_or("no encoding has that name")
}

/// Where a record starts: on a line of a text file, or else at its own number. Both count from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub number: u64,
    /// How many records start before it on the same line.
    pub earlier: u64,
}

pub struct Records {
    pub encoding: Encoding,
    pub all: Vec<(Position, Bytes)>,
}

/// The part of the cutting that may run on any core.
pub type Job = Box<dyn FnOnce() -> Result<Records> + Send>;
/// Takes a file's jobs in order, and waits while there are enough.
pub type Jobs<'a> = &'a mut dyn FnMut(Job) -> Result<()>;

impl Records {
    fn numbered(encoding: Encoding, first: u64, records: Vec<Bytes>) -> Self {
        let positions = (first..).map(|number| Position { number, earlier: 0 });
        Self { encoding, all: positions.zip(records).collect() }
    }
}

impl FormatOptions {
    pub fn cut(
        &self,
        name: &str,
        opened: Opened,
        hints: &Hints,
        progress: &ProgressBar,
        jobs: Jobs,
    ) -> Result<()> {
        let mut file = opened.file;
        let mut window = Window::new(opened.input)?;
        if window.bytes.starts_with(GZIP) {
            (window, file) = (
                Window::new(Box::new(flate2::read::MultiGzDecoder::new(window.into_input())))?,
                None,
            );
        } else if window.bytes.starts_with(ZSTD) {
            (window, file) =
                (Window::new(Box::new(zstd::Decoder::new(window.into_input())?))?, None);
        }
        if window.bytes.is_empty() {
            tracing::warn!(file = name, "the file is empty");
        }
        if window.bytes.starts_with(CONTAINER_MAGIC) {
            return avro::cut(window, jobs);
        }
        // The fifth byte starts Thrift data, which tells the file from a CSV whose first name is PAR1.
        if matches!(*window.bytes, [b'P', b'A', b'R', b'1', 0x15 | 0, ..]) {
            // Its index is at the end, so it cannot be read as a stream.
            let (file, progress) = match file {
                Some(file) => (file, progress),
                None => (Unchanged::from_now(spool(window.into_input())?)?, &ProgressBar::hidden()),
            };
            return parquet::cut(file, self.zoneless, hints, progress, jobs);
        }
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(self.encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        let window = Window::new(Box::new(decoder.build(window.into_input())))?;
        ensure!(
            !window.bytes.iter().take(16).any(|byte| *byte == 0),
            "it is not JSON, CSV, Avro or Parquet, plain or in gzip or zstd; if it is UTF-16, give --encoding utf-16"
        );
        match self.format.unwrap_or_else(|| text_format(name, &window.bytes)) {
            TextFormat::Json => json::cut(window, jobs),
            TextFormat::Csv => csv::cut(name, window, opened.may_be_cut, &self.csv, hints, jobs),
        }
    }
}

fn text_format(name: &str, start: &[u8]) -> TextFormat {
    let name = name.to_lowercase();
    match name.trim_end_matches(".gz").trim_end_matches(".zst").rsplit('.').next() {
        Some("csv" | "tsv") => TextFormat::Csv,
        Some("json" | "jsonl" | "ndjson") => TextFormat::Json,
        _ if matches!(start.trim_ascii_start(), [b'{' | b'[', ..]) => TextFormat::Json,
        _ => TextFormat::Csv,
    }
}

/// What a text format finds at the start of the window.
enum Found {
    /// A record of this length.
    Record(usize),
    /// This many bytes that belong to no record.
    Filler(usize),
    /// It takes more input to tell.
    Unknown,
}

/// Cuts text with `find`, which is given the window and whether the stream ends there.
fn cut_text(
    mut window: Window,
    encoding: &Encoding,
    line_end: u8,
    jobs: Jobs,
    mut find: impl FnMut(&[u8], bool) -> Result<Found>,
) -> Result<()> {
    let mut send = |all: Vec<_>| {
        let records = Records { encoding: encoding.clone(), all };
        jobs(Box::new(|| Ok(records)))
    };
    let (mut next, mut records) = (Position { number: 1, earlier: 0 }, Vec::new());
    while !(window.is_last && window.bytes.is_empty()) {
        let found = match window.bytes.is_empty() {
            true => Ok(Found::Unknown),
            false => find(&window.bytes, window.is_last),
        };
        if records.len() == CHUNK_RECORDS || matches!(found, Ok(Found::Unknown) | Err(_)) {
            send(std::mem::take(&mut records))?;
        }
        let line = next.number;
        let place = || format!("line {line}");
        let (length, is_record) = match found.with_context(place)? {
            Found::Record(length) => (length, true),
            Found::Filler(length) => (length, false),
            Found::Unknown => {
                window.grow().with_context(place)?;
                continue;
            }
        };
        let text = window.bytes.split_to(length);
        let lines = memchr::memchr_iter(line_end, &text).count() as u64;
        if is_record {
            records.push((next, text));
            next.earlier += 1;
        }
        if lines > 0 {
            next = Position { number: line + lines, earlier: 0 };
        }
    }
    send(records)
}
