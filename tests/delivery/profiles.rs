//! Settings in the ClickHouse user's profile change no answer that rowmill reads.

use rowmill_devstack::clickhouse::Version;

use super::{COLUMNS, MERGE_TREE, PLAIN, assert_a_lost_reply_doubles_nothing, events, stack_on};
use crate::support::{Result, Stack};

#[tokio::test]
async fn settings_that_reshape_answers_double_no_row() -> Result<()> {
    for version in [Version::Current, Version::Older] {
        let stack = stack_on(version, PLAIN, MERGE_TREE).await?;
        let profile = [
            ("aggregate_functions_null_for_empty", "1"),
            ("output_format_json_array_of_rows", "1"),
            ("limit", "2"),
        ];
        stack.database.change_user(|user| user.profile = profile.into()).await?;
        assert_a_lost_reply_doubles_nothing(&stack).await?;
    }
    Ok(())
}

#[tokio::test]
async fn each_kind_of_limit_is_an_error_and_never_a_shorter_answer() -> Result<()> {
    let stack = Stack::new(COLUMNS).await?;
    stack.publish(events(0..1))?;
    stack.drain("").await?;

    let sent = stack.proxy.traffic().last_query_parameters;
    let modes =
        stack.sql("SELECT name FROM system.settings WHERE type LIKE 'OverflowMode%'").await?;
    assert!(modes.contains("join_overflow_mode"));
    for mode in modes.lines() {
        assert_eq!(sent.get(mode).map(String::as_str), Some("throw"), "{mode}");
    }
    Ok(())
}
