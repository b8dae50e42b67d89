//! `check`, `status`, `pause` and `resume`, and the probes.

use axum::Router;
use axum::body::Bytes;
use axum::http::Uri;
use futures_util::future::try_join_all;
use rowmill_devstack::clickhouse::Exception;

use crate::support::{
    Finished, Result, Rowmill, Stack, assert_contains, finish, http_client, serve,
};

#[tokio::test]
async fn check_shows_the_mapping_and_applies_what_exactly_once_needs() -> Result<()> {
    let stack = Stack::exactly_once().await?;
    stack.sql("CREATE TABLE events (id UInt8, at DateTime, city String DEFAULT '?') ENGINE = MergeTree ORDER BY id").await?;
    let config =
        "delivery = 'exactly-once'\ncolumns.city.path = 'user.city'\ndead_letter.table = 'dead'";
    let check =
        async |words: &[&str], config: &str| finish(&mut stack.command(words, config)?).await;

    let relaxed = check(&["check"], "").await?;
    assert!(relaxed.success);
    assert_contains(&relaxed.stdout, &["at least once: a crash may double rows"]);
    let refused = check(&["check"], config).await?;
    assert!(!refused.success);
    assert_contains(&refused.stderr, &["ADD COLUMN _message_id", "--apply"]);

    let applied = check(&["check", "--apply"], config).await?;
    assert!(applied.success);
    let words = applied.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains(
        &words,
        &[
            "city String field user.city its DEFAULT",
            "at DateTime field at dead letter",
            "guarantee exactly once",
            "dead will be created",
        ],
    );
    assert_eq!(stack.sql("SHOW TABLES").await?, "events");

    stack.publish([r#"{"id":1,"at":0}"#])?;
    stack.drain(config).await?;
    assert_eq!(
        stack.sql("SELECT id, _row_index, notEmpty(_message_id) FROM events").await?,
        "1\t0\t1"
    );
    Ok(())
}

#[tokio::test]
async fn check_fails_where_run_would_wait() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    stack.proxy.set_faults(|faults| faults.down = true);
    let checked = finish(&mut stack.command(&["check"], "")?).await?;
    assert!(!checked.success);
    assert_contains(&checked.stderr, &[stack.proxy.url()]);
    Ok(())
}

/// The engine has no users, so a front gives `answer` to the statements that contain `sign`.
async fn check_with_answer(
    stack: &Stack,
    sign: &'static str,
    answer: &'static str,
    config: &str,
) -> Result<Finished> {
    let upstream = stack.proxy.url().to_owned();
    let front = serve(Router::new().fallback(async move |uri: Uri, body: Bytes| {
        if String::from_utf8_lossy(&body).contains(sign) {
            return Bytes::from(answer);
        }
        let response = http_client().post(format!("{upstream}{uri}")).body(body).send().await;
        response.unwrap().bytes().await.unwrap()
    }))
    .await?;
    finish(&mut stack.command(&["check"], &format!("clickhouse.url = 'http://{front}'\n{config}"))?)
        .await
}

#[tokio::test]
async fn check_tests_the_grants_that_the_start_needs() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    let table = "dead_letter.table = 'dead'";
    let denied = check_with_answer(&stack, "CHECK GRANT", r#"{"result":0}"#, table).await?;
    assert_contains(&denied.stderr, &["run: GRANT SELECT, INSERT, CREATE TABLE ON"]);

    let unknown = "Code: 62. DB::Exception: Syntax error: failed at position 7. (SYNTAX_ERROR)";
    let old = check_with_answer(&stack, "CHECK GRANT", unknown, table).await?;
    assert_contains(&old.stdout, &["a server before 24.12 cannot say"]);

    let refusal = "Code: 497. DB::Exception: Not enough privileges. (ACCESS_DENIED)";
    let push = "push.allow_unauthenticated = true";
    let blind = check_with_answer(&stack, "system.processes", refusal, push).await?;
    assert_contains(&blind.stderr, &["GRANT SELECT ON system.processes"]);
    assert_eq!([denied.success, old.success, blind.success], [false, true, false]);
    Ok(())
}

#[tokio::test]
async fn commands_give_up_on_a_service_that_does_not_answer() -> Result<()> {
    let (no_clickhouse, no_pubsub) = (Stack::new("id UInt8").await?, Stack::new("id UInt8").await?);
    no_clickhouse.proxy.set_faults(|faults| faults.hang = true);
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let mut list =
        no_pubsub.command(&["dlq", "list", "--subscription", &no_pubsub.dead_subscription], "")?;
    list.env("PUBSUB_EMULATOR_HOST", silent.local_addr()?.to_string());
    let mut commands = [
        list,
        no_clickhouse.command(&["check"], "")?,
        no_clickhouse.command(&["dlq", "replay"], "")?,
    ];
    for finished in try_join_all(commands.iter_mut().map(finish)).await? {
        assert!(!finished.success);
        assert_contains(&finished.stderr, &["no answer"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_pipeline_is_paused_resumed_and_asked_how_it_is() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    stack.publish([r#"{"id":1}"#])?;
    let mut rowmill = stack.drain("").await?;
    let port = rowmill.port("admin").await?;
    assert_contains(&rowmill.log(), &[&format!("address=127.0.0.1:{port}")]);
    let ask = async |action: &str| {
        finish(Rowmill::command().arg(action).env("ROWMILL_ADMIN_PORT", port.to_string())).await
    };
    assert_eq!(rowmill.get("/ready").await?, (200, "running\n".into()));
    assert_eq!(rowmill.get("/pause").await?.0, 404);

    assert_contains(&ask("pause").await?.stdout, &["paused", "stored         1"]);
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    stack.publish([r#"{"id":2}"#])?;
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert_eq!((stack.counters().deliveries, rowmill.get("/ready").await?.0), (1, 503));

    stack.proxy.set_faults(|faults| faults.fail_all = Some(Exception::wrong_password()));
    ask("resume").await?;
    rowmill.until_answer("/ready", "failing").await?;
    let failing = ask("status").await?;
    assert!(!failing.success);
    assert_contains(
        &failing.stdout,
        &["in flight      1", "check clickhouse.user and clickhouse.password"],
    );
    assert_eq!(rowmill.get("/live").await?.0, 200);

    stack.proxy.set_faults(|faults| faults.fail_all = None);
    stack.settle(&mut rowmill).await?;
    assert!(ask("status").await?.success);
    rowmill.terminate().await?;
    assert_contains(&ask("status").await?.stderr, &["no rowmill answers"]);
    Ok(())
}
