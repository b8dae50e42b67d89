//! What the tests share.

mod access;
pub mod keys;
mod process;
mod stack;
pub mod tokens;

use std::path::PathBuf;
use std::time::Duration;

pub use anyhow::Result;
pub use rowmill_devstack::wait_until;

pub use self::access::{Need, Resource, login};
pub use self::process::{Finished, Rowmill, finish};
pub use self::stack::{Stack, attribute};

pub const IDENTITY: &str = "_message_id String, _row_index UInt32, _publish_time DateTime64(3, 'UTC'), \
    CONSTRAINT rowmill_fence CHECK NOT startsWith(getSetting('log_comment'), 'rowmill-until:') \
    OR toUnixTimestamp(nowInBlock()) < toUInt64OrZero(substring(getSetting('log_comment'), 15))";
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A module that `cargo xtask transforms` built, from `transforms/` or `tests/guests/`.
pub fn module(name: &str) -> PathBuf {
    rowmill_devstack::repository().join(format!("target/transforms/{name}.wasm"))
}

/// The config that runs a module.
pub fn transform(name: &str) -> String {
    format!("[transform]\nmodule = {:?}\n", module(name))
}

pub fn http_client() -> reqwest::Client {
    static CLIENT: std::sync::LazyLock<reqwest::Client> = std::sync::LazyLock::new(|| {
        // Without a pool, as each test has a runtime of its own.
        reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap()
    });
    CLIENT.clone()
}

/// Serves `routes` on a free loopback port, until the test ends.
pub async fn serve(routes: axum::Router) -> Result<std::net::SocketAddr> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes.as_ref())?;
    Ok(encoder.finish()?)
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
