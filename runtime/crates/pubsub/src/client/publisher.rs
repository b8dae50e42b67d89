//! Publishes through Google's client, one request at a time.

use futures_util::future::try_join_all;
use google_cloud_gax::retry_policy::{NeverRetry, RetryPolicyExt};
use google_cloud_pubsub::client::BasePublisher;
use google_cloud_pubsub::error::PublishError;
use google_cloud_pubsub::model::Message;
use tonic::Status;

use super::address::Address;
use super::connection::{CALL_TIMEOUT, Connection};
use super::failure::{CallFailure, PUBLISHER, from_builder, from_google};

/// Pub/Sub's limit, less room for the topic's name.
pub const MAX_REQUEST_BYTES: usize = 10_000_000 - 400;
const MAX_REQUEST_MESSAGES: usize = 1000;

pub struct Publisher {
    address: Address,
    connection: Connection<BasePublisher>,
}

impl Publisher {
    pub(super) fn new(address: Address) -> Self {
        Self { address, connection: Connection::unopened() }
    }

    /// Sends one of [`requests`]. `Ok` means that Pub/Sub has confirmed every message.
    pub async fn publish(&self, topic: &str, request: &[Message]) -> Result<(), CallFailure> {
        let call = self.connection.call(self.open(), |client| async move {
            // The client is not to divide them, so that they succeed or fail together.
            let publisher = client
                .publisher(topic)
                .set_message_count_threshold(u32::MAX)
                .set_byte_threshold(u32::MAX)
                .set_delay_threshold(CALL_TIMEOUT)
                .build();
            let ids: Vec<_> = request.iter().map(|each| publisher.publish(each.clone())).collect();
            publisher.flush().await;
            try_join_all(ids).await.map(drop).map_err(|error| match error {
                PublishError::Rpc(error) => from_google(error),
                other => Status::unavailable(other.to_string()),
            })
        });
        call.await.map_err(CallFailure::of(topic, PUBLISHER))
    }

    async fn open(&self) -> Result<BasePublisher, Status> {
        let builder = BasePublisher::builder()
            .with_endpoint(self.address.uri.to_string())
            .with_credentials(self.address.credentials.clone())
            // The client sends from a task of its own, which would outlive our wait.
            .with_retry_policy(NeverRetry.with_time_limit(CALL_TIMEOUT));
        builder.build().await.map_err(from_builder)
    }
}

/// Divides messages within Pub/Sub's limits. Google's client would leave out their framing when it
/// counts, and send all the requests at once.
pub fn requests(messages: impl Iterator<Item = Message>) -> impl Iterator<Item = Vec<Message>> {
    let size = |message: &Message| field_size(encoded_size(message));
    let mut messages = messages.peekable();
    std::iter::from_fn(move || {
        let mut request = vec![messages.next()?];
        let mut total = size(&request[0]);
        while request.len() < MAX_REQUEST_MESSAGES
            && let Some(next) = messages.next_if(|next| total + size(next) <= MAX_REQUEST_BYTES)
        {
            total += size(&next);
            request.push(next);
        }
        Some(request)
    })
}

/// Of a message's data and attributes, as Protobuf.
pub fn encoded_size(message: &Message) -> usize {
    let entries = message.attributes.iter();
    let entries = entries.map(|(key, value)| field_size(key.len()) + field_size(value.len()));
    field_size(message.data.len()) + entries.map(field_size).sum::<usize>()
}

/// With its tag and length. An empty field is left out.
fn field_size(bytes: usize) -> usize {
    if bytes == 0 { 0 } else { 1 + prost::length_delimiter_len(bytes) + bytes }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_end_at_either_limit() {
        let lengths = |count, message| {
            Vec::from_iter(requests(std::iter::repeat_n(message, count)).map(|each| each.len()))
        };
        assert_eq!(lengths(2001, Message::new().set_data("x")), [1000, 1000, 1]);
        // A thousand of these have 9,990,000 bytes of content, and 10,002,000 with their framing.
        let framed = Message::new().set_data(vec![0; 9988]).set_attributes([("k", "v")]);
        assert_eq!(lengths(1000, framed), [999, 1]);
    }
}
