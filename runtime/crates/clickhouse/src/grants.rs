//! Asks the server what the user may do.

use rowmill_engine::failure::Failure;
use serde::Deserialize;

use crate::requests::{SYNTAX_ERROR, Server};

/// `grant` is what follows GRANT. `None` from a server before 24.12, which cannot say.
pub async fn has(server: Server<'_>, grant: &str) -> Result<Option<bool>, Failure> {
    #[derive(Deserialize)]
    struct Answer {
        result: u8,
    }
    match server.fetch::<Answer>(format!("CHECK GRANT {grant}"), &[]).await {
        Err(failure) if failure.code == Some(SYNTAX_ERROR) => Ok(None),
        answers => Ok(Some(answers?.iter().all(|answer| answer.result == 1))),
    }
}
