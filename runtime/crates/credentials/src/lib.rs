//! Who rowmill is to Google's services: the Application Default Credentials.

use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use google_cloud_auth::credentials::{
    Builder, CacheableResource, Credentials, CredentialsProvider,
};
use google_cloud_auth::errors::CredentialsError;
use http::{Extensions, HeaderMap};

/// No token is fetched until a request needs one.
pub fn application_default() -> Result<Credentials> {
    Ok(Reloading(Mutex::new(load()?)).into())
}

/// It names no scope, as a user's login may only ask for those that it was granted. Every other
/// kind then asks for `cloud-platform`, and its roles say what it may do.
fn load() -> Result<Credentials> {
    Builder::default().build().context("cannot load the Application Default Credentials")
}

/// Google's credentials never try again after a refusal, so these are then loaded afresh. That also
/// picks up a new login.
#[derive(Debug)]
struct Reloading(Mutex<Credentials>);

impl CredentialsProvider for Reloading {
    async fn headers(
        &self,
        extensions: Extensions,
    ) -> Result<CacheableResource<HeaderMap>, CredentialsError> {
        let slot = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let current = slot().clone();
        match current.headers(extensions.clone()).await {
            Err(refusal) if !refusal.is_transient() => {
                let fresh = load().map_err(|_| refusal)?;
                *slot() = fresh.clone();
                fresh.headers(extensions).await
            }
            outcome => outcome,
        }
    }

    /// Google's clients start by asking for this, which can mean waiting for the metadata server.
    /// It only serves to choose an endpoint, and we name ours. But a client does not start unless
    /// the answer agrees with this variable.
    async fn try_universe_domain(&self) -> Result<Option<String>, CredentialsError> {
        Ok(std::env::var("GOOGLE_CLOUD_UNIVERSE_DOMAIN").ok())
    }
}
