-- Repeats collapse by the key, so this is exactly-once with no identity columns.
CREATE TABLE IF NOT EXISTS events (
    id UInt64,
    name String,
    _publish_time DateTime64(3, 'UTC'),
    _message_id String,
    _row_index UInt32
) ENGINE = ReplacingMergeTree ORDER BY (_publish_time, _message_id, _row_index)
