//! Queries over rows that come with the request, which ClickHouse calls external data.

use std::collections::BTreeMap;
use std::iter::once;

use bytes::Bytes;
use futures_util::stream;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use rowmill_engine::failure::Failure;
use serde::de::DeserializeOwned;

use super::client::Server;
use super::{errors, settings};

/// The name by which a query reads the rows.
pub const EXTERNAL_TABLE: &str = "rowmill_rows";

/// Within `http_max_field_value_size`. The server joins the fields of a query.
const FIELD_BYTES: usize = 100_000;

impl Server<'_> {
    /// Runs a query under an insert's settings, over Native blocks that are not compressed.
    /// `structure` lists the columns to read. One that a block lacks has its type's zero.
    pub async fn fetch_over<T: DeserializeOwned>(
        self,
        query: &str,
        structure: &str,
        blocks: impl Iterator<Item = Bytes> + Send + Sync + 'static,
    ) -> Result<Vec<T>, Failure> {
        let size = (query.len() + 1024).max(1 << 18).to_string();
        let time_limit = self.client.insert_timeout.as_secs().to_string();
        let of_inserts = self.insert_settings().await?;
        let mut parameters: BTreeMap<_, _> =
            of_inserts.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        parameters.extend(settings::QUERIES.iter().copied());
        parameters.extend([
            ("default_format", "JSONEachRow"),
            ("max_query_size", &size),
            ("max_execution_time", &time_limit),
            ("input_format_skip_unknown_fields", "1"),
            // So that `if` keeps every function, and not just most, from the rows that it rules out.
            ("short_circuit_function_evaluation", "force_enable"),
        ]);

        let boundary = uuid::Uuid::new_v4().simple().to_string();
        let end = Bytes::from(format!("\r\n--{boundary}--\r\n"));
        let form = once(form_head(&boundary, query, structure)).chain(blocks).chain(once(end));
        let body = StreamBody::new(stream::iter(form.map(|bytes| Ok(Frame::data(bytes))))).boxed();
        let kind = format!("multipart/form-data; boundary={boundary}");
        let rows = async {
            let parameters = Vec::from_iter(parameters);
            let body = self.post_as(&kind, &parameters, body).await;
            let body = body.map_err(|failed| failed.failure)?;
            let rows = serde_json::Deserializer::from_slice(&body).into_iter();
            rows.collect::<Result<_, _>>().map_err(|_| errors::after_success(&body))
        };
        rows.await.inspect_err(|failure| self.fail_over(failure))
    }
}

/// All that comes before the rows.
fn form_head(boundary: &str, query: &str, structure: &str) -> Bytes {
    let opening = |name: &str, more: &str| {
        format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"{more}\r\n\r\n")
    };
    let mut head = Vec::new();
    let mut field = |name: &str, value: &[u8]| {
        head.extend([opening(name, "").as_bytes(), value, b"\r\n"].concat());
    };
    query.as_bytes().chunks(FIELD_BYTES).for_each(|piece| field("query", piece));
    field(&format!("{EXTERNAL_TABLE}_format"), b"Native");
    field(&format!("{EXTERNAL_TABLE}_structure"), structure.as_bytes());
    head.extend(opening(EXTERNAL_TABLE, "; filename=\"rows\"").bytes());
    head.into()
}
