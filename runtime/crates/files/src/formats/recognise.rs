//! Tells a file's format, and hands the file to that format's module.

use anyhow::{Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;
use rowmill_rows::decode::avro::CONTAINER_MAGIC;
use rowmill_rows::decode::{GZIP, ZSTD};

use super::csv_layout::CsvOptions;
use super::parquet::{self, Zoneless};
use super::{avro, csv, json};
use crate::hints::Hints;
use crate::records::Jobs;
use crate::sources::{Opened, Unchanged, spool};
use crate::window::Window;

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
