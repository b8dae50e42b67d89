//! The settings `[source]` and `[push]`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use rowmill_engine::list::List;
use rowmill_rows::decode::{Encoding, avro};
use serde::Deserialize;
use smart_default::SmartDefault;

#[derive(Clone, Debug, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SourceConfig {
    pub subscription: List,
    pub format: Option<Format>,
    pub avro_schema: Option<PathBuf>,
    /// Pub/Sub schemas to trust besides the topic's own.
    pub schemas: List,
    /// Accepts that Pub/Sub may move healthy messages to a subscription's own dead-letter topic.
    pub allow_dead_letter_policy: bool,
    /// Pub/Sub's address, for a regional or private endpoint.
    #[default = "https://pubsub.googleapis.com"]
    pub endpoint: String,
    #[default(NonZeroUsize::new(8).unwrap())]
    pub streams: NonZeroUsize,
    pub max_messages_per_second: Option<NonZeroU32>,
}

impl SourceConfig {
    /// The encoding of messages that have no Pub/Sub schema.
    pub fn encoding(&self) -> anyhow::Result<Encoding> {
        Ok(match (&self.avro_schema, self.format) {
            (Some(file), _) => {
                let schema = std::fs::read_to_string(file)
                    .map_err(Into::into)
                    .and_then(|text| avro::Schema::parse(&text));
                Encoding::AvroBinary(Arc::new(
                    schema.with_context(|| format!("source.avro_schema {}", file.display()))?,
                ))
            }
            (None, Some(Format::Avro)) => Encoding::Unknown(
                "the message is not an Avro container file, and source.avro_schema is not set"
                    .into(),
            ),
            (None, _) => Encoding::Json,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(variant_identifier, rename_all = "lowercase")]
pub enum Format {
    Json,
    Avro,
}

#[derive(Clone, Debug, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PushConfig {
    pub audience: Option<String>,
    pub service_account: Option<String>,
    pub allow_unauthenticated: bool,
    /// Where the keys that sign tokens are published.
    #[default = "https://www.googleapis.com/oauth2/v3/certs"]
    pub keys_url: String,
}
