//! A single value of a primitive type, such as a partition value, a bound or a default.

mod parse;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::iter::repeat_n;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
    Time64MicrosecondType, TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, FixedSizeBinaryArray,
    PrimitiveArray, StringArray,
};
use arrow_schema::DataType;
use arrow_schema::TimeUnit::{Microsecond, Nanosecond};

use super::arrays::{arrow_error, internal_error, without_dictionary};
use super::schema::Type;
use crate::common::{Error, ErrorKind};

/// A value in its physical form. Its [`Type`] says what it means.
///
/// Values are ordered as Iceberg orders them: -0 is below 0, and all NaNs are equal and above
/// infinity. Strings and bytes compare as unsigned bytes.
#[derive(Clone, Debug)]
pub enum Value {
    Boolean(bool),
    /// An `int`, or a date in days.
    Int(i32),
    /// A `long`, a time or a timestamp.
    Long(i64),
    Float(f32),
    Double(f64),
    /// The unscaled value of a decimal.
    Decimal(i128),
    String(String),
    /// A binary or fixed value, or a UUID.
    Bytes(Vec<u8>),
}

/// One value for each field of a partition spec.
pub type Partition = Vec<Option<Value>>;

impl Value {
    /// Returns the value in `row` of an array of a primitive type, or `None` if it is null.
    pub fn from_array(array: &dyn Array, row: usize) -> Result<Option<Self>, Error> {
        if row >= array.len() {
            return Err(internal_error(format!("A column has no row {row}.")));
        }
        if array.is_null(row) {
            return Ok(None);
        }
        Ok(Some(match array.data_type() {
            DataType::Null => return Ok(None),
            DataType::Boolean => Self::Boolean(array.as_boolean().value(row)),
            DataType::Int32 => Self::Int(array.as_primitive::<Int32Type>().value(row)),
            DataType::Date32 => Self::Int(array.as_primitive::<Date32Type>().value(row)),
            DataType::Int64 => Self::Long(array.as_primitive::<Int64Type>().value(row)),
            DataType::Time64(Microsecond) => {
                Self::Long(array.as_primitive::<Time64MicrosecondType>().value(row))
            }
            DataType::Timestamp(Microsecond, _) => {
                Self::Long(array.as_primitive::<TimestampMicrosecondType>().value(row))
            }
            DataType::Timestamp(Nanosecond, _) => {
                Self::Long(array.as_primitive::<TimestampNanosecondType>().value(row))
            }
            DataType::Float32 => Self::Float(array.as_primitive::<Float32Type>().value(row)),
            DataType::Float64 => Self::Double(array.as_primitive::<Float64Type>().value(row)),
            DataType::Decimal128(..) => {
                Self::Decimal(array.as_primitive::<Decimal128Type>().value(row))
            }
            DataType::Utf8 => Self::String(array.as_string::<i32>().value(row).to_owned()),
            DataType::Binary => Self::Bytes(array.as_binary::<i32>().value(row).to_vec()),
            DataType::FixedSizeBinary(_) => {
                Self::Bytes(array.as_fixed_size_binary().value(row).to_vec())
            }
            DataType::Dictionary(..) => {
                return Self::from_array(&without_dictionary(array.slice(row, 1))?, 0);
            }
            other => {
                return Err(internal_error(format!(
                    "The type {other} is not primitive."
                )));
            }
        }))
    }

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

    /// Returns Iceberg's binary single-value serialisation, which bounds use.
    pub fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Boolean(value) => vec![u8::from(*value)],
            Self::Int(value) => value.to_le_bytes().to_vec(),
            Self::Long(value) => value.to_le_bytes().to_vec(),
            Self::Float(value) => value.to_le_bytes().to_vec(),
            Self::Double(value) => value.to_le_bytes().to_vec(),
            Self::Decimal(value) => without_sign_extension(&value.to_be_bytes()).to_vec(),
            Self::String(value) => value.as_bytes().to_vec(),
            Self::Bytes(value) => value.clone(),
        }
    }

    /// Parses text as a value of this type: `true`, `-1.50`, `2026-01-31`, `22:31:08.123456`, a
    /// timestamp with `T` or a space and an optional offset, a UUID, or hexadecimal bytes.
    /// Returns `None` unless the type can hold the value exactly, except that a float or a double
    /// is rounded to the nearest one.
    ///
    /// A number may have an exponent, and a float may be `NaN` or `Infinity`. A date stands for
    /// the timestamp at which it starts. A timestamp without an offset is in UTC.
    pub fn parse(text: &str, value_type: &Type) -> Option<Self> {
        parse::parse(text, value_type)
    }

    fn order_key(&self) -> OrderKey<'_> {
        match self {
            Self::Boolean(value) => OrderKey::Boolean(*value),
            Self::Int(value) => OrderKey::Int(*value),
            Self::Long(value) => OrderKey::Long(*value),
            Self::Float(value) => OrderKey::Float(ordered_float_bits(*value)),
            Self::Double(value) => OrderKey::Double(ordered_double_bits(*value)),
            Self::Decimal(value) => OrderKey::Decimal(*value),
            Self::String(value) => OrderKey::String(value),
            Self::Bytes(value) => OrderKey::Bytes(value),
        }
    }
}

/// A form of a value whose derived order and hash are the ones that Iceberg needs.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
enum OrderKey<'a> {
    Boolean(bool),
    Int(i32),
    Long(i64),
    Float(u32),
    Double(u64),
    Decimal(i128),
    String(&'a str),
    Bytes(&'a [u8]),
}

/// Returns a number that is ordered as Iceberg orders the float.
pub fn ordered_float_bits(value: f32) -> u32 {
    if value.is_nan() {
        u32::MAX
    } else if value.is_sign_negative() {
        !value.to_bits()
    } else {
        (-value).to_bits()
    }
}

/// Returns a number that is ordered as Iceberg orders the double.
pub fn ordered_double_bits(value: f64) -> u64 {
    if value.is_nan() {
        u64::MAX
    } else if value.is_sign_negative() {
        !value.to_bits()
    } else {
        (-value).to_bits()
    }
}

/// Returns the shortest form of a big-endian two's complement number.
pub fn without_sign_extension(mut bytes: &[u8]) -> &[u8] {
    while let [0x00, 0x00..=0x7f, ..] | [0xff, 0x80..=0xff, ..] = bytes {
        bytes = &bytes[1..];
    }
    bytes
}

fn repeat<T: ArrowPrimitiveType>(value: T::Native, rows: usize, data_type: DataType) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::from_value(value, rows).with_data_type(data_type))
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        self.order_key().cmp(&other.order_key())
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.order_key().hash(state);
    }
}
