//! What Cloud Storage has and S3 lacks: Google's credentials, and objects unpacked in transit.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::{Ended, Loader, numbered};
use crate::support::keys::{Key, claims_of};
use crate::support::tokens::TokenServer;
use crate::support::{Result, gzip, serve};

/// The bucket `exports`, whose one object `a.jsonl` has `Content-Encoding: gzip`.
struct Bucket {
    loader: Loader,
    tokens: TokenServer,
    url: String,
    last_token: Arc<Mutex<String>>,
}

impl Bucket {
    async fn with(content: Vec<u8>) -> Result<Self> {
        let last_token = Arc::new(Mutex::new(String::new()));
        let seen = last_token.clone();
        let handler = async move |uri: Uri, headers: HeaderMap| {
            let token = header(&headers, "authorization").trim_start_matches("Bearer ");
            *seen.lock().unwrap() = token.into();
            answer(&content, &uri, &headers)
        };
        let url = format!("http://{}", serve(Router::new().fallback(handler)).await?);
        let loader = Loader::new("id UInt32, name String").await?;
        Ok(Self { loader, tokens: TokenServer::start(3600).await?, url, last_token })
    }

    async fn load(&self, source: &str, variables: &[(&str, &str)]) -> Result<Ended> {
        let mut command = self.loader.command(source)?;
        command.env("GOOGLE_BASE_URL", &self.url).env("GCE_METADATA_HOST", &self.tokens.host);
        Ended::of(command.envs(variables.iter().copied()), Vec::new()).await
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).map_or("", |value| value.to_str().unwrap())
}

fn answer(content: &[u8], uri: &Uri, headers: &HeaderMap) -> Response {
    let stored = gzip(content).unwrap();
    let size = stored.len();
    if uri.query().is_some() {
        let object = format!(
            "<Key>a.jsonl</Key><Size>{size}</Size><ETag>\"v1\"</ETag>\
             <LastModified>2026-04-01T09:00:00Z</LastModified>"
        );
        return format!("<ListBucketResult><Contents>{object}</Contents></ListBucketResult>")
            .into_response();
    }
    let modified = ("last-modified", "Wed, 01 Apr 2026 09:00:00 GMT");
    if header(headers, "accept-encoding") != "gzip" {
        return ([modified, ("etag", "W/\"v1\"")], content.to_vec()).into_response();
    }
    let as_stored = [modified, ("etag", "\"v1\""), ("content-encoding", "gzip")];
    match header(headers, "range").strip_prefix("bytes=") {
        None => (as_stored, stored).into_response(),
        Some(range) => {
            let range = [("content-range", format!("bytes {range}/{size}"))];
            (StatusCode::PARTIAL_CONTENT, as_stored, range, stored).into_response()
        }
    }
}

#[tokio::test]
async fn an_object_with_gzip_encoding_is_the_same_whether_named_or_listed() -> Result<()> {
    for content in [numbered(0..3).into_bytes(), gzip(numbered(0..3))?] {
        let bucket = Bucket::with(content).await?;
        bucket.load("gs://exports/a.jsonl", &[]).await?.expect([3, 3, 0, 0, 0]);
        bucket.load("gs://exports/*", &[]).await?.expect([3, 0, 3, 0, 0]);
        let ids = bucket.loader.sql("SELECT id FROM events ORDER BY id").await?;
        assert_eq!(ids, "0\n1\n2");
    }
    Ok(())
}

#[tokio::test]
async fn every_kind_of_credentials_reads_a_bucket() -> Result<()> {
    let bucket = Bucket::with(numbered(0..3).into()).await?;
    let (source, host) = ("gs://exports/a.jsonl", &bucket.tokens.host);
    let last_token = || bucket.last_token.lock().unwrap().clone();
    bucket.load(source, &[]).await?.expect([3, 3, 0, 0, 0]);
    assert_eq!(last_token(), "machine");

    bucket.loader.write("subject", "from another cloud")?;
    let federated = json!({
        "type": "external_account", "audience": "pool", "credential_source": { "file": "subject" },
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("http://{host}/exchange"),
    });
    let impersonated = json!({
        "type": "impersonated_service_account", "source_credentials": bucket.tokens.user(),
        "service_account_impersonation_url":
            format!("http://{host}/v1/projects/-/serviceAccounts/a@p.test:generateAccessToken"),
    });
    let file = ("GOOGLE_APPLICATION_CREDENTIALS", "credentials.json");
    for (credentials, token) in
        [(federated, "federated"), (impersonated, "impersonated"), (bucket.tokens.user(), "user")]
    {
        bucket.loader.write(file.1, credentials.to_string())?;
        bucket.tokens.refuse(1);
        bucket.load(source, &[file]).await?.expect([3, 0, 3, 0, 0]);
        assert_eq!(last_token(), token);
    }

    bucket.tokens.refuse(usize::MAX);
    let ended = bucket.load(source, &[file]).await?;
    assert_eq!(ended.output.matches("no valid credentials").count(), 1, "{}", ended.output);
    assert!(!ended.failed("invalid_grant").output.contains("hunter2"), "{}", ended.output);

    let key = json!({
        "client_email": "reader@p.test", "private_key_id": "k1",
        "private_key": Key::generate()?.pem()?,
    });
    let key = ("GOOGLE_SERVICE_ACCOUNT_KEY", &*key.to_string());
    bucket.load(source, &[file, key]).await?.expect([3, 0, 3, 0, 0]);
    assert_eq!(claims_of(&last_token())?["iss"], "reader@p.test");
    Ok(())
}
