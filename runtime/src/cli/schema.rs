//! `rowmill schema`: proposes tables for samples, an Avro schema or a transform's output.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::Args;
use rowmill_clickhouse::proposal::create_table;
use rowmill_files::{Excerpt, Hints, Sample, Samples};
use rowmill_rows::proposal::{Column, avro_columns};

use super::arguments::SampleFiles;
use super::terminal::printable;
use crate::config::Config;
use crate::proposed_tables::propose;
use crate::transform;

#[derive(Args)]
pub struct Schema {
    /// The table's name [default: clickhouse.table, or events]
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    #[command(flatten)]
    samples: SampleFiles,
}

impl Schema {
    pub async fn execute(self, config: &Config) -> Result<()> {
        let table = self.table.unwrap_or(config.clickhouse.table.clone());
        let table = if table.is_empty() { "events".into() } else { table };
        let module = config.transform.as_ref().map(transform::load).transpose()?;
        let is_schema = |path: &&Path| {
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("avsc"))
        };
        let configured = config.source.avro_schema.as_deref().filter(|_| module.is_none());
        let schema = self.samples.files.iter().map(Path::new).find(is_schema).or(configured);
        let statements = match schema {
            Some(file) => vec![create_table(&table, &read_avro_schema(file)?)],
            None => {
                let hints = Hints::for_proposal(module.is_some());
                let samples = read_first(self.samples.open(config, hints).await?).await?;
                propose(&samples, module, &table, config, |place, rejection| {
                    eprintln!("{}", printable(&format!("{place} is left out: {rejection}")));
                })?
            }
        };
        print!("{}", statements.join("\n"));
        Ok(())
    }
}

fn read_avro_schema(file: &Path) -> Result<Vec<Column>> {
    let read = || avro_columns(std::fs::read_to_string(file)?.trim_start_matches('\u{feff}'));
    read().with_context(|| format!("cannot read {}", file.display()))
}

async fn read_first(mut samples: Samples) -> Result<Vec<Sample>> {
    let mut excerpt = Excerpt::default();
    while let Some(sample) = samples.next().await? {
        let place = printable(&sample.place);
        if !excerpt.add(sample) {
            let count = excerpt.samples.len();
            eprintln!("only the first {count} samples are read; those from {place} on may not fit");
            break;
        }
    }
    ensure!(!excerpt.samples.is_empty(), "the samples hold no message");
    Ok(excerpt.samples)
}
