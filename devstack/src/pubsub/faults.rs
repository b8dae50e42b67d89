use std::time::Duration;

/// The switches that stay as they are until changed. All are off at first.
#[derive(Clone, Default)]
pub struct Faults {
    /// Publish answers UNAVAILABLE.
    pub refuse_publish: bool,
    /// GetSchema answers UNAVAILABLE.
    pub refuse_get_schema: bool,
    /// The share of acks, from 0 to 1, that are confirmed but not recorded.
    pub forget_acks: f64,
    /// The share of acks and deadline changes that fail as transient on exactly-once subscriptions.
    pub fail_acks: f64,
    /// The most that one stream carries. The real service allows 10 MB/s.
    pub stream_bytes_per_second: Option<u64>,
    /// Acknowledge answers PERMISSION_DENIED. No role tells it from the other calls of a subscriber.
    pub deny_acks: bool,
    /// ModifyAckDeadline answers PERMISSION_DENIED.
    pub deny_deadline_changes: bool,
    /// This many Pull calls come back empty at once, whatever the backlog.
    pub empty_pulls: usize,
    /// New streams are accepted, and never answered.
    pub mute_streams: bool,
    /// Each call, and each response on a stream, arrives this much later.
    pub latency: Duration,
}

/// A fault that strikes the streams that are open at the time.
#[derive(Clone, Copy, PartialEq)]
pub enum Interruption {
    Reset,
    Silence,
}
