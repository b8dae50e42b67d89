//! The requests that inserts and claims are made of, and what a profile or a wide table does to them.

use std::time::Duration;

use rowmill_clickhouse::Client;
use rowmill_devstack::clickhouse::{Proxy, Version};
use rowmill_engine::telemetry::Telemetry;

use super::{
    COLUMNS, MERGE_TREE, PLAIN, assert_a_lost_reply_doubles_nothing, assert_once, events, stack,
    stack_on, start,
};
use crate::support::{PATIENCE, Result, Stack};

const PROJECTION: &str = "PROJECTION rowmill_identity (SELECT _publish_time, _message_id, _row_index ORDER BY _publish_time)";

fn client(stack: &Stack, urls: &[&str]) -> Result<Client> {
    let (user, password) = (stack.database.name(), stack.database.password());
    let config = format!("url = {urls:?}\nuser = '{user}'\npassword = '{password}'");
    Client::new(&toml::from_str(&config)?, Telemetry::unexported())
}

#[tokio::test]
async fn only_the_named_server_can_say_that_an_insert_is_over() -> Result<()> {
    let stack = Stack::new("id UInt64, slow UInt8 MATERIALIZED sleep(3)").await?;
    stack.database.change_user(|user| user.profile = vec![("replace_running_query", "1")]).await?;
    let down = Proxy::start(stack.database.url()).await?;
    down.set_faults(|faults| faults.down = true);
    let sender = client(&stack, &[stack.proxy.url()])?;
    let rival = client(&stack, &[down.url(), stack.database.url()])?;
    let name = sender.server().name().await?;
    assert!(!name.is_empty());
    assert_eq!(client(&stack, &[stack.database.url()])?.server().name().await?, name);

    let statement = format!("INSERT INTO {}.events (id) VALUES (1)", stack.database.name());
    let insert = sender.server().insert(&statement, &[], "token", "first", Some(1234));
    let watch = async {
        let running = "SELECT count() FROM system.processes WHERE query_id = 'first'";
        while stack.sql(running).await? != "1" {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Result::<_>::Ok(rival.is_running(&name, "first").await)
    };
    let (inserted, watched) = tokio::join!(insert, tokio::time::timeout(PATIENCE, watch));
    inserted.map_err(|failed| failed.failure)?;
    assert_eq!(watched??, Some(true));
    assert_eq!(stack.proxy.traffic().last_insert["log_comment"], "rowmill-until:1234");
    assert_eq!(rival.is_running(&name, "first").await, Some(false));
    assert_eq!(rival.is_running("another", "first").await, None);
    Ok(())
}

#[tokio::test]
async fn a_quorum_in_the_profile_is_noticed_and_left_alone() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    stack.database.change_user(|user| user.profile = vec![("insert_quorum", "auto")]).await?;
    stack.publish(events(0..1))?;
    stack.drain("").await?;
    assert!(!stack.proxy.traffic().last_insert.contains_key("insert_quorum"));
    let client = client(&stack, &[stack.proxy.url()])?;
    client.server().name().await?;
    assert!(client.has_quorum());
    Ok(())
}

#[tokio::test]
async fn a_profile_that_is_meant_for_people_stops_nothing() -> Result<()> {
    for version in [Version::Current, Version::Older] {
        let engine = "MergeTree PARTITION BY id % 3 ORDER BY id";
        let stack = stack_on(version, PLAIN, engine).await?;
        let mut profile = vec![
            ("force_primary_key", "1"),
            ("force_index_by_date", "1"),
            ("force_optimize_projection", "1"),
            ("force_optimize_projection_name", "none"),
            ("force_data_skipping_indices", "none"),
            ("prefer_column_name_to_alias", "1"),
            ("empty_result_for_aggregation_by_empty_set", "1"),
            ("join_use_nulls", "1"),
            ("transform_null_in", "1"),
            ("final", "1"),
            ("max_query_size", "50"),
            ("max_ast_elements", "100"),
            ("max_rows_to_read", "50"),
            ("max_result_rows", "1"),
            ("max_rows_in_set", "1"),
            ("max_rows_to_group_by", "1"),
            ("max_partitions_to_read", "1"),
            ("additional_result_filter", "0"),
            ("input_format_native_decode_types_in_binary_format", "1"),
        ];
        profile.extend((version == Version::Older).then_some(("enable_analyzer", "0")));
        stack.database.change_user(|user| user.profile = profile).await?;
        assert_a_lost_reply_doubles_nothing(&stack).await?;
    }
    Ok(())
}

#[tokio::test]
async fn neither_a_profile_nor_a_lightweight_update_makes_the_question_a_scan() -> Result<()> {
    let stack = Stack::empty().await?;
    let settings = "SETTINGS enable_block_number_column = 1, enable_block_offset_column = 1";
    let table = format!("events ({COLUMNS}, {PROJECTION}) ENGINE = {MERGE_TREE} {settings}");
    stack.sql(&format!("CREATE TABLE {table}")).await?;
    let profile = [("optimize_use_projections", "0"), ("use_index_for_in_with_subqueries", "0")];
    stack.database.change_user(|user| user.profile = profile.into()).await?;
    let fill = "INSERT INTO events (id, _message_id, _publish_time)
        SELECT number + 1000, number, now64() - 150000 + number FROM numbers(300000)";
    stack.sql(fill).await?;
    stack.sql("UPDATE events SET n = 1 WHERE id = 5000").await?;

    let read = "SELECT sum(value) FROM system.events WHERE event = 'SelectedRows'";
    let mut rowmill = start(&stack, "").await?;
    let before: u64 = stack.sql(read).await?.parse()?;
    stack.proxy.set_faults(|faults| faults.lose_insert_replies = 1);
    stack.publish(events(0..100))?;
    stack.settle(&mut rowmill).await?;
    assert!(stack.sql(read).await?.parse::<u64>()? - before < 100_000);
    assert_once(&stack, "events", 300_100).await
}

/// More than the cheap question lists.
#[tokio::test]
async fn thousands_of_held_messages_are_all_found() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    let mut rowmill = start(&stack, "flush = { max_rows = 5000, max_delay = '5s' }").await?;
    stack.proxy.set_faults(|faults| faults.lose_insert_replies = 1);
    stack.publish(events(0..5000))?;
    stack.settle(&mut rowmill).await?;
    assert_once(&stack, "events", 5000).await
}

#[tokio::test]
async fn a_table_of_two_thousand_columns_is_filled() -> Result<()> {
    let name = |n| format!("sensor_reading_in_millivolts_{n:04}");
    let columns: Vec<_> = (0..2000).map(|n| format!("{} UInt32", name(n))).collect();
    let stack = Stack::new(&columns.join(", ")).await?;
    stack.publish([format!(r#"{{"{}":7}}"#, name(1999))])?;
    stack.drain("").await?;
    assert_eq!(stack.sql(&format!("SELECT {} FROM events", name(1999))).await?, "7");
    Ok(())
}
