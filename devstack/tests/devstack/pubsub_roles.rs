use anyhow::Result;
use futures_util::stream;
use rowmill_devstack::pubsub::proto::{ResourceName, StreamingPullRequest};
use rowmill_devstack::pubsub::{Client, Role};
use tonic::{Code, Status};

use crate::support::{Feed, PLAIN, numbered};

/// Makes each call, and names those that were not denied.
async fn permitted(feed: &Feed, schema: &str) -> Result<Vec<&'static str>> {
    let (client, subscription) = (Client::new(feed.server.host())?, &feed.subscription);
    let get = async |method: &str, name: &str| {
        client.call::<_, ()>(method, ResourceName { name: name.to_owned() }).await
    };
    let code = |outcome: Result<(), Status>| outcome.err().map(|status| status.code());
    let cause = |outcome: Result<()>| code(outcome.map_err(|error| error.downcast().unwrap()));
    feed.server.publish(&feed.topic, numbered(1))?;
    let (ack_ids, _) = feed.pull().await?;
    feed.server.publish(&feed.topic, numbered(1))?;
    let opening = stream::iter([StreamingPullRequest {
        subscription: subscription.clone(),
        stream_ack_deadline_seconds: 10,
        ..Default::default()
    }]);
    let outcomes = [
        ("get topic", code(get("Publisher/GetTopic", &feed.topic).await)),
        ("list", code(get("Publisher/ListTopicSubscriptions", &feed.topic).await)),
        ("get subscription", code(get("Subscriber/GetSubscription", subscription).await)),
        ("get schema", code(get("SchemaService/GetSchema", schema).await)),
        ("publish", cause(client.publish(&feed.topic, numbered(1)).await.map(drop))),
        ("stream", code(client.streaming_pull(opening).await.map(drop))),
        ("pull", cause(client.pull(subscription).await.map(drop))),
        ("renew", code(client.modify_deadline(subscription, &ack_ids, 10).await)),
        ("ack", code(client.ack(subscription, &ack_ids).await)),
        ("create", cause(client.create_topic("another").await.map(drop))),
    ];
    for (call, code) in outcomes {
        assert!(matches!(code, None | Some(Code::PermissionDenied)), "{call}: {code:?}");
    }
    Ok(outcomes.into_iter().filter_map(|(call, code)| code.is_none().then_some(call)).collect())
}

#[tokio::test]
async fn a_role_permits_its_own_calls_on_its_own_resource() -> Result<()> {
    let feed = Feed::start(PLAIN, []).await?;
    let schema = feed.server.client().create_schema("number", r#""int""#).await?.name;
    assert_eq!(permitted(&feed, &schema).await?.len(), 10);

    feed.server.enforce_roles();
    let cases: [(_, _, &[&str]); 7] = [
        (Role::Viewer, &feed.topic, &["get topic", "list"]),
        (Role::Viewer, &feed.subscription, &["get subscription"]),
        (Role::Viewer, &schema, &["get schema"]),
        (Role::Publisher, &feed.topic, &["publish"]),
        (Role::Publisher, &feed.subscription, &[]),
        (Role::Subscriber, &feed.subscription, &["stream", "pull", "renew", "ack"]),
        (Role::Subscriber, &feed.topic, &[]),
    ];
    for (role, resource, calls) in cases {
        feed.server.grant(role, resource);
        assert_eq!(permitted(&feed, &schema).await?, calls, "{role:?} on {resource}");
        feed.server.revoke(role, resource);
    }
    Ok(())
}
