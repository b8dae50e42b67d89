//! `check`, `status`, `pause` and `resume`, and the probes.

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Uri};
use futures_util::future::try_join_all;
use rowmill_devstack::pubsub::Role;

use crate::support::{
    Need, Resource, Result, Rowmill, Stack, assert_contains, finish, http_client, serve,
};

const DEAD_TABLE: &str = "dead_letter.table = 'dead'";

#[tokio::test]
async fn check_shows_the_mapping_and_applies_what_exactly_once_needs() -> Result<()> {
    let stack = Stack::exactly_once().await?;
    stack.grant(&[Need::Apply("events"), Need::CreateDeadLetterTable("dead")]).await?;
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
    assert_eq!(stack.sql("SHOW TABLES").await?, "events\nrowmill_claims");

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

#[tokio::test]
async fn check_tests_the_grants_that_the_start_needs() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    let denied = finish(&mut stack.command(&["check"], DEAD_TABLE)?).await?;
    assert!(!denied.success);
    assert_contains(&denied.stderr, &["run: GRANT SELECT, INSERT, CREATE TABLE ON"]);
    stack.grant(&[Need::CreateDeadLetterTable("dead")]).await?;
    assert!(finish(&mut stack.command(&["check"], DEAD_TABLE)?).await?.success);
    Ok(())
}

#[tokio::test]
async fn check_tests_the_grant_on_the_dead_letter_tables_engine() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    let mut grants =
        [Need::Write("events"), Need::CreateDeadLetterTable("dead")].map(Need::grants).concat();
    grants.retain(|grant| !grant.starts_with("TABLE ENGINE"));
    stack.database.change_user(|user| user.grants = grants).await?;
    let denied = finish(&mut stack.command(&["check"], DEAD_TABLE)?).await?;
    assert!(!denied.success);
    assert_contains(&denied.stderr, &["TABLE ENGINE ON ReplacingMergeTree"]);
    Ok(())
}

#[tokio::test]
async fn check_tests_the_roles_that_the_start_needs() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    for (role, resource, name) in [
        (Role::Subscriber, &stack.subscription, "roles/pubsub.subscriber"),
        (Role::Publisher, &stack.dead_topic, "roles/pubsub.publisher"),
    ] {
        stack.pubsub.revoke(role, resource);
        let denied = finish(&mut stack.command(&["check"], "")?).await?;
        assert!(!denied.success);
        assert_contains(&denied.stderr, &[resource, name]);
        stack.pubsub.grant(role, resource);
    }
    Ok(())
}

/// No server that old is at hand, so a front refuses the statement as one would.
#[tokio::test]
async fn check_passes_on_a_server_that_cannot_test_a_grant() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    let upstream = stack.proxy.url().to_owned();
    let front =
        serve(Router::new().fallback(async move |uri: Uri, headers: HeaderMap, body: Bytes| {
            if body.starts_with(b"CHECK GRANT") {
                return Bytes::from("Code: 62. DB::Exception: Syntax error. (SYNTAX_ERROR)");
            }
            let request =
                http_client().post(format!("{upstream}{uri}")).headers(headers).body(body);
            request.send().await.unwrap().bytes().await.unwrap()
        }))
        .await?;
    let config = format!("clickhouse.url = 'http://{front}'\n{DEAD_TABLE}");
    let checked = finish(&mut stack.command(&["check"], &config)?).await?;
    assert!(checked.success);
    assert_contains(&checked.stdout, &["a server before 24.12 cannot say"]);
    Ok(())
}

#[tokio::test]
async fn commands_give_up_on_a_service_that_does_not_answer() -> Result<()> {
    let (no_clickhouse, no_pubsub) = (Stack::new("id UInt8").await?, Stack::new("id UInt8").await?);
    no_clickhouse.proxy.set_faults(|faults| faults.hang = true);
    no_clickhouse.allow(Resource::DeadLetterSubscription, &no_clickhouse.dead_subscription);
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

    let password = stack.database.password();
    stack.database.change_user(|user| user.password = "changed").await?;
    ask("resume").await?;
    rowmill.until_answer("/ready", "failing").await?;
    let failing = ask("status").await?;
    assert!(!failing.success);
    assert_contains(
        &failing.stdout,
        &["in flight      1", "check clickhouse.user and clickhouse.password"],
    );
    assert_eq!(rowmill.get("/live").await?.0, 200);

    stack.database.change_user(|user| user.password = password).await?;
    stack.settle(&mut rowmill).await?;
    assert!(ask("status").await?.success);
    rowmill.terminate().await?;
    assert_contains(&ask("status").await?.stderr, &["no rowmill answers"]);
    Ok(())
}
