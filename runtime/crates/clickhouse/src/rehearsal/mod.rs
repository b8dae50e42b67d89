//! A SELECT that evaluates what an insert would, and writes nothing.
//!
//! A message that it blames is never inserted, so it leaves out whatever it cannot evaluate
//! exactly. `definitions` reads the table and all that it feeds, `script` turns those into a query
//! for each table, and `input` sends the rows.

mod definitions;
mod input;
mod probe;
mod rules;
mod script;
mod step;
mod text;
mod values;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;

use rowmill_engine::failure::{Cause, Failure};
use rowmill_engine::mill::Block;
use rowmill_engine::store::{self, ServerId};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use self::rules::Part;
use self::script::{NO_BLOCK, Script};
use self::step::Step;
use crate::requests::Client;
use crate::table::Table;

pub struct Rehearsal {
    client: Arc<Client>,
    server: ServerId,
    table: Arc<Table>,
    script: Script,
}

/// A step's one row.
#[derive(Deserialize)]
struct Outcome {
    #[serde(rename = "__rowmill_step")]
    step: usize,
    /// A block's position, and the number of a constraint that one of its rows breaks.
    #[serde(rename = "__rowmill_violations")]
    violations: Vec<[u32; 2]>,
    /// 1 if the rows fall into more partitions than an insert may write.
    #[serde(rename = "__rowmill_scattered")]
    scattered: u8,
    /// What the insert will count against `max_rows_to_read` for these rows.
    #[serde(rename = "__rowmill_read")]
    read: u64,
}

impl store::Rehearsal for Rehearsal {
    /// Only if all was understood.
    fn is_self_contained(&self) -> bool {
        self.script.is_self_contained
    }

    /// Gives the position of each block with a row that breaks a constraint, in order. Fails as an
    /// insert would where an expression throws, or a view makes such a row out of several.
    async fn run(&self, blocks: &[&Block]) -> Result<Vec<(usize, Failure)>, Failure> {
        if blocks.iter().all(|block| block.rows == 0) {
            return Ok(Vec::new());
        }
        let mut outcomes = self.outcomes(blocks).await?;
        let read: u64 = outcomes.iter().map(|outcome| outcome.read).sum();
        if let Some(most) = self.script.most_rows_read.filter(|most| read > *most) {
            let message = format!(
                "Code: 158. The insert and its views would read {read} rows, and max_rows_to_read is {most}"
            );
            return Err(Failure { code: Some(158), ..Failure::new(Cause::TooBig, message) });
        }
        outcomes.sort_by_key(|outcome| outcome.step);
        let mut blamed = BTreeMap::new();
        for Outcome { step, mut violations, scattered, .. } in outcomes {
            if scattered != 0 {
                return Err(self.script.steps[step].too_many_partitions());
            }
            violations.sort_unstable();
            for [block, constraint] in violations {
                let failure = || self.script.steps[step].violation(constraint);
                if block == NO_BLOCK {
                    return Err(failure());
                }
                blamed.entry(block as usize).or_insert_with(failure);
            }
        }
        Ok(blamed.into_iter().collect())
    }
}

impl Rehearsal {
    /// For the table and its views as they are now. Fails only for what will pass.
    pub async fn read(
        client: Arc<Client>,
        server: ServerId,
        table: Arc<Table>,
    ) -> Result<Self, Failure> {
        let script = Script::write(client.server_of(server), &table).await?;
        Ok(Self { client, server, table, script })
    }

    async fn outcomes(&self, blocks: &[&Block]) -> Result<Vec<Outcome>, Failure> {
        let steps = &self.script.steps;
        if steps.len() > 1 {
            match self.evaluate(steps, blocks).await {
                // An error does not say which step it is from.
                Err(failure) if failure.cause != Cause::Passing => {}
                result => return result,
            }
        }
        let mut outcomes = Vec::new();
        for step in steps {
            match self.evaluate(std::slice::from_ref(step), blocks).await {
                Ok(outcome) => outcomes.extend(outcome),
                Err(failure) => match failure.cause {
                    Cause::Passing => return Err(failure),
                    _ if failure.may_be_the_rows() => {
                        // Only what one message fails with becomes a dead letter's reason.
                        let part = match (blocks, failure.cause) {
                            ([_], Cause::Rows | Cause::Argument) => {
                                self.thrower(step, blocks).await
                            }
                            _ => None,
                        };
                        return Err(step.thrown(failure, part));
                    }
                    // A limit on SELECTs, or a grant that is gone, says nothing of an insert.
                    _ => {
                        self.table.memo.note_unrehearsed(step.name(), &failure.message);
                        self.table.memo.forget_answers();
                    }
                },
            }
        }
        Ok(outcomes)
    }

    /// The first of a step's parts that throws.
    async fn thrower<'s>(&self, step: &'s Step, blocks: &[&Block]) -> Option<&'s Part> {
        let (mut passing, mut failing) = (0, step.parts.len());
        while passing < failing {
            let middle = passing.midpoint(failing);
            match self.fetch::<IgnoredAny>(&step.query_of_first(middle + 1), blocks).await {
                Ok(_) => passing = middle + 1,
                Err(failure) if matches!(failure.cause, Cause::Rows | Cause::Argument) => {
                    failing = middle
                }
                Err(_) => return None,
            }
        }
        step.parts.get(passing)
    }

    async fn evaluate(&self, steps: &[Step], blocks: &[&Block]) -> Result<Vec<Outcome>, Failure> {
        let query: Vec<_> = steps.iter().map(|step| step.query.as_str()).collect();
        self.fetch(&query.join(" UNION ALL "), blocks).await
    }

    async fn fetch<T: DeserializeOwned>(
        &self,
        query: &str,
        blocks: &[&Block],
    ) -> Result<Vec<T>, Failure> {
        let rows = input::labelled(blocks);
        self.client.server_of(self.server).fetch_over(query, &self.script.structure, rows).await
    }
}
