//! Encodes values as keys whose bytes have the order that Iceberg defines.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, UInt32Type, UInt64Type};
use arrow_array::{ArrayRef, BinaryArray};
use arrow_row::{RowConverter, SortField};
use arrow_schema::SortOptions;

use crate::common::Error;
use crate::data::arrays::arrow_error;
use crate::data::value::{ordered_double_bits, ordered_float_bits};

/// Returns a key for each row, in the format of `arrow-row`. No key is the start of another one.
pub fn encode(parts: Vec<(ArrayRef, SortOptions)>) -> Result<BinaryArray, Error> {
    let mut fields = Vec::new();
    let mut columns = Vec::new();
    for (values, options) in parts {
        let values = with_floats_as_integers(values);
        fields.push(SortField::new_with_options(
            values.data_type().clone(),
            options,
        ));
        columns.push(values);
    }
    let converter = RowConverter::new(fields).map_err(arrow_error)?;
    let rows = converter.convert_columns(&columns).map_err(arrow_error)?;
    rows.try_into_binary().map_err(arrow_error)
}

/// Returns the first 16 bytes, padded with zeros, as a number that has their order.
pub fn prefix(key: &[u8]) -> u128 {
    if let Some(bytes) = key.first_chunk() {
        return u128::from_be_bytes(*bytes);
    }
    // Two overlapping loads are faster than a copy of a variable length.
    if let (Some(first), Some(last)) = (key.first_chunk(), key.last_chunk()) {
        let padding_bits = 8 * (size_of::<u128>() - key.len());
        return u128::from(u64::from_be_bytes(*first)) << u64::BITS
            | u128::from(u64::from_be_bytes(*last)) << padding_bits;
    }
    let mut bytes = [0; size_of::<u128>()];
    bytes[..key.len()].copy_from_slice(key);
    u128::from_be_bytes(bytes)
}

/// Arrow orders NaNs by their payload, and puts those with a sign below all numbers.
fn with_floats_as_integers(values: ArrayRef) -> ArrayRef {
    if let Some(floats) = values.as_primitive_opt::<Float32Type>() {
        Arc::new(floats.unary::<_, UInt32Type>(ordered_float_bits))
    } else if let Some(doubles) = values.as_primitive_opt::<Float64Type>() {
        Arc::new(doubles.unary::<_, UInt64Type>(ordered_double_bits))
    } else {
        values
    }
}
