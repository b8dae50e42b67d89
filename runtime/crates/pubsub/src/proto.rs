//! The parts of `google.pubsub.v1` that rowmill uses, except for deliveries and their acks.

use bytes::Bytes;
use prost::Message;

pub const MAX_REQUEST_BYTES: usize = 10_000_000;
pub const MAX_REQUEST_MESSAGES: usize = 1000;
pub const SCHEMA_TYPE_AVRO: i32 = 2;
pub const SCHEMA_VIEW_FULL: i32 = 2;

#[derive(Clone, PartialEq, Message)]
pub struct PubsubMessage {
    #[prost(bytes = "bytes", tag = "1")]
    pub data: Bytes,
    #[prost(message, repeated, tag = "2")]
    pub attributes: Vec<Attribute>,
}

/// On the wire, an entry of a Protobuf map.
#[derive(Clone, PartialEq, Message)]
pub struct Attribute {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PullRequest {
    #[prost(string, tag = "1")]
    pub subscription: String,
    #[prost(int32, tag = "3")]
    pub max_messages: i32,
}

/// An empty one is a ping.
#[derive(Clone, PartialEq, Message)]
pub struct StreamingPullRequest {
    #[prost(string, tag = "1")]
    pub subscription: String,
    #[prost(int32, tag = "5")]
    pub stream_ack_deadline_seconds: i32,
    #[prost(string, tag = "6")]
    pub client_id: String,
    #[prost(int64, tag = "7")]
    pub max_outstanding_messages: i64,
    #[prost(int64, tag = "8")]
    pub max_outstanding_bytes: i64,
    #[prost(int64, tag = "10")]
    pub protocol_version: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct PublishRequest {
    #[prost(string, tag = "1")]
    pub topic: String,
    #[prost(message, repeated, tag = "2")]
    pub messages: Vec<PubsubMessage>,
}

/// The request of GetTopic, GetSubscription and ListTopicSubscriptions.
#[derive(Clone, PartialEq, Message)]
pub struct Named {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Subscription {
    #[prost(string, tag = "2")]
    pub topic: String,
    #[prost(bool, tag = "10")]
    pub enable_message_ordering: bool,
    #[prost(bool, tag = "16")]
    pub enable_exactly_once_delivery: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Topic {
    #[prost(message, optional, tag = "6")]
    pub schema_settings: Option<SchemaSettings>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SchemaSettings {
    #[prost(string, tag = "1")]
    pub schema: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct ListTopicSubscriptionsResponse {
    #[prost(string, repeated, tag = "1")]
    pub subscriptions: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetSchemaRequest {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int32, tag = "2")]
    pub view: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Schema {
    #[prost(int32, tag = "2")]
    pub kind: i32,
    #[prost(string, tag = "3")]
    pub definition: String,
}
