//! Pub/Sub push as a source: each request is one message, answered once that has its verdict.

mod request;
mod token;

use std::sync::{Arc, Once, OnceLock};

use anyhow::Result;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::routing::post;
use rowmill_engine::budget::{MESSAGE_OVERHEAD, Reservation};
use rowmill_engine::chunk::{Chunk, Order, Origin, Receipt, extract};
use rowmill_engine::control::Control;
use rowmill_engine::telemetry::AwaitedAck;
use rowmill_rows::message::Message;
use tokio::sync::{mpsc, oneshot};

pub use self::token::Gate;
use crate::config::PushConfig;
use crate::intake::Intake;
use crate::subscription::Subscription;

/// A 10 MB message in Base64, with its attributes.
const MAX_BODY_BYTES: usize = 14 << 20;
const MAX_CHUNK_MESSAGES: usize = 1000;

struct Delivery {
    message: Message,
    ack: oneshot::Sender<()>,
    /// Until the message is in a chunk, which has its own.
    _memory: Reservation,
}

pub struct Push {
    gate: Gate,
    control: Arc<Control>,
    /// For each subscription, once the pipeline is open.
    queues: OnceLock<Vec<(String, mpsc::UnboundedSender<Delivery>)>>,
    /// About messages that lack their id or publish time.
    warning: Once,
}

impl Push {
    pub fn new(config: &PushConfig, control: Arc<Control>) -> Result<Arc<Self>> {
        let gate = Gate::new(config)?;
        Ok(Arc::new(Self { gate, control, queues: OnceLock::new(), warning: Once::new() }))
    }

    /// Any path will do, as the push endpoint's URL may have one.
    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new().fallback(post(receive)).with_state(self.clone())
    }

    pub fn open(
        &self,
        subscriptions: Vec<Subscription>,
        intake: &Intake,
        pipeline: &mpsc::Sender<Chunk>,
    ) {
        let queues = subscriptions.into_iter().map(|subscription| {
            let (name, (queue, deliveries)) =
                (subscription.name.clone(), mpsc::unbounded_channel());
            // A push does not say whether its subscription is ordered.
            let order = subscription.order().unwrap_or(Order::ByKey);
            let origin = Origin { name: name.clone(), order, window: None };
            let chunks = subscription.admit(intake, pipeline.clone());
            tokio::spawn(gather(deliveries, Arc::new(origin), intake.clone(), chunks));
            (name, queue)
        });
        _ = self.queues.set(queues.collect());
        self.control.mark_running();
    }
}

/// Pub/Sub takes 204 as an ack, and sends the message again after any error.
async fn receive(
    State(push): State<Arc<Push>>,
    request: Request,
) -> Result<StatusCode, StatusCode> {
    let (head, body) = request.into_parts();
    push.gate.admit(&head.headers).await?;
    let queues = push
        .queues
        .get()
        .filter(|_| push.control.takes_messages())
        .ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
    let budget = &push.control.budget;
    if budget.is_full() {
        return Err(StatusCode::TOO_MANY_REQUESTS);
    }
    let size = axum::body::HttpBody::size_hint(&body)
        .upper()
        .map_or(MAX_BODY_BYTES / 16, |size| size as usize);
    if size > MAX_BODY_BYTES {
        return Err(StatusCode::PAYLOAD_TOO_LARGE);
    }
    let reading = budget.reserve(size + MESSAGE_OVERHEAD);
    let body = axum::body::to_bytes(body, MAX_BODY_BYTES)
        .await
        .map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
    let (subscription, message) = request::read(&head.headers, body, &push.warning);
    // A project may be named by its id or its number, so only the last part is compared.
    let named =
        queues.iter().find(|(name, _)| name.rsplit('/').next() == subscription.rsplit('/').next());
    let (ack, acked) = oneshot::channel();
    _ = named.unwrap_or(&queues[0]).1.send(Delivery { message, ack, _memory: reading });
    acked.await.map(|()| StatusCode::NO_CONTENT).map_err(|_| StatusCode::SERVICE_UNAVAILABLE)
}

/// Makes one chunk of the requests that come close together.
async fn gather(
    mut deliveries: mpsc::UnboundedReceiver<Delivery>,
    origin: Arc<Origin>,
    intake: Intake,
    chunks: mpsc::UnboundedSender<Chunk>,
) {
    let control = &intake.control;
    while let Some(Some(first)) = control.stop.run_until_cancelled(deliveries.recv()).await {
        if deliveries.len() < MAX_CHUNK_MESSAGES {
            tokio::time::sleep(intake.linger).await;
        }
        let more = std::iter::from_fn(|| deliveries.try_recv().ok()).take(MAX_CHUNK_MESSAGES - 1);
        let (messages, acks): (Vec<_>, _) = std::iter::once(first)
            .chain(more)
            .map(|delivery| (delivery.message, delivery.ack))
            .unzip();
        let awaited = control.telemetry.metrics.unacked.add(&messages);
        _ = chunks.send(Chunk::new(
            messages,
            Box::new(Replies(acks, awaited)),
            origin.clone(),
            &control.budget,
        ));
    }
}

struct Replies(Vec<oneshot::Sender<()>>, AwaitedAck);

impl Receipt for Replies {
    fn take(&mut self, positions: &[usize]) -> Box<dyn Receipt> {
        Box::new(Self(extract(&mut self.0, positions), self.1.take(positions)))
    }

    fn ack(self: Box<Self>) {
        self.0.into_iter().for_each(|reply| _ = reply.send(()));
    }
}
