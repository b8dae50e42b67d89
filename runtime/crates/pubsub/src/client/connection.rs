//! The time limit on a call, and the replacing of a connection that hangs.

use std::sync::Mutex;
use std::time::Duration;

use tonic::{Code, Status};

pub const CALL_TIMEOUT: Duration = Duration::from_secs(20);

/// A client or a channel. It is made at its first call, as each loads the system's certificates.
pub struct Connection<T>(Mutex<Option<T>>);

impl<T: Clone> Connection<T> {
    pub fn unopened() -> Self {
        Self(Mutex::new(None))
    }

    /// `open` is awaited at the first call, and at the next after one that got no answer.
    pub async fn call<R, Call: Future<Output = Result<R, Status>>>(
        &self,
        open: impl Future<Output = Result<T, Status>>,
        call: impl FnOnce(T) -> Call,
    ) -> Result<R, Status> {
        let attempt = async {
            let existing = self.0.lock().unwrap().clone();
            let connection = match existing {
                Some(connection) => connection,
                None => {
                    let opened = open.await?;
                    self.0.lock().unwrap().insert(opened).clone()
                }
            };
            call(connection).await
        };
        let result = tokio::time::timeout(CALL_TIMEOUT, attempt).await;
        result.unwrap_or_else(|_| Err(no_answer())).inspect_err(|status| {
            if status.code() == Code::DeadlineExceeded {
                *self.0.lock().unwrap() = None;
            }
        })
    }
}

pub fn no_answer() -> Status {
    Status::deadline_exceeded("no answer")
}
