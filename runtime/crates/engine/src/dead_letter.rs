//! Gives rejected messages to the places that keep them, and only then acks them.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use jiff::Timestamp;
use rowmill_rows::message::Message;
use rowmill_rows::rejection::Rejection;
use tokio::sync::mpsc;

use crate::chunk::Chunk;
use crate::telemetry::{Outcome, Telemetry};

/// A rejected message, with all that is needed to understand it and to replay it.
#[derive(Clone, Debug, Default)]
pub struct DeadLetter {
    /// The original, with its own id and publish time.
    pub message: Message,
    pub stage: String,
    pub column: String,
    /// The whole rejection, in words.
    pub error: String,
    /// The same without its column and value. Empty in a letter that was read back.
    pub reason: String,
    pub subscription: String,
    /// The transform's hash. Empty without one, and in a letter that was read back.
    pub module: Arc<str>,
    pub failed_at: Timestamp,
}

/// An original's publish time, id and subscription. Two pipelines may both fail on one message.
pub type LetterKey = (i64, Bytes, String);

pub fn letter_key(message: &Message, subscription: &str) -> LetterKey {
    (message.publish_time_nanos, Bytes::copy_from_slice(&message.id), subscription.into())
}

impl DeadLetter {
    /// One that comes from no pipeline.
    pub fn new(message: Message, rejection: &Rejection) -> Self {
        Self {
            message,
            stage: rejection.stage.name().into(),
            column: rejection.column.clone(),
            error: rejection.to_string(),
            reason: rejection.reason.clone(),
            failed_at: Timestamp::now(),
            ..Self::default()
        }
    }
}

/// Messages that were rejected, and why each was.
pub struct RejectedChunk {
    pub chunk: Chunk,
    pub rejections: Vec<Rejection>,
    pub module: Arc<str>,
}

impl RejectedChunk {
    pub fn letters(&self) -> impl Iterator<Item = DeadLetter> {
        let letter = |(message, rejection): (&Message, _)| DeadLetter {
            subscription: self.chunk.origin.name.clone(),
            module: self.module.clone(),
            ..DeadLetter::new(message.clone(), rejection)
        };
        self.chunk.messages.iter().zip(&self.rejections).map(letter)
    }
}

/// A place that keeps dead letters.
pub trait DeadLetterSink {
    /// Tries until all of them are kept.
    fn keep<'a>(&'a self, letters: &'a [DeadLetter]) -> LocalBoxFuture<'a, ()>;
}

/// Where a pipeline's dead letters go.
pub struct DeadLetters {
    pub sinks: Vec<Box<dyn DeadLetterSink>>,
    pub telemetry: Telemetry,
}

impl DeadLetters {
    /// Runs apart from the inserts, so that good messages flow while dead letters cannot be sent.
    pub async fn send_all(self, mut queue: mpsc::UnboundedReceiver<RejectedChunk>) {
        let mut waiting = Vec::new();
        while queue.recv_many(&mut waiting, 1000).await > 0 {
            let letters: Vec<_> = waiting.iter().flat_map(RejectedChunk::letters).collect();
            for sink in &self.sinks {
                sink.keep(&letters).await;
            }
            for rejection in waiting.iter().flat_map(|rejected| &rejected.rejections) {
                self.telemetry.metrics.ended(Outcome::DeadLettered(rejection.stage), 1);
            }
            tracing::warn!(
                messages = letters.len(),
                first_stage = letters[0].stage,
                "sent dead letters"
            );
            waiting.drain(..).for_each(|rejected| rejected.chunk.receipt.ack());
        }
    }
}
