//! Routes each event, unchanged, to one of the tables `events_0` to `events_49`.

use rowmill_sdk::{Message, Result, Rows};
use serde::Deserialize;

#[derive(Deserialize)]
struct Event {
    user_id: u64,
}

#[rowmill_sdk::transform]
fn route(event: Event, out: &mut Rows, message: &Message) -> Result<()> {
    out.table(&format!("events_{}", event.user_id % 50)).forward(message);
    Ok(())
}
