//! The push source.

use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering};
use std::time::Duration;

use axum::routing::get;
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use reqwest::RequestBuilder;
use serde_json::json;

use crate::support::keys::Key;
use crate::support::{IDENTITY, Result, Rowmill, Stack, assert_contains, http_client, serve};

const COLUMNS: &str = "id UInt32, _message_id String, _row_index UInt32, \
    _publish_time DateTime64(3, 'UTC'), _ordering_key String, _attributes Map(String, String)";
const OPEN: &str = "push.allow_unauthenticated = true\n";

async fn stack(columns: &str) -> Result<Stack> {
    let stack = Stack::new(columns).await?;
    stack.forbid_pulling();
    Ok(stack)
}

async fn start(stack: &Stack, overrides: &str) -> Result<(Rowmill, u16)> {
    let mut rowmill = stack.run(overrides)?;
    rowmill.until_answer("/ready", "running").await?;
    let port = rowmill.port("http").await?;
    Ok((rowmill, port))
}

fn post(port: u16) -> RequestBuilder {
    http_client().post(format!("http://127.0.0.1:{port}/any/path"))
}

/// As Pub/Sub sends it, with both spellings of the id and the time.
fn wrapped(port: u16, id: usize, payload: &str) -> RequestBuilder {
    let (id, time) = (id.to_string(), "2026-03-14T09:26:53.589Z");
    let message = json!({
        "data": BASE64_STANDARD.encode(payload), "attributes": { "Région": "eu" }, "orderingKey": "k",
        "messageId": id, "message_id": id, "publishTime": time, "publish_time": time,
    });
    post(port).body(
        json!({ "message": message, "subscription": "projects/123/subscriptions/events" })
            .to_string(),
    )
}

/// 0 if there is no answer.
async fn status(request: RequestBuilder) -> u16 {
    request.send().await.map_or(0, |response| response.status().as_u16())
}

#[tokio::test]
async fn requests_share_one_insert_and_are_answered_once_it_is_in() -> Result<()> {
    let stack = stack(COLUMNS).await?;
    let (_rowmill, port) =
        start(&stack, &format!("{OPEN}flush = {{ max_rows = 50, max_delay = '1h' }}")).await?;
    let inserts = stack.proxy.traffic().inserts;
    let answered = (0..50).map(async |id| {
        let status = status(wrapped(port, id, &format!(r#"{{"id":{id}}}"#))).await;
        (status, stack.sql(&format!("SELECT count() FROM events WHERE id = {id}")).await.unwrap())
    });
    assert_eq!(join_all(answered).await, vec![(204, "1".into()); 50]);
    assert_eq!(stack.proxy.traffic().inserts, inserts + 1);
    Ok(())
}

#[tokio::test]
async fn wrapped_and_unwrapped_messages_keep_their_metadata() -> Result<()> {
    let stack = stack(COLUMNS).await?;
    let (_rowmill, port) = start(&stack, OPEN).await?;
    let unwrapped = (post(port).body(r#"{"id":2}"#).bearer_auth("secret").header("region", "us"))
        .header("x-goog-pubsub-message-id", "22")
        .header("x-goog-pubsub-publish-time", "2026-03-14T09:26:54Z");
    let requests = [
        wrapped(port, 11, r#"{"id":1}"#),
        unwrapped,
        post(port).body(r#"{"id":3}"#),
        wrapped(port, 44, "{"),
    ];
    assert_eq!(join_all(requests.map(status)).await, [204; 4]);

    let rows = stack.sql("SELECT _message_id, _publish_time, _ordering_key, _attributes FROM events WHERE id < 3 ORDER BY id").await?;
    assert_eq!(
        rows,
        "11\t2026-03-14 09:26:53.589\tk\t{'Région':'eu'}\n22\t2026-03-14 09:26:54.000\t\t{'region':'us'}"
    );
    assert_eq!(stack.sql("SELECT count() FROM events").await?, "3");
    assert_eq!(stack.dead_letters().await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn an_envelope_without_a_publish_time_is_unwrapped_with_a_warning() -> Result<()> {
    let stack = stack(COLUMNS).await?;
    let (rowmill, port) = start(&stack, OPEN).await?;
    let message = json!({ "data": BASE64_STANDARD.encode(r#"{"id":7}"#), "messageId": "77" });
    let envelope = json!({ "message": message, "subscription": stack.subscription });
    assert_eq!(status(post(port).body(envelope.to_string())).await, 204);
    assert_eq!(stack.sql("SELECT id, _message_id FROM events").await?, "7\t77");
    assert_contains(&rowmill.log(), &["message.publishTime"]);
    Ok(())
}

#[tokio::test]
async fn a_full_budget_is_429() -> Result<()> {
    let stack = stack(COLUMNS).await?;
    let (mut rowmill, port) = start(&stack, &format!("memory = '4MiB'\n{OPEN}")).await?;
    stack.proxy.set_faults(|faults| faults.down = true);
    let held =
        tokio::spawn(status(wrapped(port, 1, &format!(r#"{{"id":1}}{}"#, " ".repeat(5 << 20)))));
    rowmill.until_logged("cannot write to ClickHouse").await?;
    assert_eq!(status(wrapped(port, 2, r#"{"id":2}"#)).await, 429);
    stack.proxy.set_faults(|faults| faults.down = false);
    assert_eq!(held.await?, 204);
    assert_eq!(status(wrapped(port, 2, r#"{"id":2}"#)).await, 204);
    Ok(())
}

#[tokio::test]
async fn only_googles_token_for_our_account_and_audience_gets_in() -> Result<()> {
    let stack = stack(COLUMNS).await?;
    assert_contains(
        &stack.run("[push]")?.refusal().await?,
        &["push.audience", "push.service_account"],
    );

    let (google, stranger) = (Key::generate()?, Key::generate()?);
    let published = google.published();
    let keys = serve(Router::new().route("/", get(async move || Json(published)))).await?;
    let config = format!(
        "push = {{ audience = 'ours', service_account = 'push@p.test', keys_url = 'http://{keys}/' }}"
    );
    let (rowmill, port) = start(&stack, &config).await?;
    let now = jiff::Timestamp::now().as_second();
    let good = json!({ "iss": "https://accounts.google.com", "aud": "ours", "email": "push@p.test", "email_verified": true, "exp": now + 3600 });
    let with = |key: &str, value| {
        let mut claims = good.clone();
        claims[key] = value;
        google.token(&claims)
    };
    let request = |id| wrapped(port, id, r#"{"id":1}"#);
    assert_eq!(status(request(1)).await, 401);
    for token in [
        with("exp", json!(now - 60))?,
        with("aud", json!("theirs"))?,
        with("email", json!("other@p.test"))?,
        with("email_verified", json!(false))?,
        with("iss", json!("https://example.test"))?,
        stranger.token(&good)?,
        "not.a.token".into(),
    ] {
        assert_eq!(status(request(1).bearer_auth(&token)).await, 403);
        assert!(!rowmill.log().contains(&token));
    }
    assert_eq!(stack.sql("SELECT count() FROM events").await?, "0");
    for id in [1, 2] {
        assert_eq!(status(request(id).bearer_auth(google.token(&good)?)).await, 204);
    }
    Ok(())
}

/// The sender retries as Pub/Sub does, and now and then sends again what was acked.
#[tokio::test]
async fn nothing_is_lost_or_doubled_through_faults() -> Result<()> {
    const MESSAGES: usize = 1500;
    // The sleep keeps each insert running for a while after its sender is killed.
    let stack =
        stack(&format!("id UInt32, slow UInt8 MATERIALIZED sleep(0.3), {IDENTITY}")).await?;
    let config = format!("delivery = 'exactly-once'\nclickhouse.insert_timeout = '4s'\n{OPEN}");
    let (mut rowmill, first_port) = start(&stack, &config).await?;
    let (port, acked) = (AtomicU16::new(first_port), AtomicUsize::new(0));
    let ids = (0..MESSAGES).chain((0..MESSAGES).step_by(10));
    let send = stream::iter(ids).for_each_concurrent(100, async |id| {
        let request = || wrapped(port.load(Ordering::Relaxed), id, &format!(r#"{{"id":{id}}}"#));
        while status(request().timeout(Duration::from_secs(5))).await != 204 {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        acked.fetch_add(1, Ordering::Relaxed);
    });
    let break_things = async {
        for step in 1..=8 {
            let is_due = async || {
                acked.load(Ordering::Relaxed) >= step * 100
                    && stack.proxy.traffic().inserts_running > 0
            };
            rowmill.until("the next fault is due", is_due).await?;
            match step % 4 {
                0 => stack.proxy.set_faults(|faults| faults.lose_insert_replies = 1),
                1 => {
                    stack.proxy.set_faults(|faults| faults.down = true);
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    stack.proxy.set_faults(|faults| faults.down = false);
                }
                kind => {
                    rowmill.signal(if kind == 2 { "KILL" } else { "TERM" }).await?;
                    rowmill.exit().await?;
                    let next;
                    (rowmill, next) = start(&stack, &config).await?;
                    port.store(next, Ordering::Relaxed);
                }
            }
        }
        anyhow::Ok(())
    };
    tokio::try_join!(
        async { Ok(tokio::time::timeout(Duration::from_secs(300), send).await?) },
        break_things
    )?;
    assert_eq!(
        stack.sql("SELECT count(), uniqExact(id) FROM events").await?,
        format!("{MESSAGES}\t{MESSAGES}")
    );
    Ok(())
}

/// The batch fills only if all the requests are open at once, and they share one connection.
#[tokio::test]
async fn one_http2_connection_carries_all_that_cloud_run_sends_at_once() -> Result<()> {
    let stack = stack(COLUMNS).await?;
    let (mut rowmill, port) =
        start(&stack, &format!("{OPEN}flush = {{ max_rows = 1000, max_delay = '1h' }}")).await?;
    let client = reqwest::Client::builder().no_proxy().http2_prior_knowledge().build()?;
    let probe = client.get(format!("http://127.0.0.1:{port}/ready")).send().await?;
    assert_eq!((probe.version(), probe.status().as_u16()), (reqwest::Version::HTTP_2, 200));
    let push = |id: usize| {
        let request = client.post(format!("http://127.0.0.1:{port}/"));
        let request = request.header("x-goog-pubsub-message-id", id);
        let attributes = 0..if id == 0 { 100 } else { 0 };
        let request =
            attributes.fold(request, |it, n| it.header(format!("a{n}"), "x".repeat(1024)));
        status(request.body(format!(r#"{{"id":{id}}}"#)))
    };
    let answers = tokio::time::timeout(Duration::from_secs(60), join_all((0..1000).map(push)));
    assert_eq!(answers.await?, [204; 1000]);
    let stored = "SELECT uniqExact(id), max(length(_attributes)) FROM events";
    assert_eq!(stack.sql(stored).await?, "1000\t100");
    assert!(rowmill.terminate().await?.success(), "an idle connection holds up the stop");
    Ok(())
}
