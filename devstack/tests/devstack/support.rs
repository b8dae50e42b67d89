use std::collections::HashMap;

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use rowmill_devstack::pubsub::{Counters, Message, Server, SubscriptionOptions};
use tonic::Status;
use tonic_types::StatusExt;

pub const PLAIN: SubscriptionOptions = SubscriptionOptions { exactly_once: false, ordered: false };
pub const EXACTLY_ONCE: SubscriptionOptions = SubscriptionOptions { exactly_once: true, ..PLAIN };
pub const ORDERED: SubscriptionOptions = SubscriptionOptions { ordered: true, ..PLAIN };

/// A server with one topic and one subscription.
pub struct Feed {
    pub server: Server,
    pub topic: String,
    pub subscription: String,
}

impl Feed {
    pub async fn start(
        options: SubscriptionOptions,
        messages: impl IntoIterator<Item = Message>,
    ) -> Result<Self> {
        let server = Server::start().await?;
        let topic = server.client().create_topic("feed").await?;
        let subscription = server.client().create_subscription("feed", &topic, options).await?;
        server.publish(&topic, messages)?;
        Ok(Self { server, topic, subscription })
    }

    pub fn counters(&self) -> Counters {
        self.server.counters(&self.subscription)
    }

    /// The ack ids and the numbers of what one pull delivers.
    pub async fn pull(&self) -> Result<(Vec<String>, Vec<u32>)> {
        let (ack_ids, messages) = self.server.client().pull(&self.subscription).await?;
        let number = |message: &Message| Ok(str::from_utf8(&message.data)?.parse()?);
        Ok((ack_ids, messages.iter().map(number).collect::<Result<_>>()?))
    }

    pub async fn ack(&self, ack_ids: &[String]) -> Result<(), Status> {
        self.server.client().ack(&self.subscription, ack_ids).await
    }

    pub async fn modify_deadline(&self, ack_ids: &[String], seconds: i32) -> Result<(), Status> {
        self.server.client().modify_deadline(&self.subscription, ack_ids, seconds).await
    }
}

/// Messages that hold the numbers from zero.
pub fn numbered(count: u32) -> impl Iterator<Item = Message> {
    (0..count).map(|number| Message::new(number.to_string()))
}

/// The reason for each ack id that an exactly-once subscription refused.
pub fn refusals(outcome: Result<(), Status>) -> HashMap<String, String> {
    outcome.unwrap_err().get_details_error_info().unwrap().metadata
}

pub async fn get(url: &str) -> Result<Response<String>> {
    send(Request::get(url).body(Bytes::new())?).await
}

pub async fn post(url: &str, body: impl Into<Bytes>) -> Result<Response<String>> {
    send(Request::post(url).body(body.into())?).await
}

async fn send(request: Request<Bytes>) -> Result<Response<String>> {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let (head, body) = client.request(request.map(Full::new)).await?.into_parts();
    let text = String::from_utf8(body.collect().await?.to_bytes().into())?;
    Ok(Response::from_parts(head, text))
}

pub fn with_parameters(url: &str, parameters: &[(&str, &str)]) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
    format!("{url}/?{query}")
}

pub fn exception_code(response: &Response<String>) -> Option<u32> {
    response.headers().get("X-ClickHouse-Exception-Code")?.to_str().ok()?.parse().ok()
}
