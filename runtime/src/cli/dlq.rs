//! `rowmill dlq list`, `dlq replay` and `dlq release`.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};
use rowmill_clickhouse::dead_letter::Purpose;
use rowmill_engine::telemetry::Telemetry;
use rowmill_pubsub::dead_letter::QUIET;

use super::arguments::{ConfigFile, WithConfig};
use super::signals::stop_on_signal;
use super::terminal::printable;
use crate::config::Config;
use crate::dead_letter::{Groups, Letters, Schemas, Selection, Tally, replay};
use crate::http::admin::{self, Action};

const MAX_GROUPS_SHOWN: usize = 50;

#[derive(Subcommand)]
pub(super) enum Dlq {
    /// Group the dead letters by reason, and consume none
    List(WithConfig<List>),
    /// Send dead letters through the pipeline again, under their original identity
    Replay(WithConfig<Replay>),
    /// Let a flood of failures, which the pipeline on this host holds, become dead letters
    Release(ConfigFile),
}

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    selection: Selection,
    /// Examples to show for each reason
    #[arg(long, default_value_t = 2, value_name = "N")]
    examples: usize,
    /// From a subscription, stop after about this many
    #[arg(long, default_value_t = 1000, value_name = "N")]
    sample: usize,
}

#[derive(Args)]
pub struct Replay {
    #[command(flatten)]
    selection: Selection,
    /// Say what would happen, and store nothing
    #[arg(long)]
    dry_run: bool,
}

impl Dlq {
    pub async fn execute(self) -> Result<ExitCode> {
        match self {
            Self::List(WithConfig { file, command }) => command.execute(&file.load()?).await,
            Self::Replay(WithConfig { file, command }) => command.execute(&file.load()?).await,
            Self::Release(file) => release(&file.load()?).await,
        }
    }
}

async fn release(config: &Config) -> Result<ExitCode> {
    for report in admin::ask(config, Action::Release).await?.pipelines {
        println!(
            "{}: failures become dead letters until the flood ends, if there is one",
            report.identity
        );
    }
    Ok(ExitCode::SUCCESS)
}

impl List {
    async fn execute(self, config: &Config) -> Result<ExitCode> {
        let mut letters =
            self.selection.open(config, Purpose::List, &Telemetry::unexported()).await?;
        let is_table = matches!(letters, Letters::Table(_));
        let limit = if is_table { usize::MAX } else { self.sample };
        let (mut groups, mut schemas, mut read) = (Groups::default(), Schemas::new(config), 0);
        while read < limit
            && let Some(page) = letters.next_page().await?
        {
            read += page.len();
            for mut letter in page.into_iter().filter(|letter| self.selection.includes(letter)) {
                schemas.resolve(&mut letter).await;
                groups.add(&letter, self.examples);
            }
        }
        letters.close().await;
        if !is_table && read == 0 {
            println!(
                "no dead letter came in {QUIET:?}. Pub/Sub never says that a subscription is \
                 empty: its metric num_undelivered_messages does"
            );
            return Ok(ExitCode::SUCCESS);
        }
        println!(
            "dead letters: {}{}",
            groups.total(),
            if read >= limit { format!(", in a sample of {read}") } else { String::new() }
        );
        print(&groups);
        Ok(ExitCode::SUCCESS)
    }
}

impl Replay {
    /// The first Ctrl-C ends the reading, so that all that is stored is also marked.
    /// Fails if any selected letter remains.
    async fn execute(self, config: &Config) -> Result<ExitCode> {
        let stop = stop_on_signal()?;
        let abandoned = async {
            stop.cancelled().await;
            let again = stop_on_signal()?;
            eprintln!("finishing the letters that were read; Ctrl-C again quits at once");
            again.cancelled().await;
            bail!("quit: letters may be stored and not yet marked as replayed")
        };
        let style = ProgressStyle::with_template(
            "{spinner} {human_pos} dead letters, {per_sec:.0}, {elapsed}",
        )?;
        let progress = ProgressBar::no_length().with_style(style);
        let Tally { stored, dropped, failed } = tokio::select! {
            result = replay(config, self.selection, self.dry_run, &progress, &stop) => result?,
            result = abandoned => return result,
        };
        let would = if self.dry_run { "dry run; would be " } else { "" };
        println!("{would}stored: {stored}, dropped: {dropped}, failed again: {}", failed.total());
        print(&failed);
        // The writer gives no verdict on a message that it has twice, as from two subscriptions.
        let all_have_verdicts = stored + dropped + failed.total() == progress.position();
        ensure!(
            all_have_verdicts && !stop.is_cancelled(),
            "the replay did not finish; run it again for the rest"
        );
        Ok(if failed.total() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn print(groups: &Groups) {
    let groups = groups.largest_first();
    for ((stage, reason), group) in groups.iter().take(MAX_GROUPS_SHOWN) {
        println!("\n{:>8}  {}", group.count, printable(format!("{stage}  {reason}").trim()));
        println!("{:8}  from {:.0} to {:.0}", "", group.first, group.last);
        for (error, payload) in &group.examples {
            println!("{:8}  - {}\n{:8}    {}", "", printable(error), "", printable(payload));
        }
    }
    if let Some(more @ 1..) = groups.len().checked_sub(MAX_GROUPS_SHOWN) {
        println!("\n… and {more} rarer reasons");
    }
}
