//! Recognises a file, and cuts it into records. Parsing them is left to the workers.

mod arrow;
mod avro;
mod csv;
mod csv_layout;
mod json;
mod parquet;
mod recognise;
mod text;

pub use recognise::FormatOptions;
