use anyhow::Result;
use rowmill_devstack::pubsub::proto::{
    GetSchemaRequest, PublishRequest, PublishResponse, SCHEMA_ENCODING, SCHEMA_NAME,
    SCHEMA_REVISION, Schema,
};
use rowmill_devstack::pubsub::{Emulator, Encoding, Message, Server};
use tonic::Code;

use crate::support::{Feed, PLAIN, numbered};

async fn publish_request(feed: &Feed, messages: Vec<Message>) -> Code {
    let request = PublishRequest { topic: feed.topic.clone(), messages };
    let outcome =
        feed.server.client().call::<_, PublishResponse>("Publisher/Publish", request).await;
    outcome.map_or_else(|status| status.code(), |_| Code::Ok)
}

#[tokio::test]
async fn the_client_splits_what_one_request_cannot_hold() -> Result<()> {
    let emulator = Emulator::start().await?;
    let client = emulator.client();
    let topic = client.create_topic("bulk").await?;
    let subscription = client.create_subscription("bulk", &topic, PLAIN).await?;
    let large = ["a", "a", "b"].map(|key| Message::new(vec![7; 6_000_000]).with_ordering_key(key));
    let mut published = client.publish(&topic, numbered(2500).chain(large)).await?;

    let drained = client.drain(&subscription).await?;
    let mut received: Vec<_> = drained.into_iter().map(|message| message.message_id).collect();
    published.sort();
    received.sort();
    assert_eq!(published.len(), 2503);
    assert_eq!(received, published);
    Ok(())
}

#[tokio::test]
async fn one_message_over_a_limit_fails_its_whole_request() -> Result<()> {
    let feed = Feed::start(PLAIN, []).await?;
    let good = || Message::new("good");
    let over_a_limit = [
        Message::new(""),
        Message::new(vec![0; 10_000_000]),
        good().with_attribute("k".repeat(257), ""),
        good().with_attribute("key", "v".repeat(1025)),
        good().with_attribute("GOOGle", ""),
        good().with_ordering_key("another"),
        (0..101).fold(good(), |message, key| message.with_attribute(key.to_string(), "")),
    ];
    for bad in over_a_limit {
        assert_eq!(publish_request(&feed, vec![good(), bad]).await, Code::InvalidArgument);
    }
    assert_eq!(publish_request(&feed, numbered(1001).collect()).await, Code::InvalidArgument);
    assert_eq!(feed.counters().backlog, 0);
    Ok(())
}

#[tokio::test]
async fn ack_requests_have_limits() -> Result<()> {
    let feed = Feed::start(PLAIN, numbered(1)).await?;
    let (ack_ids, _) = feed.pull().await?;
    let outcomes = [
        feed.ack(&vec![ack_ids[0].clone(); 3000]).await,
        feed.ack(&["made up".to_owned()]).await,
        feed.modify_deadline(&ack_ids, 601).await,
    ];
    assert_eq!(outcomes.map(|it| it.unwrap_err().code()), [Code::InvalidArgument; 3]);
    Ok(())
}

#[tokio::test]
async fn publishing_can_be_refused() -> Result<()> {
    let feed = Feed::start(PLAIN, []).await?;
    feed.server.set_faults(|faults| faults.refuse_publish = true);
    assert_eq!(publish_request(&feed, numbered(1).collect()).await, Code::Unavailable);
    feed.server.set_faults(|faults| *faults = Default::default());
    assert_eq!(publish_request(&feed, numbered(1).collect()).await, Code::Ok);
    Ok(())
}

#[tokio::test]
async fn messages_name_the_schema_revision_they_were_published_under() -> Result<()> {
    let server = Server::start().await?;
    let client = server.client();
    let first = client.create_schema("number", r#""int""#).await?;
    let second = client.commit_schema(&first.name, r#""long""#).await?;
    let topic = client.create_topic_with_schema("numbers", &first.name, Encoding::Binary).await?;
    let subscription = client.create_subscription("numbers", &topic, PLAIN).await?;
    let messages = [Message::new("2"), Message::new("1").with_schema_revision(&first.revision_id)];
    client.publish(&topic, messages).await?;

    let get_schema = async |message: &Message| {
        let stamp = &message.attributes;
        let name = format!("{}@{}", stamp[SCHEMA_NAME], stamp[SCHEMA_REVISION]);
        let request = GetSchemaRequest { name, ..Default::default() };
        client.call::<_, Schema>("SchemaService/GetSchema", request).await
    };
    let received = client.drain(&subscription).await?;
    assert_eq!(received[0].attributes[SCHEMA_ENCODING], "BINARY");
    assert_eq!(get_schema(&received[0]).await?, second);
    assert_eq!(get_schema(&received[1]).await?, first);

    server.set_faults(|faults| faults.refuse_get_schema = true);
    assert_eq!(get_schema(&received[0]).await.unwrap_err().code(), Code::Unavailable);
    assert_eq!(server.get_schema_calls(), 3);
    Ok(())
}
