//! Finds each message's encoding: from its topic's schema, at its own revision, or from the config.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use foldhash::HashMap;
use google_cloud_pubsub::model::schema;
use rowmill_engine::failure::Failure;
use rowmill_rows::decode::Encoding;
use rowmill_rows::decode::avro::Schema;
use rowmill_rows::message::{Attributes, Message};
use tokio::time::Instant;
use tonic::Code;

use crate::client::{CallFailure, Client};
use crate::config::SourceConfig;

const DELETED: &str = "_deleted-schema_";
const DELETED_TOPIC: &str = "_deleted-topic_";

/// Publishers can make up names, so what is remembered of them is bounded in size and in age.
const MAX_REMEMBERED: usize = 1000;
const FORGET_UNUSABLE_AFTER: Duration = Duration::from_secs(60);

pub struct Encodings {
    client: Client,
    /// None if it cannot be read, which is allowed where the config states the format.
    topic: Option<String>,
    /// A publisher may name any schema in its attributes, so only these are fetched.
    trusted: Vec<String>,
    /// For messages without a Pub/Sub schema.
    configured: Encoding,
    revisions: HashMap<RevisionKey, (Revision, Instant)>,
    /// So that a lookup allocates nothing.
    key_buffer: RevisionKey,
}

/// A schema's name and a revision's id, as a message gives them.
type RevisionKey = (Vec<u8>, Vec<u8>);

#[derive(Clone)]
enum Revision {
    Avro(Arc<Schema>),
    /// Protobuf, or a name on a topic that has no schema: the config decides.
    NotAvro,
    Unusable(Arc<str>),
}

impl Revision {
    fn missing(name: &str) -> Self {
        Self::Unusable(format!("the schema revision {name} does not exist").into())
    }
}

impl Encodings {
    pub async fn new(client: &Client, topic: &str, config: &SourceConfig) -> Result<Self> {
        let mut encodings = Self {
            client: client.clone(),
            topic: (topic != DELETED_TOPIC).then(|| topic.into()),
            trusted: config.schemas.to_vec(),
            configured: config.encoding()?,
            revisions: HashMap::default(),
            key_buffer: RevisionKey::default(),
        };
        let is_stated =
            config.format.is_some() || config.avro_schema.is_some() || !config.schemas.is_empty();
        match client.telemetry.patiently("reach Pub/Sub", || encodings.topic_schema()).await {
            Ok(schema) => encodings.trusted.extend(schema),
            Err(_) if is_stated => encodings.topic = None,
            Err(failure) => {
                return Err(failure).context(
                    "cannot see whether the topic has a schema, and source.format does not say",
                );
            }
        }
        for name in &encodings.trusted {
            // A missing right stops the start. An outage does not, as messages will wait for it.
            if let Err(failure) = client.admin.schema(name).await
                && matches!(failure.status.code(), Code::PermissionDenied | Code::NotFound)
            {
                return Err(Failure::from(failure).into());
            }
        }
        Ok(encodings)
    }

    /// Whether messages may come with a Pub/Sub schema.
    pub fn has_schema(&self) -> bool {
        !self.trusted.is_empty()
    }

    /// Waits for as long as the schema service is down.
    pub async fn resolve(&mut self, messages: &mut [Message]) {
        // Empty slices have a made-up address, which makes `memcmp` slow on some processors.
        let alike = |one: &[u8], next: &[u8]| (one.is_empty() && next.is_empty()) || one == next;
        for same in messages.chunk_by_mut(|one, next| alike(&one.attributes.0, &next.attributes.0))
        {
            let encoding = self.encoding(&same[0].attributes).await;
            same.iter_mut().for_each(|message| message.encoding = encoding.clone());
        }
    }

    async fn encoding(&mut self, attributes: &Attributes) -> Encoding {
        let (mut name, mut id, mut is_json) = (None, &[][..], false);
        for (key, value) in attributes.iter() {
            match key.strip_prefix(b"googclient_schema") {
                Some(key) if key == b"name" => name = Some(value),
                Some(key) if key == b"revisionid" => id = value,
                Some(key) if key == b"encoding" => is_json = value == b"JSON",
                _ => {}
            }
        }
        let Some(name) = name else { return self.configured.clone() };
        let mut key = std::mem::take(&mut self.key_buffer);
        name.clone_into(&mut key.0);
        id.clone_into(&mut key.1);
        let revision = self.revision(&key).await;
        self.key_buffer = key;
        match (revision, is_json) {
            (Revision::Avro(schema), true) => Encoding::AvroJson(schema),
            (Revision::Avro(schema), false) => Encoding::AvroBinary(schema),
            (Revision::NotAvro, true) if let Encoding::AvroBinary(schema) = &self.configured => {
                Encoding::AvroJson(schema.clone())
            }
            (Revision::NotAvro, _) => self.configured.clone(),
            (Revision::Unusable(reason), _) => Encoding::Unknown(reason),
        }
    }

    async fn revision(&mut self, key: &RevisionKey) -> Revision {
        match self.revisions.get(key) {
            Some((revision @ Revision::Avro(_), _)) => return revision.clone(),
            Some((revision, at)) if at.elapsed() < FORGET_UNUSABLE_AFTER => {
                return revision.clone();
            }
            _ if self.revisions.len() >= MAX_REMEMBERED => self.revisions.clear(),
            _ => {}
        }
        let (name, id) = (String::from_utf8_lossy(&key.0), String::from_utf8_lossy(&key.1));
        if !self.trusted.iter().any(|trusted| *trusted == name) {
            // The topic may have been given a schema since the start.
            let current =
                self.client.telemetry.persist("fetch a schema", || self.topic_schema()).await;
            self.trusted.extend(current.filter(|current| *current == name));
        }
        let revision = if self.trusted.iter().any(|trusted| *trusted == name) {
            let name = if id.is_empty() { name.into_owned() } else { format!("{name}@{id}") };
            // The publisher chose the id, and in a URL it could lead to another schema.
            if id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
                self.client.telemetry.persist("fetch a schema", || self.fetch(&name)).await
            } else {
                Revision::missing(&name)
            }
        } else if name == DELETED && !matches!(self.configured, Encoding::AvroBinary(_)) {
            Revision::Unusable(
                "the message's schema was deleted; give its definition in source.avro_schema"
                    .into(),
            )
        } else if self.trusted.is_empty() || name == DELETED {
            Revision::NotAvro
        } else {
            Revision::Unusable(
                format!(
                    "the schema {name} is not the topic's; to trust it, list it in source.schemas"
                )
                .into(),
            )
        };
        self.revisions.insert(key.clone(), (revision.clone(), Instant::now()));
        revision
    }

    async fn topic_schema(&self) -> Result<Option<String>, Failure> {
        let Some(topic) = &self.topic else { return Ok(None) };
        let settings = self.client.admin.topic(topic).await?.schema_settings;
        Ok(settings
            .map(|settings| settings.schema)
            .filter(|name| !name.is_empty() && name != DELETED))
    }

    async fn fetch(&self, name: &str) -> Result<Revision, Failure> {
        match self.client.admin.schema(name).await {
            Ok(schema) if schema.r#type != schema::Type::Avro => Ok(Revision::NotAvro),
            Ok(schema) => Ok(match Schema::parse(&schema.definition) {
                Ok(schema) => Revision::Avro(Arc::new(schema)),
                Err(error) => {
                    Revision::Unusable(format!("the schema {name} is invalid: {error:#}").into())
                }
            }),
            Err(CallFailure { status, .. })
                if matches!(status.code(), Code::NotFound | Code::InvalidArgument) =>
            {
                Ok(Revision::missing(name))
            }
            Err(failure) => Err(failure.into()),
        }
    }
}
