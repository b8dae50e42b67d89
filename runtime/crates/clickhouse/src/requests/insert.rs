//! Inserts of Native blocks.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::TryStreamExt;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use rowmill_engine::failure::Failure;
use rowmill_engine::store::InsertFailure;
use rowmill_rows::columns::frames;
use rowmill_rows::sql;
use tokio::time::Instant;

use super::client::{RequestFailure, Server};
use super::running::ALREADY_RUNNING;
use super::{errors, fence, settings};

/// Proxies commonly refuse a URL of over 8 KiB, and escaping can make a statement three times as long.
const MAX_STATEMENT_IN_URL: usize = 1500;

impl Server<'_> {
    /// `frames` are compressed Native blocks. A table's fence refuses them from `deadline` on, which
    /// is in seconds since 1970 on the server's clock.
    pub async fn insert(
        self,
        statement: &str,
        frames: &[Bytes],
        token: &str,
        query_id: &str,
        deadline: Option<u64>,
    ) -> Result<(), InsertFailure> {
        let client = self.client;
        let over_by = Instant::now() + client.longest_insert();
        let mut settings = self.insert_settings().await?;
        settings.entry("max_query_size".into()).or_insert(settings::room_for(statement));
        let (start, rest) = split_for_url(statement);
        let time_limit = client.insert_timeout.as_secs().to_string();
        let comment = deadline.map(|seconds| format!("rowmill-until:{seconds}"));
        let mut parameters = vec![
            ("query", start),
            ("query_id", query_id),
            ("decompress", "1"),
            ("wait_end_of_query", "1"),
            ("insert_deduplication_token", token),
            ("max_execution_time", &time_limit),
        ];
        parameters.extend(comment.as_deref().map(|comment| ("log_comment", comment)));
        parameters.extend(settings.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let rest =
            rest.map(|rest| frames::compress(format!("{rest}\n").as_bytes(), &mut Vec::new()));
        let frames = rest.into_iter().chain(frames.iter().cloned()).collect();
        // Chunked, as a server can then tell a body that was cut off from a whole one. Otherwise
        // it might store the first blocks, and drop the retry for its token.
        let body = fence::body(frames, over_by, client.insert_timeout);
        let body = StreamBody::new(body.map_ok(Frame::data)).boxed();
        let (failure, may_be_running) = match self.post(&parameters, body).await {
            Ok(body) if body.trim_ascii().is_empty() => return Ok(()),
            Ok(body) => (errors::after_success(&body), true),
            Err(RequestFailure { failure, may_be_running }) => (failure, may_be_running),
        };
        self.fail_over(&failure);
        let may_be_running = may_be_running || failure.code == Some(ALREADY_RUNNING);
        Err(InsertFailure { failure, may_be_running })
    }

    /// An insert that nobody will ask after. Its token is new, as a server that was killed may know
    /// a token and lack its rows.
    pub async fn insert_block(self, statement: &str, block: Bytes) -> Result<(), Failure> {
        let id = format!("rowmill-{}", uuid::Uuid::new_v4());
        self.insert(statement, &[block], &id, &id, None).await.map_err(|failed| failed.failure)
    }

    /// Ours that this server knows, and the config's.
    pub(super) async fn insert_settings(self) -> Result<BTreeMap<String, String>, Failure> {
        let (profile, configured) = (self.profile().await?, &self.client.configured_settings);
        if let Some(unknown) = configured.keys().find(|name| !profile.knows(name)) {
            return Err(Failure::operator(format!(
                "clickhouse.settings.{unknown} is not a setting of this server"
            )));
        }
        let ours = [settings::REQUESTS, settings::FIXED, settings::DEFAULTS].concat();
        let known = ours.into_iter().filter(|(name, _)| profile.knows(name));
        let ours = known.chain(profile.changes(settings::PARSING));
        let ours = ours.chain(profile.changes(settings::LIMITS));
        Ok(ours
            .map(|(name, value)| (name.into(), value.into()))
            .chain(configured.clone())
            .collect())
    }
}

/// The server reads the URL's part, a line break and then the body. A long statement is cut before
/// its columns, so that a proxy still sees the table.
fn split_for_url(statement: &str) -> (&str, Option<&str>) {
    let mut rest = statement;
    while statement.len() > MAX_STATEMENT_IN_URL
        && let Some(at) = rest.find(['`', '('])
    {
        rest = &rest[at..];
        if rest.starts_with('(') {
            return (&statement[..statement.len() - rest.len()], Some(rest));
        }
        rest = sql::unquote(rest).map_or("", |(_, after)| after);
    }
    (statement, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_statement_is_never_cut_inside_a_name() {
        let start = format!("INSERT INTO {} ", sql::table("(", "a` (b\\"));
        let rest = format!("({}) FORMAT Native", sql::names(["column"; 200]));
        assert_eq!(split_for_url(&format!("{start}{rest}")), (&*start, Some(&*rest)));
    }
}
