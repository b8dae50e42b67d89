//! Finds out what the server will evaluate, by having it do so for no rows.

use rowmill_engine::failure::{Cause, Failure};
use serde::Deserialize;

use crate::memo::{Answer, Memo};
use crate::requests::Server;

pub struct Probe<'a> {
    pub server: Server<'a>,
    pub memo: &'a Memo,
    /// The external table's.
    pub structure: &'a str,
}

impl Probe<'_> {
    pub async fn ask(&self, query: &str) -> Result<Answer, Failure> {
        #[derive(Deserialize)]
        struct Row {
            #[serde(default)]
            name: String,
        }
        let question = format!("{}\n{query}", self.structure);
        if let Some(answer) = self.memo.answer(&question) {
            return Ok(answer);
        }
        let rows = self.server.fetch_over::<Row>(query, self.structure, std::iter::empty());
        let answer = match rows.await {
            Ok(rows) => Ok(rows.into_iter().map(|row| row.name).collect()),
            Err(failure) if failure.cause == Cause::Passing => return Err(failure),
            Err(failure) => {
                let reason = failure.without_values().message;
                tracing::debug!(reason, "a part of an insert cannot be rehearsed");
                Err(reason)
            }
        };
        self.memo.note(question, answer.clone());
        Ok(answer)
    }

    /// Whether the server runs it, and finds nothing.
    pub async fn finds_nothing(&self, query: &str) -> Result<bool, Failure> {
        Ok(self.ask(query).await?.is_ok_and(|rows| rows.is_empty()))
    }

    /// The positions, in order, of as many of `parts` as the server takes together in `query`,
    /// which is given them with commas. A part may refer to another.
    pub async fn accepted(
        &self,
        parts: &[&str],
        query: impl Fn(&str) -> String,
    ) -> Result<Vec<usize>, Failure> {
        let (mut kept, mut left) = (Vec::new(), Vec::from_iter(0..parts.len()));
        while !left.is_empty() {
            let (kept_before, mut open) = (kept.len(), vec![std::mem::take(&mut left)]);
            while let Some(mut some) = open.pop() {
                let list: Vec<_> = kept.iter().chain(&some).map(|at| parts[*at]).collect();
                if self.ask(&query(&list.join(", "))).await?.is_ok() {
                    kept.extend(some);
                } else if some.len() == 1 {
                    left.extend(some);
                } else {
                    open.extend([some.split_off(some.len() / 2), some]);
                }
            }
            if kept.len() == kept_before {
                break;
            }
        }
        kept.sort_unstable();
        Ok(kept)
    }
}
