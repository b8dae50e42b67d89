//! The handle by which a test starts, disturbs and observes the server.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use hyper::body::Incoming;
use hyper::{Request, Response};
use tokio_util::task::AbortOnDropHandle;
use tonic::body::Body;

use super::client::{Client, OWNER_HEADER};
use super::faults::{Faults, Interruption};
use super::iam::Role;
use super::proto::{PubsubMessage, SchemaType};
use super::queue::{Counters, Queue};
use super::service::{Caller, Service};
use super::{grpc, limits, rest};
use crate::loopback::{self, Listener};

const EXPIRY_INTERVAL: Duration = Duration::from_millis(200);

/// A Pub/Sub server in this process.
pub struct Server {
    service: Arc<Service>,
    client: Client,
    listener: Listener,
    _expiring: AbortOnDropHandle<()>,
}

impl Server {
    pub async fn start() -> Result<Self> {
        let service = Arc::new(Service::new());
        let routed = service.clone();
        let listener = loopback::listen(move |request| route(routed.clone(), request)).await?;
        let swept = service.clone();
        let expiring = tokio::spawn(async move {
            loop {
                tokio::time::sleep(EXPIRY_INTERVAL).await;
                update_all(&swept, Queue::expire_due);
            }
        });
        Ok(Self {
            service,
            client: Client::owner(&listener.address.to_string())?,
            listener,
            _expiring: AbortOnDropHandle::new(expiring),
        })
    }

    /// The value for `PUBSUB_EMULATOR_HOST`.
    pub fn host(&self) -> &str {
        self.client.host()
    }

    /// A client that needs no roles.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Publishes past the network, the faults and the limits on a request. Returns the ids.
    pub fn publish(
        &self,
        topic: &str,
        messages: impl IntoIterator<Item = PubsubMessage>,
    ) -> Result<Vec<String>> {
        let mut messages = messages.into_iter().peekable();
        let mut ids = Vec::new();
        // In pieces, so that publish times advance as they would with a real publisher.
        while messages.peek().is_some() {
            let piece: Vec<_> = messages.by_ref().take(limits::PUBLISH_MESSAGES).collect();
            piece.iter().try_for_each(limits::check_message)?;
            ids.extend(self.service.registry.lock().publish(topic, piece)?);
        }
        Ok(ids)
    }

    /// Panics if there is no such subscription.
    pub fn counters(&self, subscription: &str) -> Counters {
        let subscription = self.service.subscription(subscription);
        subscription.expect("reading counters").counters()
    }

    /// Stops or resumes deliveries, so that a measurement can begin before the first one.
    pub fn withhold(&self, subscription: &str, withheld: bool) -> Result<()> {
        self.service.subscription(subscription)?.update(|queue| queue.withheld = withheld);
        Ok(())
    }

    /// For each acked message, the time from its publishing to its ack.
    pub fn ack_delays(&self, subscription: &str) -> Result<Vec<Duration>> {
        Ok(self.service.subscription(subscription)?.update(|queue| queue.ack_delays.clone()))
    }

    /// Adds a revision of any type, without checking its definition.
    pub fn force_revision(&self, schema: &str, kind: SchemaType, definition: &str) {
        self.service.registry.lock().force_revision(schema, kind, definition);
    }

    /// Its topics then name `_deleted-schema_`, and take no more messages.
    pub fn delete_schema(&self, name: &str) {
        self.service.registry.lock().delete_schema(name);
    }

    /// How often GetSchema was called, the calls that `refuse_get_schema` failed included.
    pub fn get_schema_calls(&self) -> usize {
        self.service.get_schema_calls.load(Ordering::Relaxed)
    }

    /// From now on, every client but [`Self::client`] may do only what its roles permit.
    pub fn enforce_roles(&self) {
        self.service.policy.lock().enforced = true;
    }

    pub fn grant(&self, role: Role, resource: &str) {
        self.service.policy.lock().bindings.insert((role, resource.to_owned()));
    }

    /// Streams that are open stay open.
    pub fn revoke(&self, role: Role, resource: &str) {
        self.service.policy.lock().bindings.remove(&(role, resource.to_owned()));
    }

    pub fn set_faults(&self, change: impl FnOnce(&mut Faults)) {
        change(&mut self.service.faults.lock());
    }

    /// Ends every open stream with UNAVAILABLE. Their leases run on.
    pub fn reset_streams(&self) {
        self.service.interruptions.send(Interruption::Reset).ok();
    }

    /// The open streams stay open but send nothing more. New streams work.
    pub fn silence_streams(&self) {
        self.service.interruptions.send(Interruption::Silence).ok();
    }

    /// The open connections carry nothing more, not even HTTP/2 pings. New ones work.
    pub fn hang_connections(&self) {
        self.silence_streams();
        self.listener.hang_connections();
    }

    /// Ends every lease now, as if its deadline had passed.
    pub fn expire_leases(&self) {
        update_all(&self.service, Queue::expire_all);
    }
}

async fn route(service: Arc<Service>, request: Request<Incoming>) -> Result<Response<Body>> {
    service.lag().await;
    let caller = Caller { service, is_owner: request.headers().contains_key(OWNER_HEADER) };
    match request.uri().path().starts_with(rest::PREFIX) {
        true => rest::serve(caller, request).await,
        false => Ok(grpc::serve(caller, request).await),
    }
}

fn update_all(service: &Service, change: fn(&mut Queue)) {
    for subscription in service.registry.lock().subscriptions() {
        subscription.update(change);
    }
}
