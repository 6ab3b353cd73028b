//! A single value of a primitive type, such as a partition value, a bound or a default.

#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
    Time64MicrosecondType, TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_schema::DataType;
use arrow_schema::TimeUnit::{Microsecond, Nanosecond};

use super::arrays::{internal_error, without_dictionary};
use crate::common::Error;

/// A value in its physical form. Its column's type says what it means.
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
