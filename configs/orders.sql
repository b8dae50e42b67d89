CREATE TABLE orders (
    order_id UInt64,
    placed_at DateTime64(3, 'UTC'),
    currency LowCardinality(String),
    total Decimal(18, 2),
    _message_id String,
    _row_index UInt32,
    _publish_time DateTime64(3, 'UTC'),
    PROJECTION rowmill_identity (SELECT _publish_time, _message_id, _row_index ORDER BY _publish_time),
    CONSTRAINT rowmill_fence CHECK NOT startsWith(getSetting('log_comment'), 'rowmill-until:')
        OR toUnixTimestamp(nowInBlock()) < toUInt64OrZero(substring(getSetting('log_comment'), 15))
) ENGINE = MergeTree ORDER BY (placed_at, order_id);

CREATE TABLE order_lines (
    order_id UInt64,
    placed_at DateTime64(3, 'UTC'),
    sku String,
    quantity UInt32,
    unit_price Decimal(18, 2),
    _message_id String,
    _row_index UInt32,
    _publish_time DateTime64(3, 'UTC'),
    PROJECTION rowmill_identity (SELECT _publish_time, _message_id, _row_index ORDER BY _publish_time),
    CONSTRAINT rowmill_fence CHECK NOT startsWith(getSetting('log_comment'), 'rowmill-until:')
        OR toUnixTimestamp(nowInBlock()) < toUInt64OrZero(substring(getSetting('log_comment'), 15))
) ENGINE = MergeTree ORDER BY (sku, placed_at);
