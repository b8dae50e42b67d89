use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rowmill_devstack::pubsub::Message;
use rowmill_devstack::pubsub::proto::{StreamingPullRequest, StreamingPullResponse};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Streaming};

use crate::support::{EXACTLY_ONCE, Feed, PLAIN, numbered};

struct Stream {
    requests: mpsc::UnboundedSender<StreamingPullRequest>,
    responses: Streaming<StreamingPullResponse>,
}

impl Stream {
    async fn open(feed: &Feed, max_messages: i64, max_bytes: i64) -> Result<Self> {
        let (requests, outgoing) = mpsc::unbounded_channel();
        requests.send(StreamingPullRequest {
            subscription: feed.subscription.clone(),
            stream_ack_deadline_seconds: 60,
            max_outstanding_messages: max_messages,
            max_outstanding_bytes: max_bytes,
            protocol_version: 1,
            ..Default::default()
        })?;
        let outgoing = UnboundedReceiverStream::new(outgoing);
        let responses = feed.server.client().streaming_pull(outgoing).await?;
        Ok(Self { requests, responses })
    }

    async fn ack_ids(&mut self) -> Result<Vec<String>> {
        let response = self.responses.message().await?.context("the stream ended")?;
        Ok(response.received_messages.into_iter().map(|it| it.ack_id).collect())
    }

    async fn is_quiet(&mut self) -> bool {
        timeout(Duration::from_millis(300), self.responses.message()).await.is_err()
    }
}

#[tokio::test]
async fn each_stream_stops_at_its_own_window() -> Result<()> {
    let feed = Feed::start(PLAIN, vec![Message::new(vec![0; 1000]); 50]).await?;
    let mut by_count = Stream::open(&feed, 10, 0).await?;
    let mut by_size = Stream::open(&feed, 0, 5000).await?;
    let ack_ids = by_count.ack_ids().await?;
    assert_eq!((ack_ids.len(), by_size.ack_ids().await?.len()), (10, 5));
    assert!(by_count.is_quiet().await);

    let ack_ids = ack_ids[..3].to_vec();
    by_count.requests.send(StreamingPullRequest { ack_ids, ..Default::default() })?;
    assert_eq!(by_count.ack_ids().await?.len(), 3);
    assert!(by_size.is_quiet().await);
    assert_eq!(feed.counters().streams_opened, 2);
    Ok(())
}

#[tokio::test]
async fn an_idle_stream_opens_only_with_its_first_response() -> Result<()> {
    let feed = Feed::start(PLAIN, []).await?;
    assert!(timeout(Duration::from_millis(300), Stream::open(&feed, 0, 0)).await.is_err());
    Ok(())
}

#[tokio::test]
async fn keepalives_are_answered_until_the_stream_is_silenced() -> Result<()> {
    let feed = Feed::start(EXACTLY_ONCE, numbered(1)).await?;
    let mut stream = Stream::open(&feed, 0, 0).await?;
    stream.ack_ids().await?;
    stream.requests.send(StreamingPullRequest::default())?;
    let reply = stream.responses.message().await?.unwrap();
    assert!(reply.received_messages.is_empty());
    assert!(reply.subscription_properties.unwrap().exactly_once_delivery_enabled);

    feed.server.silence_streams();
    feed.server.publish(&feed.topic, numbered(5))?;
    stream.requests.send(StreamingPullRequest::default())?;
    assert!(stream.is_quiet().await);
    assert_eq!(Stream::open(&feed, 0, 0).await?.ack_ids().await?.len(), 5);
    Ok(())
}

#[tokio::test]
async fn a_reset_ends_the_stream_but_not_its_leases() -> Result<()> {
    let feed = Feed::start(EXACTLY_ONCE, numbered(3)).await?;
    let mut stream = Stream::open(&feed, 0, 0).await?;
    let ack_ids = stream.ack_ids().await?;
    feed.server.reset_streams();
    assert_eq!(stream.responses.message().await.unwrap_err().code(), Code::Unavailable);
    feed.ack(&ack_ids).await?;
    assert_eq!(feed.counters().acked, 3);
    Ok(())
}

#[tokio::test]
async fn a_stream_keeps_to_its_rate() -> Result<()> {
    let feed = Feed::start(PLAIN, vec![Message::new(vec![0; 2_000_000]); 3]).await?;
    feed.server.set_faults(|faults| faults.stream_bytes_per_second = Some(10_000_000));
    let started = Instant::now();
    let mut stream = Stream::open(&feed, 0, 0).await?;
    for _ in 0..3 {
        assert_eq!(stream.ack_ids().await?.len(), 1);
    }
    assert!(started.elapsed() >= Duration::from_millis(400));
    Ok(())
}

#[tokio::test]
async fn latency_delays_calls_and_deliveries() -> Result<()> {
    let feed = Feed::start(PLAIN, numbered(1)).await?;
    let mut stream = Stream::open(&feed, 0, 0).await?;
    let ack_ids = stream.ack_ids().await?;
    let latency = Duration::from_millis(300);
    feed.server.set_faults(|faults| faults.latency = latency);

    let called = Instant::now();
    feed.ack(&ack_ids).await?;
    assert!(called.elapsed() >= latency);

    let published = Instant::now();
    feed.server.publish(&feed.topic, numbered(1))?;
    assert_eq!(stream.ack_ids().await?.len(), 1);
    assert!(published.elapsed() >= latency);
    Ok(())
}
