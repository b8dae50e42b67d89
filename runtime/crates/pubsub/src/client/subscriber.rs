//! Pulls, acks and deadline changes. These calls are our own: `docs/architecture.md` says why.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use google_cloud_auth::credentials::{CacheableResource, Credentials};
use http::HeaderMap;
use http::uri::Scheme;
use rowmill_rows::protobuf::write_field;
use tonic::Status;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

use super::address::Address;
use super::connection::Connection;
use super::deliveries::Deliveries;
use super::failure::{CallFailure, SUBSCRIBER, from_credentials};
use super::grpc::{self, Responses};

#[derive(Clone, PartialEq, prost::Message)]
struct PullRequest {
    #[prost(string, tag = "1")]
    subscription: String,
    #[prost(int32, tag = "3")]
    max_messages: i32,
}

/// An empty one is a ping.
#[derive(Clone, PartialEq, prost::Message)]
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

pub struct Subscriber {
    endpoint: Endpoint,
    credentials: Credentials,
    /// For all but the streams.
    channel: Connection<Channel>,
}

impl Subscriber {
    pub(super) fn new(Address { uri, credentials }: Address) -> anyhow::Result<Self> {
        let mut endpoint = Endpoint::from(uri)
            .user_agent(concat!("rowmill/", env!("CARGO_PKG_VERSION")))?
            .connect_timeout(Duration::from_secs(10))
            .http2_keep_alive_interval(Duration::from_secs(30))
            .keep_alive_timeout(Duration::from_secs(10))
            // Large windows cost far less CPU for each byte.
            .initial_stream_window_size(4 << 20)
            .initial_connection_window_size(4 << 20)
            // Exactly-once delivery reports each failed ack id in the trailers.
            .http2_max_header_list_size(4 << 20);
        if endpoint.uri().scheme() == Some(&Scheme::HTTPS) {
            endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?;
        }
        Ok(Self { endpoint, credentials, channel: Connection::unopened() })
    }

    /// Waits for at least one message.
    pub async fn pull(&self, name: &str) -> Result<Deliveries, CallFailure> {
        let request = PullRequest { subscription: name.into(), max_messages: 1000 };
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
        requests: impl Stream<Item = StreamingPullRequest> + Send + 'static,
    ) -> Result<Responses, Status> {
        const METHOD: &str = "/google.pubsub.v1.Subscriber/StreamingPull";
        let headers = self.headers(subscription).await?;
        let requests = requests.map(|request| grpc::encode(&request));
        // Large frames save CPU too, but only a stream may have them: h2 then takes so few frames
        // of trailers that a long list of refused ack ids would end the connection.
        let channel = self.endpoint.clone().max_frame_size(1 << 20).connect_lazy();
        grpc::call(channel, METHOD, headers, requests).await
    }

    async fn send(&self, method: &str, name: &str, request: Bytes) -> Result<Bytes, Status> {
        let open = async { Ok(self.endpoint.connect_lazy()) };
        let call = |channel| async move {
            let headers = self.headers(name).await?;
            grpc::call(channel, method, headers, stream::iter([request])).await?.only().await
        };
        self.channel.call(open, call).await
    }

    async fn headers(&self, subscription: &str) -> Result<HeaderMap, Status> {
        let mut headers = match self.credentials.headers(Default::default()).await {
            Ok(CacheableResource::New { data, .. }) => data,
            Ok(CacheableResource::NotModified) => HeaderMap::new(),
            Err(error) => return Err(from_credentials(&error)),
        };
        // Google's front end routes a call by this header.
        let routing = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("subscription", subscription)
            .finish();
        headers.insert("x-goog-request-params", routing.parse().expect("it is URL-encoded"));
        Ok(headers)
    }
}
