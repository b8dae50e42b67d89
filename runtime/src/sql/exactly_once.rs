//! What a table's definition needs for exactly-once delivery.

use crate::columns::{MESSAGE_ID, PUBLISH_TIME, ROW_INDEX};

pub const IDENTITY_COLUMNS: [(&str, &str); 3] =
    [(MESSAGE_ID, "String"), (ROW_INDEX, "UInt32"), (PUBLISH_TIME, "DateTime64(3, 'UTC')")];
pub const PROJECTION: &str =
    "rowmill_identity (SELECT _publish_time, _message_id, _row_index ORDER BY _publish_time)";
pub const REBUILD_ON_DELETE: &str = "lightweight_mutation_projection_mode = 'rebuild'";
pub const WINDOW: &str = "non_replicated_deduplication_window = 10000";
pub const REPLICATED_WINDOW: &str = "replicated_deduplication_window = 10000";
