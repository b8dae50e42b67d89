//! Proposes columns for what a pipeline will bring.

mod column;
mod from_avro;
mod from_rows;

pub use column::Column;
pub use from_avro::avro_columns;
pub use from_rows::Shape;
