//! Declarations whose columns the server will not have. Their messages become dead letters, as
//! waiting for them would hold up every other table.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rowmill_abi::declare::Declaration;
use rowmill_engine::failure::Failure;
use rowmill_rows::rejection::shorten;

/// After this the server is asked again, as someone may have removed the obstacle.
const MEMORY: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq)]
pub struct RejectedDeclaration {
    pub declaration: Arc<Declaration>,
    pub reason: String,
    since: Instant,
}

impl RejectedDeclaration {
    pub fn new(declaration: &Arc<Declaration>, failure: &Failure) -> Self {
        let reason = format!(
            "change or leave out the column that the server refuses: {}",
            shorten(&failure.message, 400)
        );
        Self { declaration: declaration.clone(), reason, since: Instant::now() }
    }

    pub fn is_recent(&self) -> bool {
        self.since.elapsed() < MEMORY
    }
}
