//! Sample messages and table definitions from files, for the commands that need no services.

mod json_values;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use apache_avro::writer::datum::GenericDatumWriter;
use bytes::Bytes;
use rowmill_rows::decode::{Encoding, avro, decompress};
use rowmill_rows::limits::MAX_EXPANDED_BYTES;
use rowmill_rows::message::Message;
use serde::de::IgnoredAny;

/// 2026-01-01T00:00:00Z. It is fixed, so that a sample always gives the same rows.
const PUBLISH_TIME_NANOS: i64 = 1_767_225_600_000_000_000;

pub struct Sample {
    /// The file, and the line or record in it.
    pub place: String,
    pub message: Message,
}

#[derive(Default)]
pub struct Samples {
    pub all: Vec<Sample>,
    /// The schema of the last Avro container file.
    pub avro_schema: Option<apache_avro::Schema>,
}

impl Samples {
    /// No path, or `-`, stands for standard input.
    pub fn read(
        paths: &[PathBuf],
        configured: &Encoding,
        attributes: &[(String, String)],
    ) -> Result<Self> {
        let mut samples = Self::default();
        let standard_input = [PathBuf::from("-")];
        for path in if paths.is_empty() { &standard_input } else { paths } {
            samples.add_path(path, configured)?;
        }
        ensure!(!samples.all.is_empty(), "the samples hold no message");
        for sample in &mut samples.all {
            sample.message.attributes = attributes.iter().cloned().collect();
        }
        Ok(samples)
    }

    pub fn read_file(path: &Path, encoding: &Encoding) -> Result<Self> {
        let mut samples = Self::default();
        samples.add_path(path, encoding).map(|()| samples)
    }

    fn add_path(&mut self, path: &Path, configured: &Encoding) -> Result<()> {
        let name = if path == "-" { "stdin".into() } else { path.display().to_string() };
        let added = read_bytes(path).and_then(|file| self.add_file(&name, file, configured));
        added.with_context(|| format!("cannot read {name}"))
    }

    fn add_file(&mut self, name: &str, file: Bytes, configured: &Encoding) -> Result<()> {
        if file.starts_with(avro::CONTAINER_MAGIC) {
            return self.add_container(name, &file);
        }
        ensure!(
            !file.starts_with(&[0xff, 0xfe]) && !file.starts_with(&[0xfe, 0xff]),
            "it is UTF-16; save it as UTF-8"
        );
        let values = json_values::split(&file);
        let is_binary = is_binary(&file, &values);
        match configured {
            Encoding::AvroBinary(schema)
                if !is_binary && values.first().is_some_and(|(_, value)| opens(value)) =>
            {
                self.add_lines(name, &file, &values, &Encoding::AvroJson(schema.clone()));
            }
            Encoding::Json if !is_binary => self.add_lines(name, &file, &values, configured),
            _ => self.add(name.into(), file.clone(), configured.clone()),
        }
        Ok(())
    }

    fn add_lines(
        &mut self,
        name: &str,
        file: &Bytes,
        values: &[(usize, &[u8])],
        encoding: &Encoding,
    ) {
        for (line, value) in values {
            self.add(format!("{name}:{line}"), file.slice_ref(value), encoding.clone());
        }
    }

    /// Each record becomes a message of its own, as it would be on a topic with that schema.
    fn add_container(&mut self, name: &str, file: &[u8]) -> Result<()> {
        let records = apache_avro::Reader::new(file)?;
        let schema = records.writer_schema().clone();
        let encoding =
            Encoding::AvroBinary(Arc::new(avro::Schema::parse(&serde_json::to_string(&schema)?)?));
        let writer = GenericDatumWriter::builder(&schema).build()?;
        for (number, record) in (1..).zip(records) {
            let datum = writer.write_value_to_vec(record?)?;
            self.add(format!("{name}, record {number}"), datum.into(), encoding.clone());
        }
        self.avro_schema = Some(schema);
        Ok(())
    }

    fn add(&mut self, place: String, data: Bytes, encoding: Encoding) {
        let id = (self.all.len() + 1).to_string().into();
        let message = Message {
            data,
            id,
            encoding,
            publish_time_nanos: PUBLISH_TIME_NANOS,
            ..Message::default()
        };
        self.all.push(Sample { place, message });
    }
}

fn opens(value: &[u8]) -> bool {
    matches!(value.first(), Some(b'{' | b'['))
}

/// Among JSON documents, a control character is the fault of its own line at most.
fn is_binary(file: &[u8], values: &[(usize, &[u8])]) -> bool {
    let is_document = |value| opens(value) && serde_json::from_slice::<IgnoredAny>(value).is_ok();
    file.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
        && 2 * values.iter().filter(|(_, value)| is_document(value)).count() < values.len()
}

fn read_bytes(path: &Path) -> Result<Bytes> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MAX_EXPANDED_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= MAX_EXPANDED_BYTES,
        "a file of samples may have {} MiB",
        MAX_EXPANDED_BYTES >> 20
    );
    let plain = decompress(&bytes).map_err(|rejection| anyhow::anyhow!(rejection))?;
    Ok(plain.unwrap_or(bytes).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(file: &'static [u8]) -> Vec<String> {
        let mut samples = Samples::default();
        samples.add_file("f", file.into(), &Encoding::Json).unwrap();
        samples.all.into_iter().map(|sample| sample.place).collect()
    }

    #[test]
    fn a_control_character_does_not_make_json_lines_one_binary_message() {
        assert_eq!(places(b"{\"a\":\"\x7f\"}\n{}\n"), ["f:1", "f:2"]);
        assert_eq!(places(b"{\"a\":\"\x01\"}\n{}\n"), ["f:1", "f:2"]);
        assert_eq!(places(b"\x08\x01\n{}\n\x10\x02"), ["f"]);
    }
}
