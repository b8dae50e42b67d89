//! The commands.

mod check;
mod dlq;
mod load;
mod new;
mod run;
mod schema;
mod status;
mod try_samples;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::decode::Encoding;
use crate::samples::Samples;
use crate::telemetry;

/// Moves messages from Google Pub/Sub through a WebAssembly transform into ClickHouse.
#[derive(Parser)]
#[command(name = "rowmill", version)]
enum Command {
    /// Run the pipeline until SIGTERM or Ctrl-C
    Run(ConfigFile),
    /// Test the config, module, connections and grants, and show the mapping and the guarantee
    Check(WithConfig<check::Check>),
    /// Make a transform crate, with a sample, a table, a config and a test
    New(new::New),
    /// Show the rows that sample messages would give, and store nothing
    Try(WithConfig<try_samples::Try>),
    /// Propose a CREATE TABLE for samples, an Avro schema (.avsc) or a transform's output
    Schema(WithConfig<schema::Schema>),
    /// Send files through the same transform and columns: JSON, CSV, Avro or Parquet
    Load(Box<WithConfig<crate::load::Load>>),
    /// List or replay dead letters
    #[command(subcommand)]
    Dlq(dlq::Dlq),
    /// Show how the pipeline on this host is doing
    Status(WithConfig<status::Ask>),
    /// Make the pipeline on this host finish what it holds, and take no more
    Pause(WithConfig<status::Ask>),
    /// Make a paused pipeline take messages again
    Resume(WithConfig<status::Ask>),
}

#[derive(Args)]
struct ConfigFile {
    /// A TOML file. ROWMILL_ variables override it, or stand in for it
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigFile {
    fn load(&self) -> Result<Config> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Config::load(self.config.as_deref(), variables)
    }
}

#[derive(Args)]
struct WithConfig<T: Args> {
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    command: T,
}

#[derive(Args)]
struct SampleFiles {
    /// JSON, JSON Lines or Avro [default: standard input]
    #[arg(value_name = "SAMPLE")]
    files: Vec<PathBuf>,
    /// An attribute for every sample; may be repeated
    #[arg(long = "attribute", value_name = "KEY=VALUE", value_parser = attribute)]
    attributes: Vec<(String, String)>,
}

impl SampleFiles {
    fn read(&self, config: &Config) -> Result<Samples> {
        Samples::read(&self.files, &Encoding::configured(&config.source)?, &self.attributes)
    }
}

fn attribute(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("it must be KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

pub fn main() -> ExitCode {
    let command = Command::parse();
    if !matches!(command, Command::Run(_)) {
        telemetry::init_logs();
    }
    execute(command).unwrap_or_else(|error| {
        eprintln!("rowmill: {error:#}");
        ExitCode::FAILURE
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    // One thread does all the I/O for less CPU than several would. The workers have their own.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Run(file) => run::run(&file.load()?).await.map(|()| ExitCode::SUCCESS),
            Command::Check(WithConfig { file, command }) => {
                command.execute(&file.load()?).await.map(|()| ExitCode::SUCCESS)
            }
            Command::Load(load) => load::load(load.command, load.file.load()?).await,
            Command::Dlq(command) => command.execute().await,
            Command::Status(ask) => ask.command.execute(&ask.file.load()?, "status").await,
            Command::Pause(ask) => ask.command.execute(&ask.file.load()?, "pause").await,
            Command::Resume(ask) => ask.command.execute(&ask.file.load()?, "resume").await,
            Command::New(command) => command.execute().map(|()| ExitCode::SUCCESS),
            Command::Try(WithConfig { file, command }) => command.execute(&file.load()?).await,
            Command::Schema(WithConfig { file, command }) => {
                command.execute(&file.load()?).map(|()| ExitCode::SUCCESS)
            }
        }
    });
    runtime.shutdown_background();
    result
}

/// Text from a message, made safe for a terminal.
fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() })
        .collect()
}

fn stop_on_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            tracing::info!("stopping");
            stop.cancel();
        });
    }
    Ok(stop)
}
