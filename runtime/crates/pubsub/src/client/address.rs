//! Where Pub/Sub is, and who we are to it.

use std::env;

use anyhow::{Context, Result};
use google_cloud_auth::credentials::{
    Builder, CacheableResource, Credentials, CredentialsProvider, anonymous,
};
use google_cloud_auth::errors::CredentialsError;
use http::{Extensions, HeaderMap, Uri};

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
        let credentials = Builder::default()
            .with_scopes(["https://www.googleapis.com/auth/pubsub"])
            .build()
            .context("cannot load the Application Default Credentials")?;
        Ok(Self { uri, credentials: OnlyTokens(credentials).into() })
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

/// Google's clients start by asking the credentials for their universe, which can mean waiting for
/// the metadata server. It only serves to choose an endpoint, and we name ours.
#[derive(Debug)]
struct OnlyTokens(Credentials);

impl CredentialsProvider for OnlyTokens {
    async fn headers(
        &self,
        extensions: Extensions,
    ) -> Result<CacheableResource<HeaderMap>, CredentialsError> {
        self.0.headers(extensions).await
    }

    /// A client does not start unless the answer agrees with this variable.
    async fn try_universe_domain(&self) -> Result<Option<String>, CredentialsError> {
        Ok(env::var("GOOGLE_CLOUD_UNIVERSE_DOMAIN").ok())
    }
}
