//! The rowmill binary as a child process.

use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;
use tokio::process::{Child, Command};

use super::PATIENCE;

/// Killed when dropped. Its log is shown if the test fails.
pub struct Rowmill {
    child: Child,
    log: NamedTempFile,
}

impl Rowmill {
    /// Without the user's variables, which could point it at real services.
    pub fn command() -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rowmill"));
        command.env_clear().env("PORT", "0").stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    pub fn spawn(command: &mut Command) -> Result<Self> {
        let log = NamedTempFile::new()?;
        let child = command
            .stdout(log.as_file().try_clone()?)
            .stderr(log.as_file().try_clone()?)
            .spawn()?;
        Ok(Self { child, log })
    }

    /// Standard output and standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    /// Polls `condition` until it holds. Fails if rowmill exits first.
    pub async fn until(
        &mut self,
        what: &str,
        mut condition: impl AsyncFnMut() -> bool,
    ) -> Result<()> {
        let poll = async {
            while !condition().await {
                if let Some(status) = self.child.try_wait()? {
                    bail!("rowmill ended with {status}");
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            Ok(())
        };
        let result = tokio::time::timeout(PATIENCE, poll).await.map_err(Into::into).flatten();
        result.with_context(|| format!("waiting until {what}"))
    }

    pub async fn until_logged(&mut self, text: &str) -> Result<()> {
        let path = self.log.path().to_owned();
        let is_logged = async || std::fs::read_to_string(&path).is_ok_and(|log| log.contains(text));
        self.until(&format!("{text:?} is logged"), is_logged).await
    }

    /// Waits for the port that is logged as `http` or `admin`.
    pub async fn port(&mut self, name: &str) -> Result<u16> {
        let marker = format!("listening name=\"{name}\" address=");
        self.until_logged(&marker).await?;
        let log = self.log();
        let address =
            log.split_once(&marker).and_then(|(_, rest)| rest.lines().next()?.rsplit(':').next());
        Ok(address.context("no address is logged")?.parse()?)
    }

    /// The status and body of a GET on the public port.
    pub async fn get(&mut self, path: &str) -> Result<(u16, String)> {
        let url = format!("http://127.0.0.1:{}{path}", self.port("http").await?);
        let response = super::http_client().get(url).send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    }

    /// Asks again until the answer contains `text`, and returns that answer.
    pub async fn until_answer(&mut self, path: &str, text: &str) -> Result<String> {
        let mut answer = String::new();
        super::wait_until(&format!("{path} says {text:?}"), async || {
            answer = self.get(path).await.unwrap_or_default().1;
            answer.contains(text)
        })
        .await?;
        Ok(answer)
    }

    pub fn peak_mib(&self) -> Result<u64> {
        let id = self.child.id().context("rowmill has exited")?;
        let status = std::fs::read_to_string(format!("/proc/{id}/status"))?;
        let kib = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(kib.context("no peak")?.parse::<u64>()? / 1024)
    }

    /// `name` is as for `kill`: TERM, KILL, STOP, CONT.
    pub async fn signal(&self, name: &str) -> Result<()> {
        let id = self.child.id().context("rowmill has exited")?;
        Command::new("sh").arg("-c").arg(format!("kill -{name} {id}")).status().await?;
        Ok(())
    }

    pub async fn exit(&mut self) -> Result<ExitStatus> {
        Ok(tokio::time::timeout(PATIENCE, self.child.wait())
            .await
            .context("waiting for rowmill to exit")??)
    }

    pub async fn terminate(&mut self) -> Result<ExitStatus> {
        self.signal("TERM").await?;
        self.exit().await
    }

    /// What rowmill said as it refused to start.
    pub async fn refusal(mut self) -> Result<String> {
        assert_eq!(self.exit().await?.code(), Some(1));
        Ok(self.log())
    }
}

impl Drop for Rowmill {
    fn drop(&mut self) {
        let log = self.log();
        println!(
            "--- rowmill's log ---\n{}",
            &log[log.floor_char_boundary(log.len().saturating_sub(4000))..]
        );
    }
}

/// What a command that has ended printed.
#[derive(Debug)]
pub struct Finished {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

pub async fn finish(command: &mut Command) -> Result<Finished> {
    let output = tokio::time::timeout(PATIENCE, command.output()).await??;
    let (stdout, stderr) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
    println!("--- {:?} ---\n{stdout}{stderr}", command.as_std().get_args());
    Ok(Finished { success: output.status.success(), stdout, stderr })
}
