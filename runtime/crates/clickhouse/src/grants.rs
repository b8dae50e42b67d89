//! Asks the server what the user may do.

use rowmill_engine::failure::Failure;
use serde::Deserialize;

use crate::requests::{SYNTAX_ERROR, Server};

/// For a statement with ON CLUSTER.
pub const CLUSTER: &str = "CLUSTER ON *.*";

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

/// Fails with the statements that give those of `grants` which the user lacks. `false` if the
/// server cannot say.
pub async fn require(server: Server<'_>, grants: &[String], to: &str) -> Result<bool, Failure> {
    let mut lacking = String::new();
    for grant in grants {
        match has(server, grant).await? {
            Some(true) => {}
            Some(false) => lacking += &format!(" GRANT {grant} TO the user;"),
            None => return Ok(false),
        }
    }
    match lacking.is_empty() {
        true => Ok(true),
        false => {
            Err(Failure::operator(format!("the user may not {to}; in ClickHouse, run:{lacking}")))
        }
    }
}
