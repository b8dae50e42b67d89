//! One query of a rehearsal, and what its failures mean.

use rowmill_engine::failure::{Cause, Failure};

use super::rules::{Part, Rule};
use crate::requests::without_calls;

/// One table or one of its projections, and the view that fills it unless it is the first.
pub struct Step {
    pub query: String,
    pub view: Option<String>,
    pub table: String,
    pub rules: Vec<Rule>,
    /// A SELECT of the table's rows.
    pub rows: String,
    /// What the query evaluates for those rows, in an insert's order.
    pub parts: Vec<Part>,
    /// What a failure is laid to if it is none of the parts'.
    pub owner: Option<String>,
}

impl Step {
    pub fn name(&self) -> &str {
        self.view.as_ref().unwrap_or(&self.table)
    }

    pub fn violation(&self, number: u32) -> Failure {
        self.own(self.rules[number as usize - 1].violation(&self.table))
    }

    pub fn too_many_partitions(&self) -> Failure {
        let message = format!("Code: 252. Too many partitions of {} for one insert", self.table);
        self.own(Failure { code: Some(252), ..Failure::new(Cause::TooBig, message) })
    }

    /// A query that evaluates no more than the first `count` parts.
    pub fn query_of_first(&self, count: usize) -> String {
        let parts = self.parts[..count].iter().map(|part| part.sql.as_str());
        let parts = Vec::from_iter(parts).join(", ");
        format!("SELECT sum(byteSize({parts})) AS __rowmill_size FROM ({})", self.rows)
    }

    /// What the query threw, in the terms of the user's own definitions.
    pub fn thrown(&self, failure: Failure, part: Option<&Part>) -> Failure {
        let is_ours = |call: &str| call.contains("__rowmill") || call.starts_with("byteSize(");
        let mut failure = without_calls(failure, is_ours);
        let owner = part.map(|part| &part.owner).or(self.owner.as_ref());
        if let Some(owner) = owner.filter(|owner| !owner.is_empty()) {
            failure.message = format!("in {owner} of {}: {}", self.table, failure.message);
        }
        self.own(failure)
    }

    fn own(&self, failure: Failure) -> Failure {
        match &self.view {
            Some(view) => failure.of_view(view),
            None => failure,
        }
    }
}
