//! `rowmill status`, `pause` and `resume`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use rowmill_engine::control::{State, Status};

use super::terminal::printable;
use crate::config::Config;
use crate::http::admin;

#[derive(Args)]
pub struct Ask {
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

impl Ask {
    /// Fails if the pipeline is failing or stuck, so that a script can tell.
    pub async fn execute(self, config: &Config, action: &str) -> Result<ExitCode> {
        let status = admin::ask(config, action).await?;
        if self.json {
            println!("{}", serde_json::to_string(&status)?);
        } else {
            print(&status);
        }
        let is_unwell = action == "status" && matches!(status.state, State::Failing | State::Stuck);
        Ok(if is_unwell { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

fn print(status: &Status) {
    let messages = &status.messages;
    let uptime =
        humantime_serde::re::humantime::format_duration(Duration::from_secs(status.uptime_seconds));
    println!("state          {}, up {uptime}", format!("{:?}", status.state).to_lowercase());
    println!("received       {}", messages.received);
    println!("stored         {}", messages.stored);
    println!("dropped        {}", messages.dropped);
    println!("dead-lettered  {}", messages.all_dead_lettered());
    println!("returned       {}", messages.returned);
    println!(
        "in flight      {}, the oldest for {:.1} s",
        messages.in_flight(),
        status.oldest_held_seconds
    );
    println!(
        "memory         {} of {}",
        ByteSize(status.memory_used),
        ByteSize(status.memory_limit)
    );
    for trouble in &status.troubles {
        println!("trouble        {}", printable(trouble));
    }
    for warning in &status.warnings {
        println!("warning        {}", printable(warning));
    }
}
