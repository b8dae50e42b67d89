//! A push request as a message: in Pub/Sub's envelope, or unwrapped.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Once;

use axum::http::HeaderMap;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use jiff::Timestamp;
use rowmill_rows::message::Message;
use serde::Deserialize;

const METADATA: &str = "x-goog-pubsub-";
/// An unwrapped message's attributes are its headers, except for those of HTTP and its proxies.
const TRANSPORT_PREFIXES: [&str; 9] = [
    METADATA,
    "x-forwarded-",
    "x-cloud-",
    "x-serverless-",
    "x-goog-iap-",
    "x-goog-authenticated-",
    "x-envoy-",
    "accept-",
    "proxy-",
];
const TRANSPORT_NAMES: [&str; 16] = [
    "accept",
    "authorization",
    "connection",
    "content-length",
    "cookie",
    "expect",
    "forwarded",
    "from",
    "host",
    "keep-alive",
    "te",
    "traceparent",
    "tracestate",
    "transfer-encoding",
    "user-agent",
    "via",
];

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    message: Wrapped<'a>,
    subscription: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wrapped<'a> {
    #[serde(default, borrow)]
    data: Cow<'a, str>,
    #[serde(default)]
    attributes: Option<BTreeMap<String, String>>,
    message_id: String,
    #[serde(default, borrow)]
    publish_time: Cow<'a, str>,
    #[serde(default)]
    ordering_key: String,
}

/// The subscription that the request names, which may be empty, and its message.
pub fn read(headers: &HeaderMap, body: Bytes, warning: &Once) -> (String, Message) {
    let metadata = |name: &str| {
        headers
            .get(format!("{METADATA}{name}"))
            .map(|value| Bytes::copy_from_slice(value.as_bytes()))
    };
    let text = |name| metadata(name).map(|value| String::from_utf8_lossy(&value).into_owned());
    if let Some(id) = metadata("message-id") {
        let is_attribute = |name: &str| {
            !TRANSPORT_NAMES.contains(&name)
                && !TRANSPORT_PREFIXES.iter().any(|start| name.starts_with(start))
        };
        let attributes = headers.iter().filter(|(name, _)| is_attribute(name.as_str()));
        let attributes = attributes
            .map(|(name, value)| (name, String::from_utf8_lossy(value.as_bytes()).into_owned()));
        let message = Message {
            data: body,
            attributes: attributes.collect(),
            id,
            publish_time_nanos: publish_time(&text("publish-time").unwrap_or_default(), warning),
            ordering_key: metadata("ordering-key").unwrap_or_default(),
            ..Message::default()
        };
        return (text("subscription-name").unwrap_or_default(), message);
    }
    unwrap(&body, warning).unwrap_or_else(|| {
        let id = uuid::Uuid::new_v4().to_string().into();
        let publish_time_nanos = publish_time("", warning);
        (String::new(), Message { data: body, id, publish_time_nanos, ..Message::default() })
    })
}

fn unwrap(body: &[u8], warning: &Once) -> Option<(String, Message)> {
    let Envelope { message, subscription } = serde_json::from_slice(body).ok()?;
    let attributes = message.attributes.into_iter().flatten();
    let message = Message {
        data: BASE64_STANDARD.decode(&*message.data).ok()?.into(),
        attributes: attributes.collect(),
        id: message.message_id.into(),
        publish_time_nanos: publish_time(&message.publish_time, warning),
        ordering_key: message.ordering_key.into(),
        ..Message::default()
    };
    Some((subscription, message))
}

/// Without one, the time of arrival stands in, and that differs for each delivery.
fn publish_time(text: &str, warning: &Once) -> i64 {
    let given =
        text.parse::<Timestamp>().ok().and_then(|time| time.as_nanosecond().try_into().ok());
    given.unwrap_or_else(|| {
        warning.call_once(|| {
            tracing::warn!(
                "a pushed message lacks its id or publish time, so its redelivery would double its rows: \
                 an envelope needs subscription, message.messageId and message.publishTime, and an \
                 unwrapped payload the subscription's \"write metadata\""
            );
        });
        Timestamp::now().as_nanosecond() as i64
    })
}
