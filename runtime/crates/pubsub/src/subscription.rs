//! A subscription as a source of chunks.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use google_cloud_pubsub::model;
use rowmill_engine::chunk::{Chunk, Order};
use tokio::sync::mpsc;

use crate::client::Client;
use crate::config::SourceConfig;
use crate::encodings::Encodings;
use crate::intake::Intake;

pub struct Subscription {
    pub name: String,
    pub details: model::Subscription,
    pub encodings: Encodings,
    pub(crate) client: Client,
    /// Whether chunks are waiting for a schema, the rate limit or the pipeline.
    pub(crate) has_queue: Arc<AtomicBool>,
}

impl Subscription {
    pub async fn open(client: &Client, name: &str, config: &SourceConfig) -> anyhow::Result<Self> {
        let details = client
            .telemetry
            .patiently("reach Pub/Sub", || async { Ok(client.admin.subscription(name).await?) })
            .await?;
        let encodings = Encodings::new(client, &details.topic, config).await?;
        let has_queue = Arc::default();
        Ok(Self { name: name.into(), details, client: client.clone(), encodings, has_queue })
    }

    pub(crate) fn order(&self) -> Order {
        if self.details.enable_message_ordering { Order::ByKey } else { Order::Any }
    }

    /// The way into the pipeline for this subscription's chunks. It is unbounded, because a
    /// message that is not read has no lease; the window and the budget bound it.
    pub fn admit(
        self,
        intake: &Intake,
        pipeline: mpsc::Sender<Chunk>,
    ) -> mpsc::UnboundedSender<Chunk> {
        let (chunks, arrived) = mpsc::unbounded_channel();
        intake.tasks.spawn(admit(arrived, self, intake.clone(), pipeline));
        chunks
    }
}

/// Passes chunks on once their schemas are known and the rate allows. On stop, hands back the rest.
async fn admit(
    mut arrived: mpsc::UnboundedReceiver<Chunk>,
    Subscription { mut encodings, has_queue, .. }: Subscription,
    intake: Intake,
    pipeline: mpsc::Sender<Chunk>,
) {
    let mut waiting = None;
    let admitting = async {
        while let Some(chunk) = arrived.recv().await {
            has_queue.store(true, Ordering::Relaxed);
            encodings.resolve(&mut waiting.insert(chunk).messages).await;
            while let Some(chunk) = &waiting {
                let mut count = chunk.messages.len();
                if let Some((rate, burst)) = &intake.rate {
                    count = count.min(burst.get() as usize);
                    _ = rate.until_n_ready(NonZeroU32::new(count as u32).unwrap_or(*burst)).await;
                }
                let (Ok(slot), Some(chunk)) = (pipeline.reserve().await, waiting.take()) else {
                    return;
                };
                let front;
                (front, waiting) = chunk.split(count);
                slot.send(front);
            }
            has_queue.store(!arrived.is_empty(), Ordering::Relaxed);
        }
    };
    intake.control.stop.run_until_cancelled(admitting).await;
    drop(pipeline);
    // Not before the streams are closed, or Pub/Sub would send the messages straight back to them.
    let mut unstarted = Vec::from_iter(waiting);
    while arrived.recv_many(&mut unstarted, usize::MAX).await > 0 {}
    unstarted.into_iter().for_each(|chunk| chunk.receipt.hand_back());
}
