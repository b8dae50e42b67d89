//! The arguments that several commands take.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::config::Config;
use crate::samples::Samples;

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
    /// JSON, JSON Lines or Avro [default: standard input]
    #[arg(value_name = "SAMPLE")]
    pub files: Vec<PathBuf>,
    /// An attribute for every sample; may be repeated
    #[arg(long = "attribute", value_name = "KEY=VALUE", value_parser = attribute)]
    attributes: Vec<(String, String)>,
}

impl SampleFiles {
    pub fn read(&self, config: &Config) -> Result<Samples> {
        Samples::read(&self.files, &config.source.encoding()?, &self.attributes)
    }
}

fn attribute(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("it must be KEY=VALUE")?;
    Ok((key.into(), value.into()))
}
