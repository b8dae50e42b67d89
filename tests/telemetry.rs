//! Metrics, spans and logs.

use rowmill_devstack::otlp::Receiver;
use rowmill_devstack::pubsub::Message;

use crate::support::{Result, Rowmill, Stack, assert_contains, transform};

const TRACE_ID: u128 = 0x0af7_6519_16cd_43dd_8448_eb21_1c80_319c;

async fn export_over(protocol: &str) -> Result<()> {
    let (stack, collector) = (Stack::new("id UInt8, n UInt8").await?, Receiver::start().await?);
    let traced = Message::new(r#"{"id":1}"#).with_attribute(
        "googclient_traceparent",
        format!("00-{TRACE_ID:032x}-b7ad6b7169203331-01"),
    );
    stack.pubsub.publish(&stack.topic, [traced])?;
    stack.publish([
        r#"{"id":2,"do":"fan-out","times":3}"#,
        r#"{"id":3,"do":"drop"}"#,
        r#"{"id":256}"#,
        "{",
    ])?;
    let mut command = stack.command(&["run"], &transform("misbehave"))?;
    command
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.endpoint())
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
    let mut rowmill = Rowmill::spawn(
        command.env("OTEL_METRIC_EXPORT_INTERVAL", "100").env("OTEL_BSP_SCHEDULE_DELAY", "100"),
    )?;
    let value = |name: &str, labels: &[(&str, &str)]| collector.value(name, labels).unwrap_or(-1.0);
    let is_exported = async || {
        value("rowmill.messages.dead_lettered", &[]) == 2.0
            && collector.spans().iter().any(|span| span.name == "process")
    };
    rowmill.until("all is exported", is_exported).await?;

    let balance = ["received", "stored", "dropped", "returned", "in_flight"]
        .map(|name| value(&format!("rowmill.messages.{name}"), &[("service.name", "rowmill")]));
    assert_eq!(balance, [5.0, 2.0, 1.0, 0.0, 0.0]);
    assert_eq!(value("rowmill.messages.dead_lettered", &[("stage", "convert")]), 1.0);
    assert_eq!(value("rowmill.rows.stored", &[("db.collection.name", "events")]), 4.0);
    assert_eq!(
        value("messaging.client.consumed.messages", &[("messaging.system", "gcp_pubsub")]),
        5.0
    );
    assert!(value("rowmill.flushes", &[("cause", "time")]) >= 1.0);
    assert!(value("db.client.operation.duration", &[("db.system.name", "clickhouse")]) >= 1.0);

    rowmill.terminate().await?;
    let spans = collector.spans();
    let named = |name: &'static str| spans.iter().filter(move |span| span.name == name);
    let chunk = named("process")
        .find(|span| span.links.iter().any(|link| link.trace_id == TRACE_ID.to_be_bytes()));
    let chunk = chunk.expect("a chunk is linked to its publisher");
    let flush =
        named("flush").find(|span| span.links.iter().any(|link| link.span_id == chunk.span_id));
    let flush = flush.expect("a flush is linked to its chunk");
    assert!(named("INSERT events").any(|span| span.parent_span_id == flush.span_id));
    Ok(())
}

#[tokio::test]
async fn metrics_add_up_and_spans_are_linked_over_http() -> Result<()> {
    export_over("http/protobuf").await
}

#[tokio::test]
async fn metrics_add_up_and_spans_are_linked_over_grpc() -> Result<()> {
    export_over("grpc").await
}

#[tokio::test]
async fn held_messages_are_in_flight_and_a_silent_collector_delays_nothing() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    let never_answers = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    stack.publish([r#"{"id":1}"#; 3])?;
    let mut command = stack.command(&["run"], "flush.max_delay = '1h'")?;
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", never_answers.local_addr()?));
    let mut rowmill = Rowmill::spawn(
        command
            .env("OTEL_METRIC_EXPORT_INTERVAL", "10")
            .env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"),
    )?;
    let metrics = rowmill.until_answer("/metrics", "rowmill_messages_in_flight 3").await?;
    assert_contains(
        &metrics,
        &[
            "rowmill_messages_received_total 3",
            "rowmill_messages_stored_total 0",
            "rowmill_memory_limit_bytes",
        ],
    );
    assert!(!metrics.contains("rowmill_oldest_held_seconds 0\n"));

    assert!(rowmill.terminate().await?.success());
    assert_eq!(stack.counters().acked, 3);
    Ok(())
}

#[tokio::test]
async fn logs_are_json_for_cloud_logging_and_hold_no_value_or_secret() -> Result<()> {
    let stack =
        Stack::new("id UInt8, note String, CONSTRAINT known CHECK note != 'private-2'").await?;
    stack.publish([
        r#"{"id":"private-1"}"#,
        r#"{"note":"private-2"}"#,
        r#"{"id":1,"odd\n\u001b":"private-3"}"#,
    ])?;
    let (user, password) = (stack.database.name(), stack.database.password());
    let url = stack.proxy.url().replace("//", &format!("//{user}:{password}@"));
    let mut command = stack.command(
        &["run"],
        &format!("log_format = 'auto'\nclickhouse = {{ url = '{url}', user = [], password = [] }}"),
    )?;
    stack.proxy.set_faults(|faults| faults.down = true);
    let mut rowmill = Rowmill::spawn(command.env("RUST_LOG", "rowmill=trace"))?;
    rowmill.until_logged("cannot reach ClickHouse").await?;
    stack.proxy.set_faults(|faults| faults.down = false);
    stack.settle(&mut rowmill).await?;
    rowmill.terminate().await?;

    let log = rowmill.log();
    assert!(!log.contains("private") && !log.contains(password) && !log.contains('\u{1b}'));
    let lines =
        log.lines().map(serde_json::from_str).collect::<Result<Vec<serde_json::Value>, _>>()?;
    assert!(
        lines.iter().any(|line| line["severity"] == "WARNING" && line["field"] == "odd\n\u{1b}")
    );
    assert!(lines.iter().any(|line| line["severity"] == "INFO"
        && line["message"] == "stopped"
        && line["stored"] == 1));
    Ok(())
}
