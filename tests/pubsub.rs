//! What Google's Pub/Sub clients would do differently if they were left to themselves.

use rowmill_devstack::pubsub::Message;
use rowmill_devstack::pubsub::proto::SCHEMA_NAME;

use crate::support::{Resource, Result, Stack, assert_contains, attribute};

#[tokio::test]
async fn a_dead_letter_is_acked_only_once_it_is_published() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    stack.pubsub.set_faults(|faults| faults.refuse_publish = true);
    stack.publish(["{"])?;
    let mut rowmill = stack.run("")?;
    rowmill.until_logged("cannot publish dead letters").await?;
    assert_eq!(stack.counters().acked, 0);

    stack.pubsub.hang_connections();
    stack.pubsub.set_faults(|faults| faults.refuse_publish = false);
    rowmill.until_logged("no answer").await?;
    stack.settle(&mut rowmill).await
}

#[tokio::test]
async fn a_revisions_id_cannot_lead_to_another_schema() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    let definition = r#"{"type":"record","name":"E","fields":[{"name":"id","type":"int"}]}"#;
    let trusted = stack.pubsub.client().create_schema("trusted", definition).await?.name;
    stack.allow(Resource::Schema, &trusted);
    stack.pubsub.client().create_schema("foreign", definition).await?;
    let message = Message::new(&b"\x02"[..]).with_attribute(SCHEMA_NAME, &trusted);
    stack.pubsub.publish(&stack.topic, [message.with_schema_revision(r"\..\foreign")])?;
    stack.drain(&format!("source.schemas = {trusted:?}")).await?;
    let [letter] = &stack.dead_letters().await?[..] else { panic!("one dead letter") };
    assert_contains(attribute(letter, "errorMessage"), &["does not exist"]);
    Ok(())
}
