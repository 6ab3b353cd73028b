//! The conversions of a single value that depend on its column's type.

mod text;

use std::iter::repeat_n;
use std::sync::Arc;

use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
    Time64MicrosecondType, TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, FixedSizeBinaryArray, PrimitiveArray,
    StringArray,
};
use arrow_schema::DataType;
use arrow_schema::TimeUnit::{Microsecond, Nanosecond};

use super::arrays::arrow_error;
use super::schema::Type;
use super::value::Value;
use crate::common::{Error, ErrorKind};

impl Value {
    /// Returns an array of the type's Arrow type, which has this value in each of `rows` rows.
    pub fn repeat(&self, value_type: &Type, rows: usize) -> Result<ArrayRef, Error> {
        let data_type = value_type.to_arrow();
        let check_size = |length: usize| {
            if i32::try_from(length.saturating_mul(rows)).is_ok() {
                return Ok(());
            }
            let message = format!("A value of {length} bytes is too long to repeat {rows} times.");
            Err(Error::new(ErrorKind::LimitExceeded, message))
        };
        Ok(match (self, &data_type) {
            (Self::Boolean(value), DataType::Boolean) => {
                Arc::new(BooleanArray::from(vec![*value; rows]))
            }
            (Self::Int(value), DataType::Int32) => repeat::<Int32Type>(*value, rows, data_type),
            (Self::Int(value), DataType::Date32) => repeat::<Date32Type>(*value, rows, data_type),
            (Self::Long(value), DataType::Int64) => repeat::<Int64Type>(*value, rows, data_type),
            (Self::Long(value), DataType::Time64(Microsecond)) => {
                repeat::<Time64MicrosecondType>(*value, rows, data_type)
            }
            (Self::Long(value), DataType::Timestamp(Microsecond, _)) => {
                repeat::<TimestampMicrosecondType>(*value, rows, data_type)
            }
            (Self::Long(value), DataType::Timestamp(Nanosecond, _)) => {
                repeat::<TimestampNanosecondType>(*value, rows, data_type)
            }
            (Self::Float(value), DataType::Float32) => {
                repeat::<Float32Type>(*value, rows, data_type)
            }
            (Self::Double(value), DataType::Float64) => {
                repeat::<Float64Type>(*value, rows, data_type)
            }
            (Self::Decimal(value), DataType::Decimal128(..)) => {
                repeat::<Decimal128Type>(*value, rows, data_type)
            }
            (Self::String(value), DataType::Utf8) => {
                check_size(value.len())?;
                Arc::new(StringArray::from_iter_values(repeat_n(value, rows)))
            }
            (Self::Bytes(value), DataType::Binary) => {
                check_size(value.len())?;
                Arc::new(BinaryArray::from_iter_values(repeat_n(value, rows)))
            }
            (Self::Bytes(value), DataType::FixedSizeBinary(length))
                if usize::try_from(*length) == Ok(value.len()) =>
            {
                check_size(value.len())?;
                let values = repeat_n(Some(value), rows);
                let array = FixedSizeBinaryArray::try_from_sparse_iter_with_size(values, *length);
                Arc::new(array.map_err(arrow_error)?)
            }
            _ => {
                return Err(Error::new(
                    ErrorKind::UnsupportedTable,
                    format!(
                        "A partition value or a default is not of its column's type, {data_type}."
                    ),
                ));
            }
        })
    }

    /// Parses text as a value of this type: `true`, `-1.50`, `2026-01-31`, `22:31:08.123456`, a
    /// timestamp with `T` or a space and an optional offset, a UUID, or hexadecimal bytes.
    /// Returns `None` unless the type can hold the value exactly, except that a float or a double
    /// is rounded to the nearest one.
    ///
    /// A number may have an exponent, and a float may be `NaN` or `Infinity`. A date stands for
    /// the timestamp at which it starts. A timestamp without an offset is in UTC.
    pub fn parse(text: &str, value_type: &Type) -> Option<Self> {
        text::parse(text, value_type)
    }
}

fn repeat<T: ArrowPrimitiveType>(value: T::Native, rows: usize, data_type: DataType) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::from_value(value, rows).with_data_type(data_type))
}
