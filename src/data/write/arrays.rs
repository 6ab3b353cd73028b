//! Finds and measures the values of one Parquet column in nested Arrow arrays.
//!
//! The functions that take a path require a batch that has passed [`check_batch`].

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int32Type};
use arrow_array::{Array, ArrayRef, ListArray, RecordBatch, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field, Schema};
use parquet::basic::Type as Physical;

use super::errors::internal_error;
use super::layout::{Layout, Leaf, unstorable_field_error};
use crate::common::{Error, ErrorKind};

/// The PLAIN encoding puts a length of this size before each string or binary value.
pub const LENGTH_BYTES: usize = 4;

/// Fails unless `batch` has the types of `schema`, and can be written without losing a value.
pub fn check_batch(batch: &RecordBatch, schema: &Schema, layout: &Layout) -> Result<(), Error> {
    let dictionary = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
    let has_types = batch.num_columns() == schema.fields().len()
        && (batch.columns().iter().zip(schema.fields())).all(|(column, field)| {
            column.data_type().equals_datatype(field.data_type())
                || (field.data_type() == &DataType::Utf8 && column.data_type() == &dictionary)
        });
    if !has_types {
        return Err(internal_error(
            "The rows to write do not have the table's schema.",
        ));
    }
    for field in &layout.omitted {
        let values = Values::at(batch, &field.path);
        if values.present_positions().next().is_some() {
            return Err(unstorable_field_error(&field.name));
        }
    }
    Ok(())
}

/// The values of one field in a batch, without the lists and structs around them.
pub struct Values {
    pub array: ArrayRef,
    /// Includes the values that are null because an enclosing struct is.
    nulls: Option<NullBuffer>,
    /// An upper bound for the number of definition levels that the values need.
    pub level_count: usize,
}

impl Values {
    pub fn at(batch: &RecordBatch, path: &[usize]) -> Self {
        let mut array = batch.column(path[0]).clone();
        let mut nulls = array.nulls().cloned();
        let mut level_count = array.len();
        for &position in &path[1..] {
            let (child, offsets) = child_of(&array, position);
            let child = match offsets {
                Some(offsets) => {
                    let start = offsets[0] as usize;
                    let length = offsets[offsets.len() - 1] as usize - start;
                    level_count += length;
                    nulls = None;
                    child.slice(start, length)
                }
                None => child.clone(),
            };
            nulls = NullBuffer::union(nulls.as_ref(), child.nulls());
            array = child;
        }
        Self {
            array,
            nulls,
            level_count,
        }
    }

    /// Returns the positions in `array` of the values that are not null.
    pub fn present_positions(&self) -> impl Iterator<Item = usize> {
        let nulls = self.nulls.as_ref();
        (0..self.array.len()).filter(move |&at| nulls.is_none_or(|nulls| nulls.is_valid(at)))
    }

    /// Returns an upper bound for the size of the values and their levels in the PLAIN encoding.
    /// The sizes of the slices of a batch add up to the size of that batch.
    pub fn plain_bytes(&self) -> usize {
        let array = &self.array;
        let span = |offsets: &[i32]| (offsets[offsets.len() - 1] - offsets[0]) as usize;
        let lengths = array.len() * LENGTH_BYTES;
        let value_bytes = match array.data_type() {
            DataType::Utf8 => lengths + span(array.as_string::<i32>().value_offsets()),
            DataType::Binary => lengths + span(array.as_binary::<i32>().value_offsets()),
            DataType::Dictionary(..) => {
                let dictionary = array.as_dictionary::<Int32Type>();
                let offsets = dictionary.values().as_string::<i32>().value_offsets();
                // The key of a null can have any value.
                let length_of = |key: &i32| {
                    let key = key.cast_unsigned() as usize;
                    offsets.get(key..key + 2).map_or(0, span)
                };
                let keys = dictionary.keys().values();
                lengths + keys.iter().map(length_of).sum::<usize>()
            }
            DataType::FixedSizeBinary(width) => array.len() * *width as usize,
            other => array.len() * other.primitive_width().unwrap_or(1),
        };
        value_bytes + self.level_count
    }

    /// Fails if a decimal is too large for the column's physical type. The `parquet` crate would
    /// drop its high bytes. An input can hold such a value if it has a wider physical type.
    pub fn check_decimal_width(&self, leaf: &Leaf) -> Result<(), Error> {
        let Some(decimals) = self.array.as_primitive_opt::<Decimal128Type>() else {
            return Ok(());
        };
        let sign_bit = stored_width(leaf).unwrap_or(size_of::<i128>()) * 8 - 1;
        let fits = |at| matches!(decimals.value(at) >> sign_bit.min(127), 0 | -1);
        if self.present_positions().all(fits) {
            return Ok(());
        }
        let message = format!(
            "A value in the column {} has more digits than the column's type allows.",
            leaf.column.path().string()
        );
        Err(Error::new(ErrorKind::WriteFailed, message)
            .with_hint("Increase the column's precision, or correct the value."))
    }
}

/// Returns the size of each stored value, or `None` for strings, binary values and booleans.
pub fn stored_width(leaf: &Leaf) -> Option<usize> {
    match leaf.column.physical_type() {
        Physical::INT32 | Physical::FLOAT => Some(4),
        Physical::INT64 | Physical::DOUBLE => Some(8),
        Physical::FIXED_LEN_BYTE_ARRAY => Some(leaf.column.type_length() as usize),
        _ => None,
    }
}

/// Returns an array with the type of [`Leaf::branch`], without copying any values. Each column of a
/// nested field can then be encoded on a thread of its own.
pub fn branch_of(batch: &RecordBatch, leaf: &Leaf) -> Result<ArrayRef, ArrowError> {
    reduce(batch.column(leaf.path[0]), &leaf.path[1..])
}

fn reduce(array: &ArrayRef, path: &[usize]) -> Result<ArrayRef, ArrowError> {
    let Some((&position, rest)) = path.split_first() else {
        return Ok(array.clone());
    };
    let (child, offsets) = child_of(array, position);
    let child = reduce(child, rest)?;
    // The encoder takes the nullability from the leaf's branch, and checks the values against it.
    let field = Arc::new(Field::new("child", child.data_type().clone(), true));
    let nulls = array.nulls().cloned();
    Ok(match offsets {
        Some(offsets) => Arc::new(ListArray::try_new(field, offsets.clone(), child, nulls)?),
        None => Arc::new(StructArray::try_new([field].into(), vec![child], nulls)?),
    })
}

/// Returns a child of a struct, a list or a map, and the offsets into it unless it is a struct's.
fn child_of(array: &ArrayRef, position: usize) -> (&ArrayRef, Option<&OffsetBuffer<i32>>) {
    if let Some(list) = array.as_list_opt::<i32>() {
        (list.values(), Some(list.offsets()))
    } else if let Some(map) = array.as_map_opt() {
        (map.entries().column(position), Some(map.offsets()))
    } else {
        (array.as_struct().column(position), None)
    }
}
