//! Google's token services, on loopback. Each token is named after the way that it was got.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::Result;
use axum::http::{StatusCode, Uri};
use axum::{Json, Router};
use serde_json::{Value, json};

pub struct TokenServer {
    pub host: String,
    refusals: Arc<AtomicUsize>,
}

impl TokenServer {
    pub async fn start(lifetime_seconds: u32) -> Result<Self> {
        let refusals = Arc::new(AtomicUsize::new(0));
        let left = refusals.clone();
        let answer = async move |uri: Uri, body: String| {
            let reply = |status, body| (status, [("metadata-flavor", "Google")], Json(body));
            let refusal = |error: &str| reply(StatusCode::BAD_REQUEST, json!({ "error": error }));
            if left.load(SeqCst) > 0 {
                left.fetch_sub(1, SeqCst);
                return refusal("invalid_grant");
            }
            let token = match uri.path() {
                // `gcloud auth application-default login` is granted no narrower scope.
                "/user" if body.contains("googleapis.com") && !body.contains("cloud-platform") => {
                    return refusal("invalid_scope");
                }
                "/user" => "user",
                "/exchange" => "federated",
                path if path.ends_with(":generateAccessToken") => "impersonated",
                _ => "machine",
            };
            let token = json!({
                "access_token": token, "token_type": "Bearer", "expires_in": lifetime_seconds,
                "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
                "accessToken": token, "expireTime": "2100-01-01T00:00:00Z",
            });
            reply(StatusCode::OK, token)
        };
        Ok(Self { host: super::serve(Router::new().fallback(answer)).await?.to_string(), refusals })
    }

    /// The file that `gcloud auth application-default login` writes.
    pub fn user(&self) -> Value {
        json!({
            "type": "authorized_user", "client_id": "id", "client_secret": "hunter2",
            "refresh_token": "hunter2", "token_uri": format!("http://{}/user", self.host),
        })
    }

    /// Refuses the next requests, in the way that Google's library takes to be final.
    pub fn refuse(&self, requests: usize) {
        self.refusals.store(requests, SeqCst);
    }

    pub fn refusals_left(&self) -> usize {
        self.refusals.load(SeqCst)
    }
}
