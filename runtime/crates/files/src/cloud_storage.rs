//! Requests to Cloud Storage: with the credentials that Pub/Sub has, and for the bytes as stored.

use anyhow::Result;
use async_trait::async_trait;
use google_cloud_auth::credentials::{CacheableResource, Credentials};
use google_cloud_auth::errors::CredentialsError;
use http::header::{ACCEPT_ENCODING, HeaderValue};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::gcp::{GoogleCloudStorage, GoogleCloudStorageBuilder, GoogleConfigKey};

use crate::causes::told_once;

pub fn open(bucket: &str) -> Result<GoogleCloudStorage> {
    let mut builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket);
    let mut credentials = None;
    if !has_own_credentials(&builder) {
        credentials = Some(rowmill_credentials::application_default()?);
        // Without a token, object_store reads the credentials' file too, and fails on most kinds.
        builder = builder.with_bearer_token("unused").with_skip_signature(true);
    }
    Ok(builder.with_http_connector(Connector(credentials)).build()?)
}

/// Whether a variable such as `GOOGLE_SERVICE_ACCOUNT_KEY` says who we are to Cloud Storage alone.
fn has_own_credentials(builder: &GoogleCloudStorageBuilder) -> bool {
    use GoogleConfigKey::{BearerToken, ServiceAccount, ServiceAccountKey, SkipSignature};
    let is_anonymous = builder.get_config_value(&SkipSignature).is_some_and(|value| {
        matches!(&*value.to_ascii_lowercase(), "1" | "true" | "on" | "yes" | "y")
    });
    let keys = [ServiceAccount, ServiceAccountKey, BearerToken];
    is_anonymous || keys.iter().any(|key| builder.get_config_value(key).is_some())
}

#[derive(Debug)]
struct Connector(Option<Credentials>);

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Service { client, credentials: self.0.clone() }))
    }
}

#[derive(Debug)]
struct Service {
    client: HttpClient,
    credentials: Option<Credentials>,
}

#[async_trait]
impl HttpService for Service {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // Otherwise an object with `Content-Encoding: gzip` is unpacked in transit, and then has no
        // ranges and another ETag. Only a listing has a query, and its answer must come plain.
        if request.uri().query().is_none() {
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        if let Some(credentials) = &self.credentials {
            let headers = credentials.headers(Default::default()).await.map_err(no_token)?;
            if let CacheableResource::New { data, .. } = headers {
                request.headers_mut().extend(data);
            }
        }
        self.client.execute(request).await
    }
}

fn no_token(error: CredentialsError) -> HttpError {
    // object_store retries the first kind, and not the second.
    let kind = if error.is_transient() { HttpErrorKind::Connect } else { HttpErrorKind::Unknown };
    let text = format!(
        "no valid credentials ({}): set GOOGLE_APPLICATION_CREDENTIALS, or run \
         `gcloud auth application-default login`",
        told_once(error)
    );
    HttpError::new(kind, std::io::Error::other(text))
}
