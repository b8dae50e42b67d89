//! Talking to a person.

use std::io::{IsTerminal, stderr, stdin, stdout};

/// Yes, where nobody has seen the output or can answer.
pub async fn confirm(question: &str) -> anyhow::Result<bool> {
    if !(stdin().is_terminal() && stdout().is_terminal() && stderr().is_terminal()) {
        return Ok(true);
    }
    eprint!("{question} [y/N] ");
    let answer = tokio::task::spawn_blocking(|| stdin().lines().next().transpose()).await??;
    Ok(matches!(answer.unwrap_or_default().trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Users' text stays text on a terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() })
        .collect()
}
