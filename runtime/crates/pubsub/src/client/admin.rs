//! Describes subscriptions, topics and schemas, and asks IAM, through Google's REST clients.

use google_cloud_auth::credentials::Credentials;
use google_cloud_gax::client_builder::ClientBuilder;
use google_cloud_gax::paginator::ItemPaginator;
use google_cloud_gax::retry_policy::NeverRetry;
use google_cloud_pubsub::client::{SchemaService, SubscriptionAdmin, TopicAdmin};
use google_cloud_pubsub::model::{Schema, SchemaView, Subscription, Topic};
use rowmill_engine::failure::Failure;
use tonic::{Code, Status};

use super::address::Address;
use super::connection::Connection;
use super::failure::{CallFailure, VIEWER, from_builder, from_google};

pub struct Admin {
    address: Address,
    subscriptions: Connection<SubscriptionAdmin>,
    topics: Connection<TopicAdmin>,
    schemas: Connection<SchemaService>,
}

impl Admin {
    pub(super) fn new(address: Address) -> Self {
        Self {
            address,
            subscriptions: Connection::unopened(),
            topics: Connection::unopened(),
            schemas: Connection::unopened(),
        }
    }

    pub async fn subscription(&self, name: &str) -> Result<Subscription, CallFailure> {
        let call = self.subscriptions.call(self.open_subscriptions(), |client| async move {
            let request = client.get_subscription().set_subscription(in_url(name));
            request.send().await.map_err(from_google)
        });
        call.await.map_err(CallFailure::of(name, VIEWER))
    }

    pub async fn topic(&self, name: &str) -> Result<Topic, CallFailure> {
        let call = self.topics.call(self.open_topics(), |client| async move {
            client.get_topic().set_topic(in_url(name)).send().await.map_err(from_google)
        });
        call.await.map_err(CallFailure::of(name, VIEWER))
    }

    pub async fn subscriptions_of(&self, topic: &str) -> Result<Vec<String>, CallFailure> {
        let call = self.topics.call(self.open_topics(), |client| async move {
            let mut listed = client.list_topic_subscriptions().set_topic(in_url(topic)).by_item();
            let mut names = Vec::new();
            while let Some(name) = listed.next().await {
                names.push(name.map_err(from_google)?);
            }
            Ok(names)
        });
        call.await.map_err(CallFailure::of(topic, VIEWER))
    }

    pub async fn schema(&self, name: &str) -> Result<Schema, CallFailure> {
        let call = self.schemas.call(self.open_schemas(), |client| async move {
            let request = client.get_schema().set_name(in_url(name)).set_view(SchemaView::Full);
            request.send().await.map_err(from_google)
        });
        call.await.map_err(CallFailure::of(name, VIEWER))
    }

    /// Asks IAM what the credentials may do, without doing it.
    pub async fn is_permitted(&self, resource: &str, permission: &str) -> Result<bool, Failure> {
        // Only the client for schemas has this call, and it takes any resource.
        let call = self.schemas.call(self.open_schemas(), |client| async move {
            let request = client.test_iam_permissions().set_resource(in_url(resource));
            request.set_permissions([permission]).send().await.map_err(from_google)
        });
        match call.await {
            Ok(answer) => Ok(!answer.permissions.is_empty()),
            // Emulators have no IAM, and permit everything.
            Err(status) if status.code() == Code::Unimplemented => Ok(true),
            Err(status) => Err(CallFailure::of(resource, "any role")(status).into()),
        }
    }

    async fn open_subscriptions(&self) -> Result<SubscriptionAdmin, Status> {
        self.configure(SubscriptionAdmin::builder()).build().await.map_err(from_builder)
    }

    async fn open_topics(&self) -> Result<TopicAdmin, Status> {
        self.configure(TopicAdmin::builder()).build().await.map_err(from_builder)
    }

    async fn open_schemas(&self) -> Result<SchemaService, Status> {
        self.configure(SchemaService::builder()).build().await.map_err(from_builder)
    }

    fn configure<F>(
        &self,
        builder: ClientBuilder<F, Credentials>,
    ) -> ClientBuilder<F, Credentials> {
        builder
            .with_endpoint(self.address.uri.to_string())
            .with_credentials(self.address.credentials.clone())
            .with_retry_policy(NeverRetry)
    }
}

/// A name may contain `%`, which Google's clients do not escape.
fn in_url(name: &str) -> String {
    name.replace('%', "%25")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use axum::Router;
    use axum::http::{StatusCode, Uri};
    use rowmill_engine::failure::Cause;
    use serde_json::json;

    use super::*;

    const TOPIC: &str = "projects/p/topics/t";

    async fn served_by(
        answer: impl Fn(Uri) -> (u16, String) + Clone + Send + Sync + 'static,
    ) -> Admin {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let uri = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let router = Router::new().fallback(move |uri: Uri| {
            let (status, body) = answer(uri);
            std::future::ready((StatusCode::from_u16(status).unwrap(), body))
        });
        tokio::spawn(axum::serve(listener, router).into_future());
        Admin::new(Address::anonymous(uri))
    }

    fn error(status: &str) -> String {
        json!({ "error": { "message": "why", "status": status } }).to_string()
    }

    #[tokio::test]
    async fn every_page_of_a_list_is_read() {
        let admin = served_by(|uri| {
            let page = match uri.query().unwrap() {
                query if query.contains("pageToken=third") => json!({ "subscriptions": ["b"] }),
                query if query.contains("pageToken=second") => {
                    json!({ "subscriptions": ["a"], "nextPageToken": "third" })
                }
                _ => json!({ "nextPageToken": "second" }),
            };
            (200, page.to_string())
        });
        assert_eq!(admin.await.subscriptions_of(TOPIC).await.unwrap(), ["a", "b"]);
    }

    #[tokio::test]
    async fn a_failed_call_is_made_once_and_gets_its_advice() {
        let html = || "<html>Not here</html>".to_owned();
        for (status, body, cause, advice) in [
            (404, error("NOT_FOUND"), Cause::Operator, "does not exist"),
            (403, error("PERMISSION_DENIED"), Cause::Operator, "roles/pubsub.viewer"),
            (503, error("UNAVAILABLE"), Cause::Passing, "Unavailable: why"),
            (401, error(""), Cause::Operator, "no valid credentials"),
            (403, html(), Cause::Operator, "roles/pubsub.viewer"),
            // A proxy cannot know that something does not exist.
            (404, html(), Cause::Operator, "HTTP 404"),
            (502, html(), Cause::Passing, "HTTP 502"),
            (200, html(), Cause::Passing, "not Pub/Sub's"),
        ] {
            let calls = Arc::new(AtomicUsize::new(0));
            let counted = calls.clone();
            let admin = served_by(move |_| {
                counted.fetch_add(1, Ordering::Relaxed);
                (status, body.clone())
            });
            let failure = Failure::from(admin.await.topic(TOPIC).await.unwrap_err());
            assert!(failure.cause == cause && failure.message.contains(advice), "{failure:?}");
            assert_eq!(calls.load(Ordering::Relaxed), 1);
        }
    }

    #[tokio::test]
    async fn a_server_without_iam_permits_everything() {
        for (answer, permitted) in [
            ((200, "{}".into()), false),
            ((200, json!({ "permissions": ["publish"] }).to_string()), true),
            ((501, error("UNIMPLEMENTED")), true),
            ((501, "<html>".into()), true),
            ((404, "Not Found".into()), true),
        ] {
            let admin = served_by(move |_| answer.clone()).await;
            assert_eq!(admin.is_permitted(TOPIC, "publish").await.unwrap(), permitted);
        }
    }

    #[tokio::test]
    async fn a_percent_sign_in_a_name_is_escaped() {
        let admin = served_by(|uri| (200, json!({ "name": uri.path() }).to_string())).await;
        let asked = admin.topic("projects/p/topics/t%41").await.unwrap().name;
        assert_eq!(asked, "/v1/projects/p/topics/t%2541");
    }
}
