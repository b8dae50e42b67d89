//! A dead-letter topic that cannot be described. Without a subscription it would discard what it is
//! given, so no letter is acked on its word alone.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use rowmill_clickhouse::Client;
use rowmill_clickhouse::dead_letter::DeadLetterTable;
use rowmill_engine::dead_letter::{DeadLetter, DeadLetterSink};
use rowmill_engine::failure::Failure;
use rowmill_pubsub::dead_letter::DeadLetterTopic;
use tokio::sync::OnceCell;

use crate::config::SPARE_TABLE;

pub const REMEDY: &str = "grant roles/pubsub.viewer on the topic, or set dead_letter.table or \
    dead_letter.topic_has_subscription = true";

pub struct UnseenTopic {
    topic: DeadLetterTopic,
    clickhouse: Arc<Client>,
    /// Settled at the first letter. `None` if the topic could be checked by then.
    spare: OnceCell<Option<DeadLetterTable>>,
}

impl UnseenTopic {
    pub fn new(topic: DeadLetterTopic, clickhouse: Arc<Client>) -> Self {
        Self { topic, clickhouse, spare: OnceCell::new() }
    }

    async fn open_spare(&self) -> Result<Option<DeadLetterTable>, Failure> {
        if self.topic.check().await? {
            return Ok(None);
        }
        let table = DeadLetterTable::open(self.clickhouse.clone(), SPARE_TABLE).await;
        table.map(Some).map_err(|error| {
            Failure::operator(format!(
                "dead_letter.topic is not known to keep them: {REMEDY}. Nor can {SPARE_TABLE} \
                 keep them: {error:#}"
            ))
        })
    }
}

impl DeadLetterSink for UnseenTopic {
    fn keep<'a>(&'a self, letters: &'a [DeadLetter]) -> LocalBoxFuture<'a, Result<(), Failure>> {
        Box::pin(async {
            let open =
                || self.clickhouse.telemetry.persist("keep dead letters", || self.open_spare());
            if let Some(table) = self.spare.get_or_init(open).await {
                table.keep(letters).await?;
            }
            self.topic.keep(letters).await
        })
    }
}
