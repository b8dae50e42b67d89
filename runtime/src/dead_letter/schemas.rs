//! Finds the schemas of listed dead letters, so that their examples can be shown as JSON.

use std::collections::HashMap;
use std::slice;
use std::time::Duration;

use anyhow::Result;
use rowmill_engine::dead_letter::DeadLetter;
use rowmill_engine::telemetry::Telemetry;
use rowmill_pubsub::{Client, Encodings};
use rowmill_rows::decode::Encoding;
use tokio::time::timeout;

use crate::config::Config;

/// A list is of use without its schemas, so it does not wait out an outage for them.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Schemas<'a> {
    config: &'a Config,
    configured: Encoding,
    /// By subscription. `None` for one whose schemas cannot be had.
    encodings: HashMap<String, Option<Encodings>>,
}

impl<'a> Schemas<'a> {
    pub fn new(config: &'a Config) -> Self {
        let configured = config.source.encoding().unwrap_or_default();
        Self { config, configured, encodings: HashMap::new() }
    }

    /// Sets the encoding of the letter's message. Pub/Sub is asked only if that names a schema.
    pub async fn resolve(&mut self, letter: &mut DeadLetter) {
        let (config, name) = (self.config, &letter.subscription);
        // Another pipeline's letters may be in another format.
        let mut listed = config.source.subscription.iter();
        let Some(name) = listed.find(|listed| *listed == name || name.is_empty()) else { return };
        if letter.message.attributes.get("googclient_schemaname").is_none() {
            letter.message.encoding = self.configured.clone();
            return;
        }
        let entry = self.encodings.entry(name.clone()).or_insert_with(|| open(config, name).ok());
        if let Some(encodings) = entry
            && timeout(PATIENCE, encodings.resolve(slice::from_mut(&mut letter.message)))
                .await
                .is_err()
        {
            *entry = None;
        }
    }
}

fn open(config: &Config, subscription: &str) -> Result<Encodings> {
    let client = Client::new(&config.source.endpoint, Telemetry::unexported())?;
    Encodings::new(&client, subscription, &config.source, config.transform.is_some())
}
