//! Where Pub/Sub is, and who we are to it.

use std::env;

use anyhow::{Context, Result};
use google_cloud_auth::credentials::{Credentials, anonymous};
use http::Uri;

#[derive(Clone)]
pub struct Address {
    pub uri: Uri,
    pub credentials: Credentials,
}

impl Address {
    /// An emulator takes the place of `endpoint`.
    pub fn new(endpoint: &str) -> Result<Self> {
        if let Some(uri) = emulator()? {
            return Ok(Self::anonymous(uri));
        }
        let uri = format!("https://{}", endpoint.trim_start_matches("https://"))
            .parse()
            .context("source.endpoint must be an https URL")?;
        Ok(Self { uri, credentials: rowmill_credentials::application_default()? })
    }

    pub fn anonymous(uri: Uri) -> Self {
        Self { uri, credentials: anonymous::Builder::new().build() }
    }
}

fn emulator() -> Result<Option<Uri>> {
    let host = env::var("PUBSUB_EMULATOR_HOST").ok().filter(|host| !host.is_empty());
    let uri = host.map(|host| format!("http://{}", host.trim_start_matches("http://")).parse());
    uri.transpose().context("PUBSUB_EMULATOR_HOST must be host:port")
}
