//! The settings that requests carry, whatever the user's profile says.

/// For every statement but an insert.
pub const QUERIES: &[(&str, &str)] = &[
    ("wait_end_of_query", "1"),
    // Or an exception could follow rows, whose text might pass for it.
    ("http_write_exception_in_output_format", "0"),
    ("output_format_json_quote_64bit_integers", "0"),
    ("output_format_json_array_of_rows", "0"),
    ("aggregate_functions_null_for_empty", "0"),
    ("use_query_cache", "0"),
    // A limit must be an error, never a shorter answer.
    ("timeout_overflow_mode", "throw"),
    ("timeout_overflow_mode_leaf", "throw"),
    ("read_overflow_mode", "throw"),
    ("read_overflow_mode_leaf", "throw"),
    ("join_overflow_mode", "throw"),
    ("transfer_overflow_mode", "throw"),
    ("result_overflow_mode", "throw"),
    ("set_overflow_mode", "throw"),
    ("group_by_overflow_mode", "throw"),
    ("sort_overflow_mode", "throw"),
    ("distinct_overflow_mode", "throw"),
    ("limit", "0"),
    ("offset", "0"),
];

/// For every insert, as the promises rest on them. The config cannot change these.
pub const FIXED: &[(&str, &str)] = &[
    // An answer must mean that the rows are stored, in the table and in its views.
    ("async_insert", "0"),
    ("wait_for_async_insert", "1"),
    ("distributed_foreground_insert", "1"),
    ("insert_distributed_sync", "1"), // Its older name.
    ("materialized_views_ignore_errors", "0"),
    ("timeout_overflow_mode", "throw"),
    // A block that is sent again under its token must not be stored again.
    ("insert_deduplicate", "1"),
    ("deduplicate_insert", "enable"),
    ("deduplicate_blocks_in_dependent_materialized_views", "1"),
    // A column that changed is an error, and not a silent cast.
    ("input_format_native_allow_types_conversion", "0"),
    ("input_format_skip_unknown_fields", "0"),
    // The two ways in which a row asks for a DEFAULT.
    ("input_format_null_as_default", "1"),
    ("input_format_defaults_for_omitted_fields", "1"),
    // In a JSON column, each value keeps its kind.
    ("date_time_input_format", "best_effort"),
    ("input_format_try_infer_dates", "0"),
    ("input_format_try_infer_datetimes", "0"),
    ("input_format_json_try_infer_numbers_from_strings", "0"),
    ("input_format_json_read_bools_as_numbers", "0"),
    ("input_format_json_read_bools_as_strings", "0"),
    ("input_format_json_read_numbers_as_strings", "0"),
];

/// `clickhouse.settings` may override these.
pub const DEFAULTS: &[(&str, &str)] = &[
    // One block for the whole insert, so that a rejected row leaves nothing written.
    ("min_insert_block_size_rows", "1000000000"),
    ("min_insert_block_size_bytes", "100000000000"),
    ("max_insert_block_size", "1000000000"),
    // Halving a batch only multiplies its parts, so that is kept for extremes.
    ("max_partitions_per_insert_block", "2000"),
];

/// Set for each request, so the config cannot set them either.
pub const PER_REQUEST: &[&str] = &["insert_deduplication_token", "max_execution_time"];
