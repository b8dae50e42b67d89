//! The commands that a person waits for: `rowmill try` and `rowmill dlq replay`.

use std::fs::{self, File};
use std::process::Stdio;

use anyhow::{Result, ensure};
use tokio::process::Command;

use crate::backlog::{Outcome, json_lines};
use crate::median;
use crate::scenario::{ENRICH, JSON, Scenario};
use crate::stack::{Stack, rowmill_binary};
use crate::usage::{self, Cost};

const SAMPLES: [usize; 2] = [1, 100_000];
const DEAD_LETTERS: usize = 50_000;

pub async fn measure(runs: usize) -> Result<()> {
    println!("\nFrom start to exit, median of {runs}\n");
    println!("| Command | Scenario | Messages | Time, ms | CPU, ms |\n|---|---|--:|--:|--:|");
    for scenario in [JSON, ENRICH] {
        for samples in SAMPLES {
            let label = format!("try | {} | {samples}", scenario.name);
            report(&label, runs, async || try_samples(scenario, samples).await).await?;
        }
    }
    report(&format!("dlq replay | json | {DEAD_LETTERS}"), runs, replay).await
}

async fn report(label: &str, runs: usize, run: impl AsyncFn() -> Result<Cost>) -> Result<()> {
    let mut all = Vec::new();
    for _ in 0..runs {
        all.push(run().await?);
    }
    let (time, cpu) = (median(&all, |cost| cost.seconds), median(&all, |cost| cost.cpu_seconds));
    println!("| {label} | {:.1} | {:.1} |", time * 1e3, cpu * 1e3);
    Ok(())
}

/// With the table in a file, so that no server is timed.
async fn try_samples(scenario: Scenario, samples: usize) -> Result<Cost> {
    let stack = Stack::new(scenario).await?;
    let file = |name| stack.folder.path().join(name);
    fs::write(file("table.sql"), (scenario.tables)())?;
    fs::write(file("samples.jsonl"), json_lines(samples))?;
    let cost = run(&stack, "try --table-file table.sql samples.jsonl").await?;
    let rows = fs::read_to_string(file("output"))?.lines().count();
    ensure!(rows == samples, "{samples} samples gave {rows} rows");
    Ok(cost)
}

/// Every message first fails on a column that is too narrow, which is then widened.
async fn replay() -> Result<Cost> {
    let stack = Stack::new(Scenario {
        settings: "dead_letter.table = 'dead'\ndead_letter.hold_above = 1",
        ..JSON
    })
    .await?;
    let alter = "ALTER TABLE events MODIFY COLUMN session_id";
    stack.database.sql(&format!("{alter} FixedString(1)")).await?;
    let outcome = stack.publish_backlog(DEAD_LETTERS)?;
    stack.drain(&mut stack.start().await?).await?;
    stack.database.sql(&format!("{alter} String")).await?;
    let cost = run(&stack, "dlq replay").await?;
    // The topic keeps its copies of the letters.
    stack.finish(Outcome { dead_letters: DEAD_LETTERS, ..outcome }).await?;
    Ok(cost)
}

/// Runs rowmill in the stack's folder, where the file `output` takes what it prints.
async fn run(stack: &Stack, words: &str) -> Result<Cost> {
    let (mut command, folder) = (Command::new(rowmill_binary()?), stack.folder.path());
    command.args(words.split(' ')).arg("--config").arg(stack.write_config()?).current_dir(folder);
    command.env_clear().envs([("RUST_LOG", "warn"), ("PUBSUB_EMULATOR_HOST", stack.pubsub.host())]);
    command.stdin(Stdio::null()).stdout(File::create(folder.join("output"))?);
    usage::watch(command.kill_on_drop(true).spawn()?).await
}
