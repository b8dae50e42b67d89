//! The compose file, as far as it can be checked without Docker.

use std::path::Path;

use serde_json::Value;

use super::{file, items, output, text, tool};
use crate::support::{Need, Result, Rowmill, Stack, login, module};

#[tokio::test]
async fn the_file_is_valid_and_its_pipeline_stores_a_message() -> Result<()> {
    let mut compose = tool("docker-compose", "docker-compose");
    compose.arg("--file").arg(file("compose/compose.yaml")).args(["config", "--format=json"]);
    let project: Value = serde_json::from_str(&output(&mut compose).await?)?;
    for service in project["services"].as_object().unwrap().values() {
        for volume in service.get("volumes").into_iter().flat_map(items) {
            assert!(Path::new(text(&volume["source"])).is_file(), "{volume}");
        }
        for port in service.get("ports").into_iter().flat_map(items) {
            assert_eq!(port["host_ip"], "127.0.0.1");
        }
    }

    let stack = Stack::new("id UInt8").await?;
    stack.sql("DROP TABLE events").await?;
    stack.sql(&std::fs::read_to_string(file("compose/events.sql"))?).await?;
    let variables = &project["services"]["rowmill"]["environment"];
    let dead_letters = text(&variables["ROWMILL_DEAD_LETTER_TABLE"]);
    stack.grant(&[Need::CreateDeadLetterTable(dead_letters)]).await?;
    let shipped = Path::new(text(&variables["ROWMILL_TRANSFORM_MODULE"])).file_stem().unwrap();
    let mut command = Rowmill::command();
    command
        .arg("run")
        .envs(variables.as_object().unwrap().iter().map(|(name, value)| (name, text(value))))
        .env("PUBSUB_EMULATOR_HOST", stack.pubsub.host())
        .env("ROWMILL_SOURCE_SUBSCRIPTION", &stack.subscription)
        .envs(login(&stack.database))
        .env("ROWMILL_TRANSFORM_MODULE", module(&shipped.to_string_lossy()))
        .env("ROWMILL_ADMIN_PORT", "0")
        .env_remove("OTEL_EXPORTER_OTLP_ENDPOINT");
    stack.publish([r#"{"id":1,"name":"a"}"#])?;
    stack.settle(&mut Rowmill::spawn(&mut command)?).await?;
    assert_eq!(stack.sql("SELECT id, name FROM events").await?, "1\ta");
    Ok(())
}
