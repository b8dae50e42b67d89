//! Lets in only requests that Google signed for the configured service account and audience.

use std::sync::Mutex;

use anyhow::{Result, bail};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use foldhash::HashMap;
use google_cloud_auth::credentials::idtoken::verifier::{Builder, Verifier};
use sha2::{Digest, Sha256};

use crate::config::PushConfig;

const MAX_REMEMBERED: usize = 1000;

pub struct Gate {
    /// None if the config lets everyone in.
    verifier: Option<Verifier>,
    /// When each verified token expires, by its hash. Pub/Sub uses one token for many requests.
    verified: Mutex<HashMap<[u8; 32], i64>>,
}

impl Gate {
    pub fn new(config: &PushConfig) -> Result<Self> {
        let verifier = match (
            &config.audience,
            &config.service_account,
            config.allow_unauthenticated,
        ) {
            (Some(audience), Some(account), false) => Some(
                Builder::new([audience])
                    .with_email(account)
                    .with_jwks_url(&config.keys_url)
                    .build(),
            ),
            (None, None, true) => None,
            _ => bail!(
                "push needs push.audience and push.service_account, as the subscription's OIDC token has them; \
                 or, where something else guards the port, only push.allow_unauthenticated = true"
            ),
        };
        Ok(Self { verifier, verified: Mutex::default() })
    }

    pub async fn admit(&self, headers: &HeaderMap) -> Result<(), StatusCode> {
        let Some(verifier) = &self.verifier else { return Ok(()) };
        let credentials =
            headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, token)) =
            credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            tracing::warn!("refused a push request that has no token");
            return Err(StatusCode::UNAUTHORIZED);
        };
        let hash = Sha256::digest(token).into();
        if self
            .verified
            .lock()
            .unwrap()
            .get(&hash)
            .is_some_and(|expiry| *expiry > jiff::Timestamp::now().as_second())
        {
            return Ok(());
        }
        let claims = verifier.verify(token).await.map_err(|error| {
            tracing::warn!(reason = error.to_string(), "refused a push request's token");
            StatusCode::FORBIDDEN
        })?;
        let mut verified = self.verified.lock().unwrap();
        if verified.len() >= MAX_REMEMBERED {
            verified.clear();
        }
        verified.insert(hash, claims.get("exp").and_then(serde_json::Value::as_i64).unwrap_or(0));
        Ok(())
    }
}
