use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use hyper::Request;
use parking_lot::Mutex;

use super::http;
use super::server::{Program, Server};
use super::user::{User, users_file};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    /// The server at `DEVSTACK_CLICKHOUSE_URL` if that is set, else as [`Self::Local`].
    Current,
    /// A `clickhouse` binary on `PATH`, else chDB 26.12. A test may kill this one.
    Local,
    /// chDB 26.7, the oldest that listens.
    Older,
}

/// An empty database with a name of its own, on a server of its own unless one is given by URL.
#[derive(Clone)]
pub struct Database {
    url: String,
    name: String,
    server: Option<Arc<Server>>,
    user: Arc<Mutex<Option<User>>>,
}

impl Database {
    pub async fn create() -> Result<Self> {
        Self::create_on(Version::Current, None).await
    }

    pub async fn create_on(version: Version, user: Option<User>) -> Result<Self> {
        let name = format!("devstack_{:012x}", fastrand::u64(..1 << 48));
        Self::create_named(name, version, user).await
    }

    /// An empty database with the same name and the same user, on another server.
    pub async fn namesake_on(&self, version: Version) -> Result<Self> {
        let user = self.user.lock().clone();
        Self::create_named(self.name.clone(), version, user).await
    }

    async fn create_named(name: String, version: Version, user: Option<User>) -> Result<Self> {
        let (url, server) = match std::env::var("DEVSTACK_CLICKHOUSE_URL") {
            Ok(url) if version == Version::Current => (url.trim_end_matches('/').to_owned(), None),
            _ => {
                let program = match version {
                    Version::Older => Program::chdb("chdb-26.7")?,
                    _ => Program::on_path().map_or_else(|| Program::chdb("chdb-26.12"), Ok)?,
                };
                let server = Server::create(program, &users_file(&name, user.as_ref())).await?;
                (server.url(), Some(Arc::new(server)))
            }
        };
        query(&url, "default", &format!("CREATE DATABASE {name}")).await?;
        let database = Self { url, name, server, user: Arc::new(Mutex::new(user.clone())) };
        if let (Some(user), None) = (user, &database.server) {
            database.create_user(&user).await?;
        }
        Ok(database)
    }

    /// The server's HTTP address, with no trailing slash.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The database's name, and its user's.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Panics if the database was created without a user.
    pub fn password(&self) -> &'static str {
        self.user.lock().as_ref().expect("the database has a user").password
    }

    pub fn server(&self) -> Result<&Server> {
        self.server.as_deref().context("the server is not ours: unset DEVSTACK_CLICKHOUSE_URL")
    }

    /// Restarts a server that is ours, which empties its Memory tables.
    pub async fn change_user(&self, change: impl FnOnce(&mut User)) -> Result<()> {
        let mut user = self.user.lock().clone().context("the database has no user")?;
        change(&mut user);
        match &self.server {
            Some(server) => server.restart_with(&users_file(&self.name, Some(&user))).await?,
            None => self.create_user(&user).await?,
        }
        *self.user.lock() = Some(user);
        Ok(())
    }

    async fn create_user(&self, user: &User) -> Result<()> {
        for statement in user.statements(&self.name) {
            self.sql(&statement).await?;
        }
        Ok(())
    }

    /// Runs one statement as `default`. Returns its output without the last newline:
    /// tab-separated, unless it names a format.
    pub async fn sql(&self, statement: &str) -> Result<String> {
        query(&self.url, &self.name, statement).await
    }
}

async fn query(url: &str, database: &str, statement: &str) -> Result<String> {
    let settings = "wait_end_of_query=1&max_query_size=10000000";
    let request = Request::post(format!("{url}/?database={database}&{settings}"))
        .body(Bytes::from(statement.to_owned()))?;
    let response = http::send(request).await?;
    let text = String::from_utf8_lossy(response.body());
    ensure!(response.status().is_success(), "{text}in: {statement}");
    Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned())
}
