//! Keeps a process that was paused from sending an insert whose claim has run out meanwhile.

use std::io::{Error, ErrorKind, Result};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, stream};
use tokio::time::Instant;

/// An insert's body. It breaks off, so that the server stores nothing, if it begins too late for
/// the server's `time_limit` to run out before `over_by`, or would end too close to `over_by`.
pub fn body(
    frames: Vec<Bytes>,
    over_by: Instant,
    time_limit: Duration,
) -> impl Stream<Item = Result<Bytes>> + use<> {
    let (mut frames, mut needed) = (frames.into_iter(), time_limit);
    stream::iter(std::iter::from_fn(move || {
        if Instant::now() + needed > over_by {
            return Some(Err(Error::new(ErrorKind::TimedOut, "the insert was not sent in time")));
        }
        needed = time_limit / 4;
        frames.next().map(Ok)
    }))
}

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[tokio::test]
    async fn only_a_timely_body_is_sent() {
        let send = |left| body(vec!["rows".into()], Instant::now() + left, MINUTE);
        assert_eq!(send(2 * MINUTE).map(Result::unwrap).collect::<Vec<_>>().await, ["rows"]);
        assert!(send(MINUTE / 2).next().await.unwrap().is_err());
    }

    #[tokio::test]
    async fn a_body_that_is_held_up_never_ends() {
        let over_by = Instant::now() + Duration::from_secs(1);
        let mut body = body(vec!["rows".into()], over_by, Duration::ZERO);
        body.next().await;
        tokio::time::sleep_until(over_by + Duration::from_millis(1)).await;
        assert!(body.next().await.unwrap().is_err());
    }
}
