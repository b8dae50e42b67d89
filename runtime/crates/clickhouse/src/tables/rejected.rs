//! Declarations whose columns the server will not have. Their messages become dead letters, as
//! waiting for them would hold up every other table.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rowmill_abi::declare::Declaration;
use rowmill_engine::failure::Failure;
use rowmill_rows::rejection::shorten;

/// After this the server is asked again, as someone may have removed the obstacle.
const MEMORY: Duration = Duration::from_secs(600);
/// The errors' codes do not tell a bad column from a bad TTL or cluster, which the operator must mend.
const SIGNS_OF_A_BAD_COLUMN: [&str; 4] =
    ["is reserved", "collision in file name", "is suspicious", "ALTER_OF_COLUMN_IS_FORBIDDEN"];

#[derive(Clone, Debug, PartialEq)]
pub struct RejectedDeclaration {
    pub declaration: Arc<Declaration>,
    pub reason: String,
    since: Instant,
}

impl RejectedDeclaration {
    /// Gives the failure back unless the declaration is to blame for it.
    pub fn new(declaration: &Arc<Declaration>, failure: Failure) -> Result<Self, Failure> {
        if !SIGNS_OF_A_BAD_COLUMN.iter().any(|sign| failure.message.contains(sign)) {
            return Err(failure);
        }
        let reason = format!(
            "change or leave out the column that the server refuses: {}",
            shorten(&failure.message, 400)
        );
        Ok(Self { declaration: declaration.clone(), reason, since: Instant::now() })
    }

    pub fn is_recent(&self) -> bool {
        self.since.elapsed() < MEMORY
    }
}
