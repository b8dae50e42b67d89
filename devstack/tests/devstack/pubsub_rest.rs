use anyhow::Result;
use rowmill_devstack::pubsub::{Role, Server};
use serde_json::{Value, json};

use crate::support::{EXACTLY_ONCE, Feed, get, post};

async fn read(server: &Server, path: &str) -> Result<(u16, Value)> {
    let response = get(&format!("http://{}/v1/{path}", server.host())).await?;
    Ok((response.status().as_u16(), serde_json::from_str(response.body())?))
}

#[tokio::test]
async fn fields_have_googles_names_and_defaults_are_left_out() -> Result<()> {
    let Feed { server, topic, subscription } = Feed::start(EXACTLY_ONCE, []).await?;
    let expected = json!({
        "name": subscription,
        "topic": topic,
        "ackDeadlineSeconds": 60,
        "enableExactlyOnceDelivery": true,
    });
    assert_eq!(read(&server, &subscription).await?, (200, expected));
    assert_eq!(read(&server, &topic).await?, (200, json!({ "name": topic })));
    Ok(())
}

#[tokio::test]
async fn errors_faults_and_counters_are_those_of_grpc() -> Result<()> {
    let server = Server::start().await?;
    let schema = server.client().create_schema("number", r#""int""#).await?;
    let revision = format!("{}%40{}?view=FULL", schema.name, schema.revision_id);
    assert_eq!(read(&server, &revision).await?.1["definition"], r#""int""#);

    let expect = async |path: &str, code: u16, name: &str| {
        let (status, body) = read(&server, path).await.unwrap();
        let error = &body["error"];
        assert_eq!((status, &error["code"], &error["status"]), (code, &json!(code), &json!(name)));
    };
    expect("projects/p/topics/x", 400, "INVALID_ARGUMENT").await;
    expect("projects/p/topics/none", 404, "NOT_FOUND").await;
    expect("projects/p/snapshots/none", 501, "UNIMPLEMENTED").await;
    server.enforce_roles();
    expect(&revision, 403, "PERMISSION_DENIED").await;
    server.set_faults(|faults| faults.refuse_get_schema = true);
    expect(&revision, 503, "UNAVAILABLE").await;
    assert_eq!(server.get_schema_calls(), 3);
    Ok(())
}

#[tokio::test]
async fn permissions_are_tested_against_the_roles() -> Result<()> {
    let Feed { server, topic, subscription } = Feed::start(EXACTLY_ONCE, []).await?;
    let held = async |resource: &str| {
        let url = format!("http://{}/v1/{resource}:testIamPermissions", server.host());
        let asked =
            r#"{"permissions":["pubsub.subscriptions.consume","pubsub.subscriptions.get"]}"#;
        post(&url, asked).await.unwrap().into_body()
    };
    assert_eq!(held(&format!("{subscription}-not")).await, "{}");
    server.enforce_roles();
    server.grant(Role::Subscriber, &subscription);
    assert_eq!(held(&subscription).await, r#"{"permissions":["pubsub.subscriptions.consume"]}"#);
    assert_eq!(held(&topic).await, "{}");
    Ok(())
}
