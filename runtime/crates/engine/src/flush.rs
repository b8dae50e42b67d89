//! When a lane's waiting messages become a batch.

use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use smart_default::SmartDefault;

/// The settings `[flush]`.
#[derive(Clone, Copy, Debug, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FlushConfig {
    #[default(100_000)]
    pub max_rows: usize,
    #[default(ByteSize::mib(32))]
    pub max_bytes: ByteSize,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(1))]
    pub max_delay: Duration,
}

/// What ended a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flush {
    Rows,
    Bytes,
    Time,
    /// The source would soon send no more until some of its messages are acked.
    Window,
    /// The input ended.
    Drain,
}

impl Flush {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rows => "rows",
            Self::Bytes => "bytes",
            Self::Time => "time",
            Self::Window => "window",
            Self::Drain => "drain",
        }
    }
}
