//! StreamingPull.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use hyper::body::Incoming;
use hyper::{Request, Response};
use prost::Message;
use tokio::sync::{broadcast, mpsc};
use tokio::time::{Instant, sleep_until};
use tokio_stream::wrappers::ReceiverStream;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic::{Status, Streaming};
use tonic_prost::ProstCodec;

use super::faults::Interruption;
use super::limits;
use super::proto::{
    ReceivedMessage, StreamingPullRequest, StreamingPullResponse, SubscriptionProperties,
};
use super::queue::{Amount, Puller, Queue};
use super::service::{Caller, Service, unavailable};
use super::subscription::Subscription;

type Reply = Result<StreamingPullResponse, Status>;

/// How many responses wait out the latency side by side, as they would on a network.
const IN_TRANSIT: usize = 64;

pub async fn serve(caller: Caller, request: Request<Incoming>) -> Response<Body> {
    let method = tower::service_fn(move |request: tonic::Request<_>| {
        let replies = open(caller.clone(), request.into_inner());
        async { replies.await.map(tonic::Response::new) }
    });
    Grpc::new(ProstCodec::default()).streaming(method, request).await
}

async fn open(
    caller: Caller,
    mut requests: Streaming<StreamingPullRequest>,
) -> Result<impl Stream<Item = Reply>, Status> {
    let first = requests.message().await?.unwrap_or_default();
    let subscription = caller.consume(&first.subscription)?;
    let service = caller.service;
    if service.faults().mute_streams {
        std::future::pending::<()>().await;
    }
    let deadline =
        limits::deadline(first.stream_ack_deadline_seconds, limits::ACK_DEADLINE_SECONDS)?;
    let limit = |value: i64| if value > 0 { value as usize } else { usize::MAX };
    let (replies, outgoing) = mpsc::channel(1);
    let mut session = Session {
        interruptions: service.interruptions.subscribe(),
        puller: Puller {
            stream: Some(subscription.update(Queue::open_stream)),
            window: Amount {
                messages: limit(first.max_outstanding_messages),
                bytes: limit(first.max_outstanding_bytes),
            },
            deadline,
        },
        answers_keepalives: first.protocol_version >= 1,
        service: service.clone(),
        subscription,
        replies,
    };
    tokio::spawn(async move {
        let replies = session.replies.clone();
        tokio::select! {
            () = replies.closed() => {}
            outcome = session.run(requests) => if let Err(status) = outcome {
                replies.send(Err(status)).await.ok();
            }
        }
    });
    let delay = move |reply| {
        let service = service.clone();
        async move {
            service.lag().await;
            reply
        }
    };
    let mut outgoing = ReceiverStream::new(outgoing).map(delay).buffered(IN_TRANSIT);
    // Like the real service, send no headers until there is a first response.
    Ok(stream::iter(outgoing.next().await).chain(outgoing))
}

struct Session {
    service: Arc<Service>,
    subscription: Arc<Subscription>,
    puller: Puller,
    answers_keepalives: bool,
    interruptions: broadcast::Receiver<Interruption>,
    replies: mpsc::Sender<Reply>,
}

impl Session {
    async fn run(&mut self, mut requests: Streaming<StreamingPullRequest>) -> Result<(), Status> {
        let mut next_delivery = Instant::now();
        loop {
            // Room comes before messages, so that a client that stops reading is leased no more.
            let delivery = async {
                if next_delivery > Instant::now() {
                    sleep_until(next_delivery).await;
                }
                let room = self.replies.clone().reserve_owned().await.ok()?;
                Some((room, self.subscription.pull(&self.puller).await))
            };
            tokio::select! {
                biased;
                Ok(mut interruption) = self.interruptions.recv() => {
                    while interruption == Interruption::Silence {
                        interruption = self.interruptions.recv().await.unwrap_or(Interruption::Reset);
                    }
                    return Err(unavailable());
                }
                request = requests.message() => match request? {
                    Some(request) => self.handle(request).await?,
                    None => return Ok(()),
                },
                Some((room, messages)) = delivery => {
                    let response = self.response(messages);
                    if let Some(rate) = self.service.faults().stream_bytes_per_second {
                        let seconds = response.encoded_len() as f64 / rate as f64;
                        next_delivery = Instant::now() + Duration::from_secs_f64(seconds);
                    }
                    room.send(Ok(response));
                }
            }
        }
    }

    async fn handle(&mut self, request: StreamingPullRequest) -> Result<(), Status> {
        limits::require(
            request.subscription.is_empty()
                && request.max_outstanding_messages == 0
                && request.max_outstanding_bytes == 0,
            "the subscription and flow control belong in the first request only",
        )?;
        let (ids, deadlines) = (&request.modify_deadline_ack_ids, &request.modify_deadline_seconds);
        limits::require(ids.len() == deadlines.len(), "each ack id needs one deadline")?;
        if request.stream_ack_deadline_seconds != 0 {
            self.puller.deadline = limits::deadline(
                request.stream_ack_deadline_seconds,
                limits::ACK_DEADLINE_SECONDS,
            )?;
        }
        // A refused id does not end a stream, and only the unary calls report it.
        let faults = self.service.faults();
        self.subscription.ack(&request.ack_ids, &faults).ok();
        for (id, &seconds) in ids.iter().zip(deadlines) {
            self.subscription.modify_deadline(slice::from_ref(id), seconds, &faults).ok();
        }
        if self.answers_keepalives && ids.is_empty() && request.ack_ids.is_empty() {
            self.replies.send(Ok(self.response(Vec::new()))).await.ok();
        }
        Ok(())
    }

    fn response(&self, received_messages: Vec<ReceivedMessage>) -> StreamingPullResponse {
        let settings = &self.subscription.settings;
        StreamingPullResponse {
            received_messages,
            subscription_properties: Some(SubscriptionProperties {
                exactly_once_delivery_enabled: settings.enable_exactly_once_delivery,
                message_ordering_enabled: settings.enable_message_ordering,
            }),
        }
    }
}
