//! A call that gave no usable output, and whose fault that is.

#[derive(Debug)]
pub struct Crash {
    pub cause: Cause,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The module failed on one of the call's messages. The reason may quote it.
    Message,
    /// The memory ran out in an instance that earlier messages had used, so they may be the cause.
    Leak,
    /// The call passed its slice of time, which is less than its timeout.
    Slice,
    /// The host refused memory that the module's limit allows.
    HostMemory,
    /// No instance could be made. The module has seen no message, so the reason quotes none.
    NoInstance,
}

impl Crash {
    pub fn new(cause: Cause, reason: impl Into<String>) -> Self {
        Self { cause, reason: reason.into() }
    }
}
