//! The connection to Pub/Sub: its endpoint, credentials and calls.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use google_cloud_auth::credentials::{Builder, CacheableResource, Credentials};
use http::HeaderMap;
use rowmill_engine::telemetry::Telemetry;
use rowmill_rows::protobuf::write_field;
use tonic::Status;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

use crate::deliveries::Deliveries;
use crate::errors::{CallFailure, PUBLISHER, SUBSCRIBER, VIEWER};
use crate::grpc::{self, Responses};
use crate::proto;

const CALL_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Client {
    endpoint: Endpoint,
    /// For all but pulling. Replaced when a call gets no answer.
    channel: Arc<Mutex<Channel>>,
    /// None for the emulator.
    credentials: Option<Credentials>,
    pub(crate) telemetry: Telemetry,
}

impl Client {
    pub fn new(endpoint: &str, telemetry: Telemetry) -> Result<Self> {
        let emulator = std::env::var("PUBSUB_EMULATOR_HOST").ok().filter(|host| !host.is_empty());
        let (endpoint, credentials) = match emulator {
            Some(host) => {
                let url = format!("http://{}", host.trim_start_matches("http://"));
                (
                    Endpoint::from_shared(url).context("PUBSUB_EMULATOR_HOST must be host:port")?,
                    None,
                )
            }
            None => {
                let url = format!("https://{}", endpoint.trim_start_matches("https://"));
                let endpoint =
                    Endpoint::from_shared(url).context("source.endpoint must be an https URL")?;
                let credentials = Builder::default()
                    .with_scopes(["https://www.googleapis.com/auth/pubsub"])
                    .build();
                (
                    endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?,
                    Some(credentials.context("cannot load the Application Default Credentials")?),
                )
            }
        };
        let endpoint = endpoint
            .user_agent(concat!("rowmill/", env!("CARGO_PKG_VERSION")))?
            .connect_timeout(Duration::from_secs(10))
            .http2_keep_alive_interval(Duration::from_secs(30))
            .keep_alive_timeout(Duration::from_secs(10))
            // Large frames and windows cost far less CPU for each byte.
            .max_frame_size(1 << 20)
            .initial_stream_window_size(4 << 20)
            .initial_connection_window_size(4 << 20)
            // Exactly-once delivery reports each failed ack id in the trailers.
            .http2_max_header_list_size(4 << 20);
        Ok(Self {
            channel: Arc::new(endpoint.connect_lazy().into()),
            endpoint,
            credentials,
            telemetry,
        })
    }

    pub async fn subscription(&self, name: &str) -> Result<proto::Subscription, CallFailure> {
        self.view("/google.pubsub.v1.Subscriber/GetSubscription", name).await
    }

    pub async fn topic(&self, name: &str) -> Result<proto::Topic, CallFailure> {
        self.view("/google.pubsub.v1.Publisher/GetTopic", name).await
    }

    pub async fn subscriptions_of(
        &self,
        topic: &str,
    ) -> Result<proto::ListTopicSubscriptionsResponse, CallFailure> {
        self.view("/google.pubsub.v1.Publisher/ListTopicSubscriptions", topic).await
    }

    pub async fn schema(&self, name: &str) -> Result<proto::Schema, CallFailure> {
        let request = proto::GetSchemaRequest { name: name.into(), view: proto::SCHEMA_VIEW_FULL };
        self.call("/google.pubsub.v1.SchemaService/GetSchema", name, VIEWER, request).await
    }

    pub async fn publish(
        &self,
        topic: &str,
        messages: &[proto::PubsubMessage],
    ) -> Result<(), CallFailure> {
        let request = proto::PublishRequest { topic: topic.into(), messages: messages.into() };
        self.call("/google.pubsub.v1.Publisher/Publish", topic, PUBLISHER, request).await
    }

    /// Waits for at least one message.
    pub async fn pull(&self, name: &str) -> Result<Deliveries, CallFailure> {
        let request = proto::PullRequest { subscription: name.into(), max_messages: 1000 };
        let mut deliveries = Deliveries::default();
        let response = self.send("/google.pubsub.v1.Subscriber/Pull", name, grpc::encode(&request));
        let read = response.await.and_then(|response| deliveries.add(&response));
        read.map(|()| deliveries).map_err(CallFailure::of(name, SUBSCRIBER))
    }

    /// Acks, or with `seconds` sets the ack deadline.
    pub async fn settle(
        &self,
        name: &str,
        ack_ids: &[&[u8]],
        seconds: Option<i32>,
    ) -> Result<(), CallFailure> {
        let (subscription_tag, seconds_tag) = (1, 3);
        let (method, ids_tag) = match seconds {
            None => ("/google.pubsub.v1.Subscriber/Acknowledge", 2),
            Some(_) => ("/google.pubsub.v1.Subscriber/ModifyAckDeadline", 4),
        };
        let size = name.len() + 16 + ack_ids.iter().map(|id| id.len() + 3).sum::<usize>();
        let request = grpc::request(size, |out| {
            write_field(subscription_tag, name.as_bytes(), out);
            seconds.inspect(|seconds| prost::encoding::int32::encode(seconds_tag, seconds, out));
            ack_ids.iter().for_each(|id| write_field(ids_tag, id, out));
        });
        self.send(method, name, request).await.map(drop).map_err(CallFailure::of(name, SUBSCRIBER))
    }

    /// Each stream gets a new connection, so that reopening one also replaces a hung connection.
    pub async fn streaming_pull(
        &self,
        subscription: &str,
        requests: impl Stream<Item = proto::StreamingPullRequest> + Send + 'static,
    ) -> Result<Responses, Status> {
        const METHOD: &str = "/google.pubsub.v1.Subscriber/StreamingPull";
        let headers = self.headers(METHOD, subscription).await?;
        let requests = requests.map(|request| grpc::encode(&request));
        grpc::call(self.endpoint.connect_lazy(), METHOD, headers, requests).await
    }

    async fn view<Response>(&self, method: &str, name: &str) -> Result<Response, CallFailure>
    where
        Response: prost::Message + Default,
    {
        self.call(method, name, VIEWER, proto::Named { name: name.into() }).await
    }

    pub(crate) async fn call<Response: prost::Message + Default>(
        &self,
        method: &str,
        resource: &str,
        role: &'static str,
        request: impl prost::Message,
    ) -> Result<Response, CallFailure> {
        let response = self.send(method, resource, grpc::encode(&request)).await;
        let decoded = response.and_then(|bytes| Response::decode(bytes).map_err(internal));
        decoded.map_err(CallFailure::of(resource, role))
    }

    async fn send(&self, method: &str, resource: &str, request: Bytes) -> Result<Bytes, Status> {
        let call = async {
            let headers = self.headers(method, resource).await?;
            let channel = self.channel.lock().unwrap().clone();
            grpc::call(channel, method, headers, stream::iter([request])).await?.only().await
        };
        tokio::time::timeout(CALL_TIMEOUT, call).await.unwrap_or_else(|_| {
            *self.channel.lock().unwrap() = self.endpoint.connect_lazy();
            Err(Status::deadline_exceeded("no answer"))
        })
    }

    async fn headers(&self, method: &str, resource: &str) -> Result<HeaderMap, Status> {
        let mut headers = HeaderMap::new();
        if let Some(credentials) = &self.credentials {
            match credentials.headers(Default::default()).await {
                Ok(CacheableResource::New { data, .. }) => headers = data,
                Ok(CacheableResource::NotModified) => {}
                Err(error) if error.is_transient() => {
                    return Err(Status::unavailable(format!("no credentials: {error}")));
                }
                Err(error) => return Err(Status::unauthenticated(error.to_string())),
            }
        }
        // Google's front end routes a call by this header.
        let routing = url::form_urlencoded::Serializer::new(String::new())
            .append_pair(path_parameter(method), resource)
            .finish();
        headers.insert("x-goog-request-params", routing.parse().map_err(internal)?);
        Ok(headers)
    }
}

/// What a method's request calls the resource that it is about.
fn path_parameter(method: &str) -> &'static str {
    match method {
        _ if method.contains("Subscriber") => "subscription",
        _ if method.contains("Publisher") => "topic",
        _ if method.contains("IAMPolicy") => "resource",
        _ => "name",
    }
}

fn internal(error: impl ToString) -> Status {
    Status::internal(error.to_string())
}
