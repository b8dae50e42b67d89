//! Pub/Sub's methods, whichever protocol carries them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use prost::Message;
use tokio::sync::broadcast;
use tonic::Status;

use super::faults::{Faults, Interruption};
use super::iam::{self, Policy};
use super::limits;
use super::proto::{
    self, AcknowledgeRequest, CommitSchemaRequest, CreateSchemaRequest, GetSchemaRequest,
    ListTopicSubscriptionsResponse, ModifyAckDeadlineRequest, PublishRequest, PublishResponse,
    PullRequest, PullResponse, Schema, SchemaView, TestIamPermissionsRequest,
    TestIamPermissionsResponse, Topic,
};
use super::queue::{Amount, Puller};
use super::registry::Registry;
use super::subscription::Subscription;
use crate::wait::delay;

const EMPTY_PULL_WAIT: Duration = Duration::from_secs(2);

pub struct Service {
    pub registry: Mutex<Registry>,
    pub policy: Mutex<Policy>,
    pub faults: Mutex<Faults>,
    pub interruptions: broadcast::Sender<Interruption>,
    pub get_schema_calls: AtomicUsize,
}

impl Service {
    pub fn new() -> Self {
        Self {
            registry: Mutex::default(),
            policy: Mutex::default(),
            faults: Mutex::default(),
            interruptions: broadcast::Sender::new(16),
            get_schema_calls: AtomicUsize::new(0),
        }
    }

    pub fn subscription(&self, name: &str) -> Result<Arc<Subscription>, Status> {
        self.registry.lock().subscription(name)
    }

    pub fn faults(&self) -> Faults {
        self.faults.lock().clone()
    }

    /// Waits for as long as [`Faults::latency`] says.
    pub async fn lag(&self) {
        let latency = self.faults().latency;
        delay(latency).await;
    }
}

/// The service as one client may use it.
#[derive(Clone)]
pub struct Caller {
    pub service: Arc<Service>,
    /// The server's own client, which needs no roles.
    pub is_owner: bool,
}

impl Caller {
    pub fn create_topic(&self, topic: Topic) -> Result<Topic, Status> {
        self.authorize("pubsub.topics.create", &topic.name)?;
        self.service.registry.lock().create_topic(topic)
    }

    pub fn get_topic(&self, name: &str) -> Result<Topic, Status> {
        self.authorize_on_topic(iam::GET_TOPIC, name)
    }

    pub fn list_subscriptions(
        &self,
        topic: &str,
    ) -> Result<ListTopicSubscriptionsResponse, Status> {
        self.authorize_on_topic(iam::GET_TOPIC, topic)?;
        let mut registry = self.service.registry.lock();
        let attached = registry.topic(topic)?.subscriptions.iter();
        let subscriptions = attached.map(|it| it.settings.name.clone()).collect();
        Ok(ListTopicSubscriptionsResponse { subscriptions })
    }

    pub fn publish(&self, request: PublishRequest) -> Result<PublishResponse, Status> {
        self.authorize_on_topic(iam::PUBLISH, &request.topic)?;
        if self.service.faults().refuse_publish {
            return Err(unavailable());
        }
        limits::check_publish(&request)?;
        let message_ids = self.service.registry.lock().publish(&request.topic, request.messages)?;
        Ok(PublishResponse { message_ids })
    }

    pub fn create_subscription(
        &self,
        settings: proto::Subscription,
    ) -> Result<proto::Subscription, Status> {
        self.authorize("pubsub.subscriptions.create", &settings.name)?;
        self.service.registry.lock().create_subscription(settings)
    }

    pub fn get_subscription(&self, name: &str) -> Result<proto::Subscription, Status> {
        let subscription = self.service.subscription(name)?;
        self.authorize(iam::GET_SUBSCRIPTION, name)?;
        Ok(subscription.settings.clone())
    }

    /// The subscription, if the caller may pull from it and ack on it.
    pub fn consume(&self, name: &str) -> Result<Arc<Subscription>, Status> {
        let subscription = self.service.subscription(name)?;
        self.authorize(iam::CONSUME, name)?;
        if !subscription.settings.can_be_pulled() {
            return Err(Status::failed_precondition(
                "This method is not supported for this subscription type.",
            ));
        }
        Ok(subscription)
    }

    pub async fn pull(&self, request: PullRequest) -> Result<PullResponse, Status> {
        limits::require(request.max_messages > 0, "max_messages must be positive")?;
        let subscription = self.consume(&request.subscription)?;
        if let left @ 1.. = &mut self.service.faults.lock().empty_pulls {
            *left -= 1;
            return Ok(PullResponse::default());
        }
        let puller = Puller {
            stream: None,
            window: Amount { messages: request.max_messages as usize, bytes: usize::MAX },
            deadline: Duration::from_secs(subscription.settings.ack_deadline_seconds as u64),
        };
        let wait = if request.return_immediately { Duration::ZERO } else { EMPTY_PULL_WAIT };
        let pulled = tokio::time::timeout(wait, subscription.pull(&puller)).await;
        Ok(PullResponse { received_messages: pulled.unwrap_or_default() })
    }

    pub fn acknowledge(&self, request: AcknowledgeRequest) -> Result<(), Status> {
        let faults = self.service.faults();
        if faults.deny_acks {
            return Err(denied());
        }
        check_ack_request(&request, &request.ack_ids)?;
        self.consume(&request.subscription)?.ack(&request.ack_ids, &faults)
    }

    pub fn modify_ack_deadline(&self, request: ModifyAckDeadlineRequest) -> Result<(), Status> {
        let faults = self.service.faults();
        if faults.deny_deadline_changes {
            return Err(denied());
        }
        check_ack_request(&request, &request.ack_ids)?;
        let subscription = self.consume(&request.subscription)?;
        subscription.modify_deadline(&request.ack_ids, request.ack_deadline_seconds, &faults)
    }

    pub fn create_schema(&self, request: CreateSchemaRequest) -> Result<Schema, Status> {
        let name = format!("{}/schemas/{}", request.parent, request.schema_id);
        self.authorize("pubsub.schemas.create", &name)?;
        self.service.registry.lock().create_schema(&name, request.schema)
    }

    pub fn commit_schema(&self, request: CommitSchemaRequest) -> Result<Schema, Status> {
        self.authorize("pubsub.schemas.commit", &request.name)?;
        self.service.registry.lock().commit_schema(&request.name, request.schema)
    }

    pub fn get_schema(&self, request: GetSchemaRequest) -> Result<Schema, Status> {
        self.service.get_schema_calls.fetch_add(1, Ordering::Relaxed);
        if self.service.faults().refuse_get_schema {
            return Err(unavailable());
        }
        let mut schema = self.service.registry.lock().schema(&request.name)?.clone();
        self.authorize(iam::GET_SCHEMA, &schema.name)?;
        if request.view() == SchemaView::Basic {
            schema.definition.clear();
        }
        Ok(schema)
    }

    pub fn test_permissions(
        &self,
        request: TestIamPermissionsRequest,
    ) -> TestIamPermissionsResponse {
        let TestIamPermissionsRequest { resource, mut permissions } = request;
        let mut registry = self.service.registry.lock();
        let exists = registry.topic(&resource).is_ok() || registry.subscription(&resource).is_ok();
        permissions.retain(|permission| exists && self.authorize(permission, &resource).is_ok());
        TestIamPermissionsResponse { permissions }
    }

    fn authorize_on_topic(&self, permission: &str, name: &str) -> Result<Topic, Status> {
        let topic = self.service.registry.lock().topic(name)?.settings.clone();
        self.authorize(permission, name)?;
        Ok(topic)
    }

    fn authorize(&self, permission: &str, resource: &str) -> Result<(), Status> {
        match self.is_owner || self.service.policy.lock().permits(permission, resource) {
            true => Ok(()),
            false => Err(denied()),
        }
    }
}

fn check_ack_request(request: &impl Message, ack_ids: &[String]) -> Result<(), Status> {
    limits::require(!ack_ids.is_empty(), "the request has no ack ids")?;
    limits::at_most("the request's size", request.encoded_len(), limits::ACK_REQUEST_BYTES)
}

fn denied() -> Status {
    Status::permission_denied("User not authorized to perform this action.")
}

pub fn unavailable() -> Status {
    Status::unavailable("The service was unable to fulfill your request. Please try again.")
}
