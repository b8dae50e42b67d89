//! Standard output and standard error, either of which may be a pipe that its reader has closed.
//!
//! The standard library's `println!` and its kin panic then. These take their place throughout the
//! crate, and drop the text, so that a command finishes its work and exits with its own status.

use std::fmt::Arguments;
use std::io::{Error, ErrorKind, Result, Write, stderr, stdout};
use std::sync::OnceLock;

macro_rules! print {
    ($($text:tt)+) => { $crate::output::to_stdout(format_args!($($text)+)) };
}

macro_rules! println {
    () => { print!("\n") };
    ($($text:tt)+) => { print!("{}\n", format_args!($($text)+)) };
}

macro_rules! eprint {
    ($($text:tt)+) => { $crate::output::to_stderr(format_args!($($text)+)) };
}

macro_rules! eprintln {
    () => { eprint!("\n") };
    ($($text:tt)+) => { eprint!("{}\n", format_args!($($text)+)) };
}

/// What a shell reports for a program that SIGPIPE ended.
const CLOSED_PIPE_STATUS: i32 = 141;

static LOSS: OnceLock<Error> = OnceLock::new();

pub fn to_stdout(text: Arguments) {
    if let Err(error) = stdout().write_fmt(text)
        && error.kind() != ErrorKind::BrokenPipe
    {
        _ = LOSS.set(error);
    }
}

pub fn to_stderr(text: Arguments) {
    _ = stderr().write_fmt(text);
}

/// Fails if output that somebody wanted was lost, as on a full disk.
pub fn check_written() -> anyhow::Result<()> {
    LOSS.get().map_or(Ok(()), |error| anyhow::bail!("cannot write to standard output: {error}"))
}

/// Standard output for a command whose only work is to print. It ends when its reader does.
pub struct UntilClosed;

impl Write for UntilClosed {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        stdout().write(bytes).inspect_err(exit_if_closed)
    }

    fn flush(&mut self) -> Result<()> {
        stdout().flush().inspect_err(exit_if_closed)
    }
}

fn exit_if_closed(error: &Error) {
    if error.kind() == ErrorKind::BrokenPipe {
        std::process::exit(CLOSED_PIPE_STATUS);
    }
}
