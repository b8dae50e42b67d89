//! The topic as a place for dead letters.

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use rowmill_engine::dead_letter::{DeadLetter, DeadLetterSink};
use rowmill_engine::failure::Failure;

use super::encode::encode;
use crate::client::{Client, requests};

pub struct DeadLetterTopic {
    client: Client,
    name: String,
}

impl DeadLetterTopic {
    pub async fn open(client: Client, name: &str) -> Result<Self> {
        let admin = &client.admin;
        let look = || async { Ok((admin.topic(name).await?, admin.subscriptions_of(name).await?)) };
        let (topic, subscriptions) =
            client.telemetry.patiently("reach Pub/Sub", look).await.context("dead_letter.topic")?;
        ensure!(
            !subscriptions.is_empty(),
            "dead_letter.topic {name} has no subscription, so Pub/Sub would discard dead letters: run \
             `gcloud pubsub subscriptions create NAME --topic={name} --expiration-period=never`"
        );
        ensure!(
            topic.schema_settings.is_none(),
            "dead_letter.topic {name} has a schema, which would refuse bad messages: use a topic without one"
        );
        Ok(Self { client, name: name.into() })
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
