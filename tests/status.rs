//! What `status` shows, and which process a command reaches.
//!
//! No test uses the default admin port, which may be that of a real pipeline on this host.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{
    Finished, Result, Rowmill, Stack, assert_contains, finish, http_client, transform,
};

/// With no config at all.
async fn ask(port: u16, words: &[&str]) -> Result<Finished> {
    finish(Rowmill::command().args(words).env("ROWMILL_ADMIN_PORT", port.to_string())).await
}

async fn status(port: u16) -> Result<Value> {
    let answer: Value = serde_json::from_str(&ask(port, &["status", "--json"]).await?.stdout)?;
    assert_eq!(answer["pipelines"].as_array().map(Vec::len), Some(1));
    Ok(answer["pipelines"][0].clone())
}

async fn until_status(rowmill: &mut Rowmill, holds: impl Fn(&Value) -> bool) -> Result<Value> {
    let port = rowmill.port("admin").await?;
    let is_so = async || status(port).await.is_ok_and(|status| holds(&status));
    rowmill.until("the status is as expected", is_so).await?;
    status(port).await
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(f64::NAN)
}

fn failures(status: &Value) -> Vec<Value> {
    let all = status["commonest_failures"].as_array().into_iter().flatten();
    all.map(|it| json!([it["messages"], it["stage"], it["column"]])).collect()
}

#[tokio::test]
async fn status_has_rates_and_the_commonest_failures_without_their_values() -> Result<()> {
    let columns = "id UInt8, tags Map(String, UInt8), doc JSON(n UInt8), note String, \
        CONSTRAINT known CHECK note != 'private'";
    let stack = Stack::new(columns).await?;
    stack.publish([r#"{"id":1}"#; 20])?;
    stack.publish((0..9).map(|n| format!(r#"{{"id":"private{n}"}}"#)))?;
    stack.publish((0..7).map(|n| format!(r#"{{"tags":{{"private{n}":256}}}}"#)))?;
    stack.publish((0..5).map(|n| format!(r#"{{"id":{}private"#, " ".repeat(n))))?;
    stack.publish([r#"{"note":"private"}"#; 3])?;
    stack.publish([r#"{"doc":{"private":[[1],null]}}"#])?;
    let mut rowmill = stack.drain("").await?;
    let status = until_status(&mut rowmill, |it| it["oldest_unacked"].is_null()).await?;

    assert_eq!(status["name"], "events");
    assert_eq!(status["subscriptions"], json!([stack.subscription]));
    assert_eq!(
        status["messages"],
        json!({ "received": 45, "stored": 20, "dropped": 0, "dead_lettered": 25, "returned": 0 })
    );
    assert_eq!(
        status["dead_lettered_messages_by_stage"],
        json!({ "decode": 5, "transform": 0, "convert": 17, "insert": 3 })
    );
    let window = number(&status["window_seconds"]).max(1.0);
    for (name, count) in [("received", 45.0), ("stored", 20.0), ("dead_lettered", 25.0)] {
        assert_eq!((number(&status["messages_per_second"][name]) * window).round(), count);
    }
    assert_eq!(
        failures(&status),
        [
            json!([9, "convert", "id"]),
            json!([7, "convert", "tags"]),
            json!([5, "decode", null]),
            json!([3, "insert", null]),
            json!([1, "convert", "doc"]),
        ]
    );
    let text = ask(rowmill.port("admin").await?, &["status"]).await?.stdout;
    assert_contains(&text, &["pipeline       events", "9 in convert, column id: ", "`known`"]);
    assert!(!format!("{text}{status}").contains("private"));
    Ok(())
}

#[tokio::test]
async fn status_does_not_repeat_a_transforms_words() -> Result<()> {
    let stack = Stack::new("id UInt8, n UInt8").await?;
    stack.publish((1..4).map(|times| format!(r#"{{"id":1,"do":"reject","times":{times}}}"#)))?;
    stack.publish([r#"{"id":1,"do":"panic"}"#])?;
    let mut rowmill = stack.drain(&transform("misbehave")).await?;
    let status = status(rowmill.port("admin").await?).await?;
    assert_eq!(failures(&status), [json!([3, "transform", null]), json!([1, "transform", null])]);
    assert!(!status.to_string().contains("no no") && !status.to_string().contains("told to"));
    Ok(())
}

#[tokio::test]
async fn a_stored_message_is_unacked_until_its_ack_is_accepted() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    stack.pubsub.set_faults(|faults| faults.deny_acks = true);
    stack.publish([r#"{"id":1}"#])?;
    tokio::time::sleep(Duration::from_secs(2)).await;
    let mut rowmill = stack.run("")?;
    let is_held = |it: &Value| {
        it["messages"]["stored"] == 1 && number(&it["oldest_unacked"]["held_seconds"]) > 1.0
    };
    let status = until_status(&mut rowmill, is_held).await?;
    let oldest = &status["oldest_unacked"];
    assert_eq!(status["in_flight_messages"], 0);
    assert!(number(&oldest["since_publish_seconds"]) > number(&oldest["held_seconds"]) + 2.0);
    let metrics = rowmill.get("/metrics").await?.1;
    let gauge = |name| metrics.lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
    assert!(gauge("rowmill_oldest_held_seconds ") > Some(1.0));
    assert!(gauge("rowmill_oldest_unacked_seconds ") > Some(3.0));
    assert_eq!(gauge("rowmill_messages_flood_held "), Some(0.0));

    stack.pubsub.set_faults(|faults| faults.deny_acks = false);
    until_status(&mut rowmill, |it| it["oldest_unacked"].is_null()).await?;
    assert_eq!(stack.counters().acked, 1);
    Ok(())
}

#[tokio::test]
async fn ages_and_delays_count_from_the_publish_time() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    let config = "push.allow_unauthenticated = true\nflush = { max_rows = 2, max_delay = '1h' }";
    let mut rowmill = stack.run(config)?;
    rowmill.until_answer("/ready", "running").await?;
    let url = format!("http://127.0.0.1:{}/", rowmill.port("http").await?);
    let push = |hours: u64| {
        let time = (Timestamp::now() - Duration::from_secs(hours * 3600)).to_string();
        // `{"id":1}`
        let message =
            json!({ "data": "eyJpZCI6MX0=", "messageId": hours.to_string(), "publishTime": time });
        let body = json!({ "message": message, "subscription": stack.subscription });
        tokio::spawn(http_client().post(&url).body(body.to_string()).send())
    };
    let hours = |seconds: &Value| (number(seconds) / 3600.0).round();

    let first = push(5);
    let status = until_status(&mut rowmill, |it| it["in_flight_messages"] == 1).await?;
    let oldest = &status["oldest_unacked"];
    assert_eq!([&oldest["since_publish_seconds"], &oldest["held_seconds"]].map(hours), [5.0, 0.0]);
    assert!(status["publish_to_store"].is_null());

    push(1).await??;
    first.await??;
    let status = until_status(&mut rowmill, |it| it["oldest_unacked"].is_null()).await?;
    let delay = &status["publish_to_store"];
    assert_eq!([&delay["mean_seconds"], &delay["max_seconds"]].map(hours), [3.0, 5.0]);
    Ok(())
}

#[tokio::test]
async fn a_trouble_of_several_lines_is_indented_and_stays_text() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    let down = async || (axum::http::StatusCode::BAD_GATEWAY, "one\r\ntwo\u{1b}[2J\n");
    let front = crate::support::serve(axum::Router::new().fallback(down)).await?;
    let mut rowmill = stack.run(&format!("clickhouse.url = 'http://{front}'"))?;
    until_status(&mut rowmill, |it| it["troubles"][0].is_string()).await?;
    let text = ask(rowmill.port("admin").await?, &["status"]).await?.stdout;
    assert_contains(&text, &["one\n               two\\u{1b}[2J"]);
    Ok(())
}

#[tokio::test]
async fn a_command_changes_only_the_pipeline_that_its_config_names() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    let mut rowmill = stack.run("")?;
    rowmill.until_answer("/ready", "running").await?;
    let port = rowmill.port("admin").await?;
    let command = async |action, config: &str| {
        finish(&mut stack.command(&[action], &format!("admin.port = {port}\n{config}"))?).await
    };
    for other in [
        "source.subscription = 'projects/p/subscriptions/clicks'",
        "source.subscription = 'projects/elsewhere/subscriptions/events'",
        "clickhouse.table = 'clicks'",
    ] {
        for action in ["pause", "status"] {
            let refused = command(action, other).await?;
            assert!(!refused.success && refused.stdout.is_empty());
            let runs = format!("runs events from {}", stack.subscription);
            assert_contains(&refused.stderr, &["nothing is changed", &runs]);
        }
    }
    let request = json!({ "action": "pause", "pipeline": { "name": "x", "subscriptions": [] } });
    let put = http_client().put(format!("http://127.0.0.1:{port}/action"));
    let put = put.header("content-type", "application/json").body(request.to_string());
    assert_eq!(put.send().await?.status(), 409);
    assert_eq!(status(port).await?["state"], "running");

    assert!(command("pause", "").await?.success);
    assert_eq!(status(port).await?["state"], "paused");
    Ok(())
}
