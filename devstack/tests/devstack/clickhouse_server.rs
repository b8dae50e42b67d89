use anyhow::Result;
use rowmill_devstack::clickhouse::{Database, User, Version};
use rowmill_devstack::wait_until;

use crate::support::{exception_code, post, with_parameters};

const TABLE: &str =
    "CREATE TABLE numbers ENGINE = MergeTree ORDER BY () AS FROM numbers(3) SELECT *";

/// The output, or the code of the error.
async fn as_user(database: &Database, statement: &'static str) -> Result<String, u32> {
    let name = database.name();
    let login = [("database", name), ("user", name), ("password", database.password())];
    let response = post(&with_parameters(database.url(), &login), statement).await.unwrap();
    exception_code(&response).map_or(Ok(response.into_body()), Err)
}

#[tokio::test]
async fn a_user_has_only_its_grants_and_its_profile() -> Result<()> {
    for version in [Version::Current, Version::Older] {
        let database = Database::create_on(version, Some(User::new(Vec::new()))).await?;
        database.sql(TABLE).await?;
        assert_eq!(as_user(&database, "SELECT * FROM numbers").await, Err(497));

        let widen = |user: &mut User| {
            user.grants.push("SELECT ON DATABASE.numbers".into());
            user.profile.push(("limit", "2"));
        };
        database.change_user(widen).await?;
        assert_eq!(as_user(&database, "SELECT * FROM numbers").await, Ok("0\n1\n".into()));
        assert_eq!(as_user(&database, "DROP TABLE numbers").await, Err(497));
        assert_eq!(as_user(&database, "SELECT * FROM system.processes").await, Err(497));
    }
    Ok(())
}

#[tokio::test]
async fn a_killed_server_starts_again_with_its_data() -> Result<()> {
    let database = Database::create_on(Version::Local, None).await?;
    database.sql(TABLE).await?;
    database.server()?.kill().await?;
    assert!(database.sql("SELECT 1").await.is_err());
    database.server()?.start().await?;
    assert_eq!(database.sql("SELECT count() FROM numbers").await?, "3");
    Ok(())
}

#[tokio::test]
async fn a_dropped_server_ends_and_leaves_no_files() -> Result<()> {
    let database = Database::create_on(Version::Local, None).await?;
    let (url, folder) = (database.url().to_owned(), database.server()?.folder().to_owned());
    assert!(folder.join("data").exists());
    drop(database);
    let is_gone = async || !folder.exists() && post(&url, "SELECT 1").await.is_err();
    wait_until("it is gone", is_gone).await
}
