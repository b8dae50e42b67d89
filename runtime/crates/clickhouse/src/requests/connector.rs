//! The way to a server: TCP, perhaps through a proxy, and TLS with a private CA or a client certificate.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

use crate::config::ClickHouseConfig;

type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;
pub type Connector = HttpsConnector<BoxCloneSyncService<Uri, Stream, BoxError>>;

pub fn new(config: &ClickHouseConfig) -> Result<Connector> {
    let tls = Arc::new(tls(config)?);
    let for_proxy = tls.clone();
    let transport = tower::service_fn(move |server| connect(server, for_proxy.clone()));
    Ok((BoxCloneSyncService::new(transport), tls).into())
}

/// Through the proxy that `HTTPS_PROXY` or its like names, if there is one.
async fn connect(server: Uri, tls: Arc<ClientConfig>) -> Result<Stream, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(Duration::from_secs(5)));
    let Some(proxy) = Matcher::from_env().intercept(&server) else {
        return Ok(Stream::Http(tcp.oneshot(server).await?));
    };
    let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpsConnector::from((tcp, tls)));
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    Ok(tunnel.oneshot(server).await?)
}

fn tls(config: &ClickHouseConfig) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &config.ca_file {
        Some(file) => certificates("ca_file", file)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    let tls = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    Ok(match (&config.certificate_file, &config.key_file) {
        (None, None) => tls.with_no_client_auth(),
        (Some(certificate), Some(key)) => {
            let chain = certificates("certificate_file", certificate)?;
            // The parser's error may quote a line of the key.
            let key = PrivateKeyDer::from_pem_slice(&read("key_file", key)?).ok();
            tls.with_client_auth_cert(
                chain,
                key.context("clickhouse.key_file must be PEM, and the key unencrypted")?,
            )
            .context("clickhouse.key_file is not the key of clickhouse.certificate_file")?
        }
        _ => bail!("clickhouse.certificate_file and clickhouse.key_file go together"),
    })
}

fn certificates(key: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(&read(key, file)?).flatten().collect();
    ensure!(!all.is_empty(), "clickhouse.{key} {} holds no PEM certificate", file.display());
    Ok(all)
}

fn read(key: &str, file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).with_context(|| format!("cannot read clickhouse.{key} {}", file.display()))
}

/// Whether either side refused the other's certificate, or the server speaks no TLS.
pub fn is_tls_error(error: &(dyn Error + 'static)) -> bool {
    // An I/O error does not give the error inside it as its source.
    let inner = match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => error.source(),
    };
    error.is::<rustls::Error>() || inner.is_some_and(is_tls_error)
}
