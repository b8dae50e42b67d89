//! The topic as a place for dead letters.

use anyhow::{Context, Result};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use rowmill_engine::dead_letter::{DeadLetter, DeadLetterSink};
use rowmill_engine::failure::Failure;

use super::encode::encode;
use crate::client::{Client, if_permitted, requests};

pub struct DeadLetterTopic {
    client: Client,
    name: String,
}

impl DeadLetterTopic {
    /// Also says whether the topic is known to keep letters, which takes a role that may be missing.
    pub async fn open(client: Client, name: &str) -> Result<(Self, bool)> {
        let topic = Self { client, name: name.into() };
        let checked = topic.client.telemetry.patiently("reach Pub/Sub", || topic.check());
        let is_known = checked.await.context("dead_letter.topic")?;
        Ok((topic, is_known))
    }

    /// Fails if the topic would not keep letters. `false` if it cannot be seen.
    pub async fn check(&self) -> Result<bool, Failure> {
        let (admin, name) = (&self.client.admin, &self.name);
        let look = async { Ok((admin.topic(name).await?, admin.subscriptions_of(name).await?)) };
        let Some((topic, subscriptions)) = if_permitted(look.await)? else { return Ok(false) };
        if subscriptions.is_empty() {
            Err(Failure::operator(format!(
                "{name} has no subscription, so Pub/Sub would discard dead letters: run \
                 `gcloud pubsub subscriptions create NAME --topic={name} --expiration-period=never`"
            )))
        } else if topic.schema_settings.is_some() {
            Err(Failure::operator(format!(
                "{name} has a schema, which would refuse bad messages: use a topic without one"
            )))
        } else {
            Ok(true)
        }
    }

    async fn publish(&self, letters: &[DeadLetter]) {
        let Client { publisher, telemetry, .. } = &self.client;
        for request in requests(letters.iter().flat_map(encode)) {
            let publish = || async { Ok(publisher.publish(&self.name, &request).await?) };
            telemetry.persist("publish dead letters", publish).await;
        }
    }
}

impl DeadLetterSink for DeadLetterTopic {
    fn keep<'a>(&'a self, letters: &'a [DeadLetter]) -> LocalBoxFuture<'a, Result<(), Failure>> {
        Box::pin(self.publish(letters).map(Ok))
    }
}
