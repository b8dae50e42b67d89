//! The settings that requests carry, whatever the user's profile says.

pub type Settings = &'static [(&'static str, &'static str)];

/// For every request. These and [`QUERIES`] are sent before we know the server, so 24.8 has them all.
pub const REQUESTS: Settings = &[
    ("dialect", "clickhouse"),
    // Progress would fill the answer's head, and send its status before that is known.
    ("send_progress_in_http_headers", "0"),
    // A query under the id of one that is running must fail, and not end it.
    ("replace_running_query", "0"),
    ("async_insert", "0"),
    // A limit or an outage must be an error, never fewer rows, in a view too.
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
    ("skip_unavailable_shards", "0"),
    ("limit", "0"),
    ("offset", "0"),
];

/// For every statement but an insert of blocks.
pub const QUERIES: Settings = &[
    ("wait_end_of_query", "1"),
    // Or an exception could follow rows, whose text might pass for it.
    ("http_write_exception_in_output_format", "0"),
    ("output_format_json_quote_64bit_integers", "0"),
    ("output_format_json_array_of_rows", "0"),
    ("aggregate_functions_null_for_empty", "0"),
    // An answer must have all that this server holds now.
    ("use_query_cache", "0"),
    ("allow_experimental_parallel_reading_from_replicas", "0"),
    ("additional_table_filters", "{}"),
    ("additional_result_filter", ""),
    ("final", "0"),
    // One token for every correction would drop all but the first.
    ("insert_deduplication_token", ""),
];

/// For every request, where the profile has another value and does not lock it.
pub const PARSING: Settings = &[
    // A correction to a table of 2,000 columns is past the default.
    ("max_ast_elements", "5000000"),
    ("max_expanded_ast_elements", "5000000"),
    ("max_ast_depth", "1000"),
    ("max_parser_depth", "1000"),
    ("max_parser_backtracks", "1000000"),
    ("enforce_strict_identifier_format", "0"),
    ("implicit_transaction", "0"),
];

/// What our own SQL is written for, on the same terms. An insert does not carry these, so that the
/// table's defaults and views mean what they do for the user's other inserts.
pub const OWN_SQL: Settings = &[
    // What a statement means.
    ("allow_experimental_analyzer", "1"),
    ("prefer_column_name_to_alias", "0"),
    ("enable_global_with_statement", "1"),
    ("join_use_nulls", "0"),
    ("join_default_strictness", "ALL"),
    ("join_algorithm", "hash"),
    ("group_by_use_nulls", "0"),
    ("transform_null_in", "0"),
    ("cast_keep_nullable", "0"),
    ("empty_result_for_aggregation_by_empty_set", "0"),
    ("asterisk_include_materialized_columns", "0"),
    ("asterisk_include_alias_columns", "0"),
    ("asterisk_include_virtual_columns", "0"),
    ("distributed_group_by_no_merge", "0"),
    ("apply_deleted_mask", "1"),
    ("data_type_default_nullable", "0"),
    ("create_if_not_exists", "0"),
    // How its answer is written.
    ("extremes", "0"),
    ("output_format_json_quote_64bit_floats", "0"),
    ("output_format_json_quote_decimals", "0"),
    ("output_format_json_map_as_array_of_tuples", "0"),
    ("enable_named_columns_in_function_tuple", "0"),
    // Demands that are meant for people's queries.
    ("force_primary_key", "0"),
    ("force_index_by_date", "0"),
    ("force_optimize_projection", "0"),
    ("force_optimize_projection_name", ""),
    ("force_optimize_skip_unused_shards", "0"),
    // What keeps a question from reading the whole table.
    ("optimize_use_projections", "1"),
    ("preferred_optimize_projection_name", ""),
    ("use_primary_key", "1"),
    ("use_partition_pruning", "1"),
    ("use_skip_indexes", "1"),
    ("use_index_for_in_with_subqueries", "1"),
    ("use_index_for_in_with_subqueries_max_values", "0"),
    ("query_plan_enable_optimizations", "1"),
];

/// Limits that a batch would be past, on the same terms, but for inserts too: a view is a SELECT.
/// Those on memory and time stay.
pub const LIMITS: Settings = &[
    ("max_rows_to_read", "0"),
    ("max_bytes_to_read", "0"),
    ("max_rows_to_read_leaf", "0"),
    ("max_bytes_to_read_leaf", "0"),
    ("max_result_rows", "0"),
    ("max_result_bytes", "0"),
    ("max_rows_in_set", "0"),
    ("max_bytes_in_set", "0"),
    ("max_rows_in_join", "0"),
    ("max_bytes_in_join", "0"),
    ("max_rows_in_distinct", "0"),
    ("max_bytes_in_distinct", "0"),
    ("max_rows_to_group_by", "0"),
    ("max_rows_to_sort", "0"),
    ("max_bytes_to_sort", "0"),
    ("max_rows_to_transfer", "0"),
    ("max_bytes_to_transfer", "0"),
    ("max_columns_to_read", "0"),
    ("max_temporary_columns", "0"),
    ("max_temporary_non_const_columns", "0"),
    ("max_partitions_to_read", "-1"),
    ("max_subquery_depth", "1000"),
    ("min_execution_speed", "0"),
    ("min_execution_speed_bytes", "0"),
];

/// For every insert, as the promises rest on them. The config cannot change these.
pub const FIXED: Settings = &[
    // An answer must mean that the rows are stored, in the table and in its views.
    ("wait_for_async_insert", "1"),
    ("run_query_in_background", "0"),
    ("discard_query_data", "0"),
    ("distributed_foreground_insert", "1"),
    ("insert_distributed_sync", "1"), // Its older name.
    ("materialized_views_ignore_errors", "0"),
    // A body that was cut off is an error.
    ("input_format_connection_handling", "0"),
    // A block that is sent again under its token must not be stored again.
    ("insert_deduplicate", "1"),
    ("deduplicate_insert", "enable"),
    ("deduplicate_blocks_in_dependent_materialized_views", "1"),
    // A column that changed is an error, and not a silent cast.
    ("input_format_native_allow_types_conversion", "0"),
    ("input_format_skip_unknown_fields", "0"),
    ("input_format_native_decode_types_in_binary_format", "0"),
    // The two ways in which a row asks for a DEFAULT.
    ("input_format_null_as_default", "1"),
    ("input_format_defaults_for_omitted_fields", "1"),
    ("input_format_force_null_for_omitted_fields", "0"),
    // In a JSON column, each value is kept, and keeps its kind.
    ("type_json_skip_invalid_typed_paths", "0"),
    ("date_time_input_format", "best_effort"),
    ("input_format_try_infer_dates", "0"),
    ("input_format_try_infer_datetimes", "0"),
    ("input_format_json_try_infer_numbers_from_strings", "0"),
    ("input_format_json_read_bools_as_numbers", "0"),
    ("input_format_json_read_bools_as_strings", "0"),
    ("input_format_json_read_numbers_as_strings", "0"),
];

/// `clickhouse.settings` may override these.
pub const DEFAULTS: Settings = &[
    // One block for the whole insert, so that a rejected row leaves nothing written.
    ("min_insert_block_size_rows", "1000000000"),
    ("min_insert_block_size_bytes", "100000000000"),
    ("max_insert_block_size", "1000000000"),
    // Halving a batch only multiplies its parts, so that is kept for extremes.
    ("max_partitions_per_insert_block", "2000"),
];

/// Set for each request, so the config cannot set them either.
const PER_REQUEST: [&str; 3] = ["insert_deduplication_token", "max_execution_time", "log_comment"];

/// Whether the config may not set it.
pub fn is_reserved(name: &str) -> bool {
    REQUESTS.iter().chain(FIXED).any(|(ours, _)| *ours == name) || PER_REQUEST.contains(&name)
}

/// The `max_query_size` for a statement: the server's default, unless it needs more.
pub fn room_for(statement: &str) -> String {
    (statement.len() + 1024).max(1 << 18).to_string()
}
