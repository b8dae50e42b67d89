//! Any message can become a dead letter, and its original can be recovered from that.

use std::collections::BTreeMap;

use rowmill_devstack::pubsub::Message;
use rowmill_devstack::pubsub::proto::{SCHEMA_ENCODING, SCHEMA_NAME};
use sha2::{Digest, Sha256};

use crate::support::{Need, Resource, Result, Stack, attribute};

type Attributes = BTreeMap<String, String>;

/// Messages at each of Pub/Sub's limits, none of which can be stored.
fn awkward_messages(schema: &str) -> Vec<Message> {
    let with_attributes = |message: Message, key_bytes: usize, value: &str| {
        (0..100)
            .fold(message, |message, n| message.with_attribute(format!("{n:0key_bytes$}"), value))
    };
    let bytes = |length| (0..length).map(|n: usize| (n % 251) as u8).collect::<Vec<_>>();
    vec![
        Message::new(bytes(10_000_000)).with_attribute("a", "b"),
        with_attributes(Message::new("x"), 2, "é\"\n"),
        with_attributes(Message::new("x"), 256, &"é".repeat(512)),
        Message::new("").with_attribute("empty", ""),
        Message::new(bytes(300)).with_ordering_key("k".repeat(1024)),
        Message::new("x")
            .with_attribute("errorMessage", "mine")
            .with_attribute("rowmill_part", "1/2"),
        Message::new("x").with_attribute(format!("rowmill_{:0248}", 0), "too long to rename"),
        // The error quotes the field's name in full.
        Message::new(format!(r#"{{"{}":1}}"#, "é".repeat(500_000)))
            .with_attribute(SCHEMA_NAME, schema)
            .with_attribute(SCHEMA_ENCODING, "JSON"),
    ]
}

/// Follows `docs/dead-letters.md`.
fn recover(letters: &[&Message]) -> Result<(Vec<u8>, Attributes)> {
    let part = |name: &str| letters.iter().find(|letter| attribute(letter, "rowmill_part") == name);
    if let Some(attributes) = part("attributes") {
        let count = letters.len() - 1;
        let pieces = (1..=count).map(|n| &*part(&format!("{n}/{count}")).unwrap().data);
        return Ok((
            pieces.collect::<Vec<_>>().concat(),
            serde_json::from_slice(&attributes.data)?,
        ));
    }
    let [letter] = letters else { panic!("{} letters for one message", letters.len()) };
    let packed: String =
        (0..100).map(|n| attribute(letter, &format!("rowmill_attributes_{n:02}"))).collect();
    if !packed.is_empty() {
        return Ok((letter.data.to_vec(), serde_json::from_str(&packed)?));
    }
    let original = letter.attributes.iter().filter_map(|(key, value)| {
        let is_ours = key.starts_with("rowmill_") || key == "errorMessage" || key == "failedAt";
        let key = key.strip_prefix("rowmill_original_").or((!is_ours).then_some(key))?;
        Some((key.to_owned(), value.clone()))
    });
    Ok((letter.data.to_vec(), original.collect()))
}

#[tokio::test]
async fn any_original_is_recoverable_from_both_the_topic_and_the_table() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    stack.grant(&[Need::CreateDeadLetterTable("dead")]).await?;
    let definition = r#"{"type":"record","name":"E","fields":[]}"#;
    let schema = stack.create_schema(definition).await?.name;
    let messages = awkward_messages(&schema);
    let ids = stack.pubsub.publish(&stack.topic, messages.clone())?;
    stack.drain(&format!("source.schemas = {schema:?}\ndead_letter.table = \"dead\"")).await?;

    let letters = stack.dead_letters().await?;
    for (original, id) in messages.iter().zip(&ids) {
        let attributes: Attributes = original.attributes.clone().into_iter().collect();
        let own = letters.iter().filter(|letter| attribute(letter, "rowmill_message_id") == id);
        let own: Vec<_> = own.collect();
        assert!(recover(&own)? == (original.data.to_vec(), attributes.clone()), "message {id}");
        assert_eq!(attribute(own[0], "rowmill_ordering_key"), original.ordering_key);
        assert_ne!(attribute(own[0], "errorMessage"), "");

        let select = format!(
            "SELECT hex(SHA256(raw_message)), attributes, ordering_key, stage FROM dead
            WHERE message_id = '{id}' FORMAT JSONCompactEachRow"
        );
        let hash: String =
            Sha256::digest(&original.data).iter().map(|byte| format!("{byte:02X}")).collect();
        assert_eq!(
            serde_json::from_str::<(String, Attributes, String, String)>(
                &stack.sql(&select).await?
            )?,
            (hash, attributes, original.ordering_key.clone(), "decode".into())
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_table_in_the_shape_of_the_dataflow_template_works_without_a_topic() -> Result<()> {
    for time in ["String", "DateTime"] {
        let stack = Stack::new("id UInt8").await?;
        stack.grant(&[Need::Write("dead")]).await?;
        let columns = format!(
            "raw_message String, error_message String, stack_trace String, failed_at {time}"
        );
        stack
            .sql(&format!("CREATE TABLE dead ({columns}) ENGINE = MergeTree ORDER BY failed_at"))
            .await?;
        stack.publish([r#"{"id":256}"#])?;
        stack.drain("dead_letter = { table = 'dead', topic = [] }").await?;

        let is_recent = "parseDateTimeBestEffort(toString(failed_at)) > now() - 3600";
        assert_eq!(
            stack
                .sql(&format!(
                    "SELECT raw_message, error_message, {is_recent} FROM dead FORMAT TSVRaw"
                ))
                .await?,
            "{\"id\":256}\tcolumn id cannot hold 256: it is out of the type's range (UInt8)\t1"
        );
        assert!(stack.dead_letters().await?.is_empty());
    }
    Ok(())
}

#[tokio::test]
async fn a_place_that_would_lose_dead_letters_is_refused() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    stack.grant(&[Need::Write("dead")]).await?;
    let topic = stack.pubsub.client().create_topic("unread").await?;
    stack.allow(Resource::DeadLetterTopic, &topic);
    let refusal = stack.run(&format!("dead_letter.topic = {topic:?}"))?.refusal().await?;
    assert!(refusal.contains("has no subscription"), "{refusal}");

    for (columns, reason) in [
        ("error_message String", "no raw_message column"),
        ("raw_message String, failed_at Date", "failed_at cannot hold a dead letter"),
        ("raw_message FixedString(10)", "raw_message cannot hold a dead letter"),
    ] {
        stack
            .sql(&format!(
                "CREATE OR REPLACE TABLE dead ({columns}) ENGINE = MergeTree ORDER BY ()"
            ))
            .await?;
        let refusal = stack.run(r#"dead_letter.table = "dead""#)?.refusal().await?;
        assert!(refusal.contains(reason), "{refusal}");
    }
    Ok(())
}
