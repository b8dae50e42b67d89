//! A private CA and a client certificate.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Certificate, ClientBuilder, Identity};
use rowmill_engine::failure::Cause;

use crate::config::ClickHouseConfig;

pub fn configure(mut http: ClientBuilder, config: &ClickHouseConfig) -> Result<ClientBuilder> {
    if let Some(file) = &config.ca_file {
        let certificates =
            Certificate::from_pem_bundle(&read("ca_file", file)?).unwrap_or_default();
        ensure!(
            !certificates.is_empty(),
            "clickhouse.ca_file {} holds no PEM certificate",
            file.display()
        );
        http = http.tls_certs_only(certificates);
    }
    Ok(match (&config.certificate_file, &config.key_file) {
        (None, None) => http,
        (Some(certificate), Some(key)) => {
            let pem = [read("certificate_file", certificate)?, read("key_file", key)?].join(&b'\n');
            http.identity(Identity::from_pem(&pem).context(
                "clickhouse.certificate_file and key_file must be PEM, and the key unencrypted",
            )?)
        }
        _ => bail!("clickhouse.certificate_file and clickhouse.key_file go together"),
    })
}

fn read(key: &str, file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).with_context(|| format!("cannot read clickhouse.{key} {}", file.display()))
}

/// A certificate that either side refuses is for the operator to mend. Other network errors pass.
pub fn cause_of(error: &anyhow::Error) -> Cause {
    // The TLS error lies inside I/O errors, which do not give it as their source.
    let text = format!("{error:#}");
    let signs = ["invalid peer certificate", "received fatal alert", "received corrupt message"];
    if signs.iter().any(|sign| text.contains(sign)) { Cause::Operator } else { Cause::Passing }
}
