//! StreamingPull as a source: the streams, the leases on what they bring, and the acks.

mod ack_ids;
mod acks;
mod lease;
mod stream;

use std::sync::{Arc, Once};

use rowmill_engine::chunk::Chunk;
use tokio::sync::mpsc;

pub use self::lease::Leases;
use self::stream::PullStream;
use crate::intake::Intake;
use crate::subscription::Subscription;

impl Subscription {
    pub fn pull(self, intake: &Intake, pipeline: mpsc::Sender<Chunk>) {
        let (client, name, order) = (self.client.clone(), self.name.clone(), self.order());
        let leases = Leases::start(client.clone(), name.clone(), intake.tasks.clone());
        let has_queue = self.has_queue.clone();
        let policy_warning = (!self.allows_dead_letter_policy).then(|| Arc::new(Once::new()));
        let chunks = self.admit(intake, pipeline);
        for _ in 0..intake.streams {
            let stream = PullStream {
                client: client.clone(),
                leases: leases.clone(),
                name: name.clone(),
                order,
                policy_warning: policy_warning.clone(),
                has_queue: has_queue.clone(),
                intake: intake.clone(),
                chunks: chunks.clone(),
            };
            tokio::spawn(stream.run());
        }
    }
}
