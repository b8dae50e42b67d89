//! The arguments that several commands take.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use rowmill_files::{FormatOptions, Hints, Payloads, SampleReader, Samples};

use crate::config::Config;

#[derive(Args)]
pub struct ConfigFile {
    /// A TOML file. ROWMILL_ variables override it, or stand in for it
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigFile {
    pub fn load(&self) -> Result<Config> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Config::load(self.config.as_deref(), variables)
    }
}

#[derive(Args)]
pub struct WithConfig<T: Args> {
    #[command(flatten)]
    pub file: ConfigFile,
    #[command(flatten)]
    pub command: T,
}

#[derive(Args)]
pub struct SampleFiles {
    /// JSON, CSV, Avro or Parquet: a path, a glob, gs://…, s3://…, or - for standard input
    #[arg(value_name = "SAMPLE", default_value = "-")]
    pub files: Vec<String>,
    /// An attribute for every sample; may be repeated
    #[arg(long = "attribute", value_name = "KEY=VALUE", value_parser = attribute)]
    attributes: Vec<(String, String)>,
    /// Make a message of each item of a JSON array, as `load` does
    #[arg(long)]
    split_arrays: bool,
    #[command(flatten)]
    formats: FormatOptions,
}

impl SampleFiles {
    pub async fn open(self, config: &Config, hints: Hints) -> Result<Samples> {
        let payloads =
            Payloads { encoding: config.source.encoding()?, splits_arrays: self.split_arrays };
        let attributes = self.attributes.into_iter().collect();
        SampleReader { formats: self.formats, hints, payloads, attributes }.open(&self.files).await
    }
}

fn attribute(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("it must be KEY=VALUE")?;
    Ok((key.into(), value.into()))
}
