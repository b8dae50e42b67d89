//! StreamingPull as a source: the streams, the leases on what they bring, and the acks.

mod acks;
mod lease;
mod stream;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rowmill_engine::chunk::{Chunk, Origin};
use tokio::sync::mpsc;

pub use self::lease::Leases;
use self::stream::PullStream;
use crate::intake::Intake;
use crate::subscription::Subscription;

impl Subscription {
    pub fn pull(self, intake: &Intake, pipeline: mpsc::Sender<Chunk>) {
        let (client, name, ordered) =
            (self.client.clone(), self.name.clone(), self.details.enable_message_ordering);
        let leases =
            Leases::start(client.clone(), name.clone(), intake.lease, intake.tasks.clone());
        leases.exactly_once.store(self.details.enable_exactly_once_delivery, Ordering::Relaxed);
        let chunks = self.admit(intake, pipeline);
        for _ in 0..intake.streams {
            let stream = PullStream {
                client: client.clone(),
                leases: leases.clone(),
                origin: Arc::new(Origin {
                    name: name.clone(),
                    ordered,
                    window: Some(intake.window),
                }),
                intake: intake.clone(),
                chunks: chunks.clone(),
            };
            tokio::spawn(stream.run());
        }
    }
}
