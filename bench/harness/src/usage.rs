//! What a process uses, as Linux counts it.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use tokio::process::Child;

#[derive(Clone)]
pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mebibytes: f64,
}

/// What a running process uses until `work` is done. The peak is that of its whole life.
pub async fn during(process: u32, work: impl Future<Output = Result<()>>) -> Result<Cost> {
    let (started, before) = (Instant::now(), cpu_seconds(process)?);
    work.await?;
    Ok(Cost {
        seconds: started.elapsed().as_secs_f64(),
        cpu_seconds: cpu_seconds(process)? - before,
        peak_mebibytes: peak_mebibytes(process)?,
    })
}

/// What a process that was just started uses until its exit, which must be a success.
pub async fn watch(mut rowmill: Child) -> Result<Cost> {
    let (process, started) = (rowmill.id().context("rowmill has exited")?, Instant::now());
    // Until it is reaped, its CPU clock can still be read. Its memory cannot, so that is polled.
    let unreaped = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
    let mut exit = tokio::task::spawn_blocking(move || waitid(Id::Pid(pid(process)), unreaped));
    let mut peak = 0.0;
    while tokio::time::timeout(Duration::from_millis(20), &mut exit).await.is_err() {
        peak = peak_mebibytes(process).unwrap_or(peak);
    }
    let (seconds, cpu_seconds) = (started.elapsed().as_secs_f64(), cpu_seconds(process)?);
    let status = rowmill.wait().await?;
    ensure!(status.success(), "rowmill ended with {status}");
    Ok(Cost { seconds, cpu_seconds, peak_mebibytes: peak })
}

/// User and system time of all threads, ended ones too, from the scheduler's count of nanoseconds.
pub fn cpu_seconds(process: u32) -> Result<f64> {
    Ok(Duration::from(clock_getcpuclockid(pid(process))?.now()?).as_secs_f64())
}

/// The most resident memory that it ever had.
fn peak_mebibytes(process: u32) -> Result<f64> {
    Ok(f64::from(status(process, "VmHWM:")?) / 1024.0)
}

fn status(process: u32, key: &str) -> Result<u32> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let mut words = status.split_whitespace().skip_while(|&word| word != key);
    Ok(words.nth(1).with_context(|| format!("no {key}"))?.parse()?)
}

fn pid(process: u32) -> Pid {
    Pid::from_raw(process.cast_signed())
}
