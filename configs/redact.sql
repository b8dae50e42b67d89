CREATE TABLE signups (
    at DateTime('UTC'),
    email String,
    plan LowCardinality(String),
    profile Map(String, String),
    _message_id String,
    _row_index UInt32,
    _publish_time DateTime64(3, 'UTC'),
    PROJECTION rowmill_identity (SELECT _publish_time, _message_id, _row_index ORDER BY _publish_time),
    CONSTRAINT rowmill_fence CHECK NOT startsWith(getSetting('log_comment'), 'rowmill-until:')
        OR toUnixTimestamp(nowInBlock()) < toUInt64OrZero(substring(getSetting('log_comment'), 15))
) ENGINE = MergeTree ORDER BY at;
