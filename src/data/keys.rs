//! Encodes the values of several columns as bytes, so that rows can be compared and hashed.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, UInt32Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{ArrowError, DataType};

use crate::common::{Error, ErrorKind};

/// Returns bytes for each row that are equal exactly if the rows are, with floats compared by their
/// bits. The bytes of two calls are comparable if the columns have the same types.
pub fn encode_rows(columns: &[ArrayRef]) -> Result<Rows, Error> {
    let to_error = |error: ArrowError| {
        Error::new(ErrorKind::WorkerFailed, "Cannot compare rows.").with_source(error)
    };
    let fields = columns
        .iter()
        .map(|column| SortField::new(column.data_type().clone()));
    let converter = RowConverter::new(fields.collect()).map_err(to_error)?;
    converter.convert_columns(columns).map_err(to_error)
}

/// Does what [`encode_rows`] does for primitive columns, with the equality of Iceberg's keys and
/// partitions: null equals null, all NaNs are equal, and -0 differs from 0.
pub fn encode_keys(columns: &[ArrayRef]) -> Result<Rows, Error> {
    let columns: Vec<ArrayRef> = columns.iter().map(with_one_nan).collect();
    encode_rows(&columns)
}

fn with_one_nan(column: &ArrayRef) -> ArrayRef {
    match column.data_type() {
        DataType::Float32 => {
            let bits = |value: f32| if value.is_nan() { f32::NAN } else { value }.to_bits();
            let values = column.as_primitive::<Float32Type>();
            Arc::new(values.unary::<_, UInt32Type>(bits))
        }
        DataType::Float64 => {
            let bits = |value: f64| if value.is_nan() { f64::NAN } else { value }.to_bits();
            let values = column.as_primitive::<Float64Type>();
            Arc::new(values.unary::<_, UInt64Type>(bits))
        }
        _ => column.clone(),
    }
}
