//! The parts of `google.pubsub.v1` and `google.iam.v1` that the devstack uses.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::{Enumeration, Message};

#[derive(Clone, PartialEq, Message)]
pub struct PubsubMessage {
    #[prost(bytes = "bytes", tag = "1")]
    pub data: Bytes,
    #[prost(btree_map = "string, string", tag = "2")]
    pub attributes: BTreeMap<String, String>,
    #[prost(string, tag = "3")]
    pub message_id: String,
    #[prost(message, optional, tag = "4")]
    pub publish_time: Option<prost_types::Timestamp>,
    #[prost(string, tag = "5")]
    pub ordering_key: String,
}

impl PubsubMessage {
    pub fn new(data: impl Into<Bytes>) -> Self {
        Self { data: data.into(), ..Self::default() }
    }

    pub fn with_attribute(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.attributes.insert(key.into(), value.into());
        self
    }

    pub fn with_ordering_key(mut self, key: impl Into<String>) -> Self {
        self.ordering_key = key.into();
        self
    }

    /// Has the devstack's server stamp this revision of the topic's schema, not the newest.
    pub fn with_schema_revision(self, revision_id: &str) -> Self {
        self.with_attribute(SCHEMA_REVISION, revision_id)
    }
}

pub const DELETED_SCHEMA: &str = "_deleted-schema_";
pub const SCHEMA_NAME: &str = "googclient_schemaname";
pub const SCHEMA_REVISION: &str = "googclient_schemarevisionid";
pub const SCHEMA_ENCODING: &str = "googclient_schemaencoding";

/// The request of GetTopic, GetSubscription and ListTopicSubscriptions.
#[derive(Clone, PartialEq, Message)]
pub struct ResourceName {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Topic {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "6")]
    pub schema_settings: Option<SchemaSettings>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SchemaSettings {
    #[prost(string, tag = "1")]
    pub schema: String,
    #[prost(enumeration = "Encoding", tag = "2")]
    pub encoding: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Encoding {
    Unspecified = 0,
    Json = 1,
    Binary = 2,
}

impl Encoding {
    pub fn name(self) -> &'static str {
        match self {
            Self::Binary => "BINARY",
            Self::Json | Self::Unspecified => "JSON",
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct PublishRequest {
    #[prost(string, tag = "1")]
    pub topic: String,
    #[prost(message, repeated, tag = "2")]
    pub messages: Vec<PubsubMessage>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PublishResponse {
    #[prost(string, repeated, tag = "1")]
    pub message_ids: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ListTopicSubscriptionsResponse {
    #[prost(string, repeated, tag = "1")]
    pub subscriptions: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Subscription {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub topic: String,
    #[prost(int32, tag = "5")]
    pub ack_deadline_seconds: i32,
    #[prost(bool, tag = "10")]
    pub enable_message_ordering: bool,
    #[prost(bool, tag = "16")]
    pub enable_exactly_once_delivery: bool,
    #[prost(message, optional, tag = "4")]
    pub push_config: Option<Target>,
    #[prost(message, optional, tag = "13")]
    pub dead_letter_policy: Option<Target>,
    #[prost(bool, tag = "15")]
    pub detached: bool,
    #[prost(message, optional, tag = "18")]
    pub bigquery_config: Option<Target>,
    #[prost(message, optional, tag = "22")]
    pub cloud_storage_config: Option<Target>,
}

impl Subscription {
    pub fn can_be_pulled(&self) -> bool {
        let ways = [&self.push_config, &self.bigquery_config, &self.cloud_storage_config];
        !self.detached && ways.into_iter().flatten().all(|target| target.name.is_empty())
    }
}

/// The first field of a subscription's part: its endpoint, topic, table or bucket.
#[derive(Clone, PartialEq, Message)]
pub struct Target {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReceivedMessage {
    #[prost(string, tag = "1")]
    pub ack_id: String,
    /// An encoded [`PubsubMessage`]: the same on the wire, and encoded once for all deliveries.
    #[prost(bytes = "bytes", tag = "2")]
    pub message: Bytes,
    /// 0 without a dead-letter policy.
    #[prost(int32, tag = "3")]
    pub delivery_attempt: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct PullRequest {
    #[prost(string, tag = "1")]
    pub subscription: String,
    #[prost(bool, tag = "2")]
    pub return_immediately: bool,
    #[prost(int32, tag = "3")]
    pub max_messages: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct PullResponse {
    #[prost(message, repeated, tag = "1")]
    pub received_messages: Vec<ReceivedMessage>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AcknowledgeRequest {
    #[prost(string, tag = "1")]
    pub subscription: String,
    #[prost(string, repeated, tag = "2")]
    pub ack_ids: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ModifyAckDeadlineRequest {
    #[prost(string, tag = "1")]
    pub subscription: String,
    #[prost(int32, tag = "3")]
    pub ack_deadline_seconds: i32,
    #[prost(string, repeated, tag = "4")]
    pub ack_ids: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StreamingPullRequest {
    #[prost(string, tag = "1")]
    pub subscription: String,
    #[prost(string, repeated, tag = "2")]
    pub ack_ids: Vec<String>,
    #[prost(int32, repeated, tag = "3")]
    pub modify_deadline_seconds: Vec<i32>,
    #[prost(string, repeated, tag = "4")]
    pub modify_deadline_ack_ids: Vec<String>,
    #[prost(int32, tag = "5")]
    pub stream_ack_deadline_seconds: i32,
    #[prost(int64, tag = "7")]
    pub max_outstanding_messages: i64,
    #[prost(int64, tag = "8")]
    pub max_outstanding_bytes: i64,
    #[prost(int64, tag = "10")]
    pub protocol_version: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct StreamingPullResponse {
    #[prost(message, repeated, tag = "1")]
    pub received_messages: Vec<ReceivedMessage>,
    #[prost(message, optional, tag = "4")]
    pub subscription_properties: Option<SubscriptionProperties>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SubscriptionProperties {
    #[prost(bool, tag = "1")]
    pub exactly_once_delivery_enabled: bool,
    #[prost(bool, tag = "2")]
    pub message_ordering_enabled: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Schema {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(enumeration = "SchemaType", tag = "2")]
    pub r#type: i32,
    #[prost(string, tag = "3")]
    pub definition: String,
    #[prost(string, tag = "4")]
    pub revision_id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum SchemaType {
    Unspecified = 0,
    ProtocolBuffer = 1,
    Avro = 2,
}

#[derive(Clone, PartialEq, Message)]
pub struct CreateSchemaRequest {
    #[prost(string, tag = "1")]
    pub parent: String,
    #[prost(message, optional, tag = "2")]
    pub schema: Option<Schema>,
    #[prost(string, tag = "3")]
    pub schema_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct CommitSchemaRequest {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub schema: Option<Schema>,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetSchemaRequest {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(enumeration = "SchemaView", tag = "2")]
    pub view: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum SchemaView {
    Unspecified = 0,
    Basic = 1,
    Full = 2,
}

#[derive(Clone, PartialEq, Message)]
pub struct TestIamPermissionsRequest {
    #[prost(string, tag = "1")]
    pub resource: String,
    #[prost(string, repeated, tag = "2")]
    pub permissions: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TestIamPermissionsResponse {
    #[prost(string, repeated, tag = "1")]
    pub permissions: Vec<String>,
}
