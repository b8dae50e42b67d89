//! Dead letters as Pub/Sub messages. Any original fits within Pub/Sub's limits, and can be restored.
//! `docs/dead-letters.md` describes the format.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use jiff::Timestamp;
use prost::Message as _;
use rowmill_engine::dead_letter::{DeadLetter, DeadLetterSink};
use rowmill_rows::rejection::shorten;

use crate::client::Client;
use crate::proto::{Attribute, MAX_REQUEST_BYTES, MAX_REQUEST_MESSAGES, PubsubMessage};

const MAX_ATTRIBUTES: usize = 100;
const MAX_KEY_BYTES: usize = 256;
const MAX_VALUE_BYTES: usize = 1024;
/// Leaves room in a request for the topic's name.
const MAX_MESSAGE_BYTES: usize = MAX_REQUEST_BYTES - 400;
const FRAGMENT_BYTES: usize = 8 << 20;

/// Goes before an original key that Pub/Sub reserves, or that we use.
pub(super) const RENAMED: &str = "rowmill_original_";
pub(super) const PACKED: &str = "rowmill_attributes_";
pub(super) const PART: &str = "rowmill_part";
pub(super) const ATTRIBUTES_PART: &str = "attributes";

pub struct DeadLetterTopic {
    client: Client,
    name: String,
}

impl DeadLetterTopic {
    pub async fn open(client: Client, name: &str) -> Result<Self> {
        let look =
            || async { Ok((client.topic(name).await?, client.subscriptions_of(name).await?)) };
        let (topic, listed) =
            client.telemetry.patiently("reach Pub/Sub", look).await.context("dead_letter.topic")?;
        ensure!(
            !listed.subscriptions.is_empty(),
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
        let mut messages = letters.iter().flat_map(encode).peekable();
        while let Some(first) = messages.next() {
            let size = |message: &PubsubMessage| message.encoded_len() + 8;
            let mut total = size(&first);
            let mut request = vec![first];
            while request.len() < MAX_REQUEST_MESSAGES
                && let Some(next) = messages.next_if(|next| total + size(next) <= MAX_MESSAGE_BYTES)
            {
                total += size(&next);
                request.push(next);
            }
            self.client
                .telemetry
                .persist("publish dead letters", || async {
                    Ok(self.client.publish(&self.name, &request).await?)
                })
                .await;
        }
    }
}

impl DeadLetterSink for DeadLetterTopic {
    fn keep<'a>(&'a self, letters: &'a [DeadLetter]) -> LocalBoxFuture<'a, ()> {
        Box::pin(self.publish(letters))
    }
}

/// One message, unless the original is close to Pub/Sub's limits itself.
fn encode(letter: &DeadLetter) -> Vec<PubsubMessage> {
    let ours = our_attributes(letter);
    let message = |data: Bytes, more: Vec<Attribute>| PubsubMessage {
        data,
        attributes: [ours.clone(), more].concat(),
    };
    let original = &letter.message;
    let renamed = original
        .attributes
        .iter()
        .map(|(key, value)| Attribute { key: rename(key), value: value.into() });
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let json = || {
        let map: BTreeMap<_, _> =
            original.attributes.iter().map(|(key, value)| (text(key), text(value))).collect();
        serde_json::to_string(&map).unwrap_or_default()
    };
    let plain = message(original.data.clone(), renamed.collect());
    if fits(&plain) {
        return vec![plain];
    }
    let packed = message(original.data.clone(), pack(&json()));
    if fits(&packed) {
        return vec![packed];
    }
    let count = original.data.len().div_ceil(FRAGMENT_BYTES).max(1);
    let data = (0..count).map(|part| {
        let piece = original
            .data
            .slice(part * FRAGMENT_BYTES..original.data.len().min((part + 1) * FRAGMENT_BYTES));
        message(piece, vec![attribute(PART, format!("{}/{count}", part + 1))])
    });
    data.chain([message(json().into(), vec![attribute(PART, ATTRIBUTES_PART.into())])]).collect()
}

fn our_attributes(letter: &DeadLetter) -> Vec<Attribute> {
    let message = &letter.message;
    let published =
        Timestamp::from_nanosecond(message.publish_time_nanos.into()).unwrap_or_default();
    let all = [
        ("errorMessage", letter.error.clone()),
        ("failedAt", format!("{:.3}", letter.failed_at)),
        ("rowmill_stage", letter.stage.clone()),
        ("rowmill_column", letter.column.clone()),
        ("rowmill_message_id", String::from_utf8_lossy(&message.id).into_owned()),
        ("rowmill_publish_time", published.to_string()),
        ("rowmill_ordering_key", String::from_utf8_lossy(&message.ordering_key).into_owned()),
        ("rowmill_subscription", letter.subscription.clone()),
        ("rowmill_module", letter.module.to_string()),
    ];
    let given = all.into_iter().filter(|(_, value)| !value.is_empty());
    given.map(|(key, value)| attribute(key, shorten(&value, MAX_VALUE_BYTES))).collect()
}

pub(super) fn is_ours(key: &[u8]) -> bool {
    key.starts_with(b"rowmill_") || key == b"errorMessage" || key == b"failedAt"
}

fn rename(key: &[u8]) -> Vec<u8> {
    let is_reserved = key.get(..4).is_some_and(|start| start.eq_ignore_ascii_case(b"goog"));
    if is_reserved || is_ours(key) { [RENAMED.as_bytes(), key].concat() } else { key.into() }
}

/// Spreads JSON over as many attributes as it needs.
fn pack(mut json: &str) -> Vec<Attribute> {
    let mut pieces = Vec::new();
    while !json.is_empty() {
        let piece;
        (piece, json) = json.split_at(json.floor_char_boundary(MAX_VALUE_BYTES));
        pieces.push(attribute(&format!("{PACKED}{:02}", pieces.len()), piece.into()));
    }
    pieces
}

fn fits(message: &PubsubMessage) -> bool {
    let is_valid = |entry: &Attribute| {
        (1..=MAX_KEY_BYTES).contains(&entry.key.len()) && entry.value.len() <= MAX_VALUE_BYTES
    };
    message.attributes.len() <= MAX_ATTRIBUTES
        && message.attributes.iter().all(is_valid)
        && message.encoded_len() <= MAX_MESSAGE_BYTES
}

fn attribute(key: &str, value: String) -> Attribute {
    Attribute { key: key.into(), value: value.into() }
}
