//! A single value of a primitive type, such as a partition value, a bound or a default.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use arrow_array::{Array, ArrayRef};
use serde::{Deserialize, Serialize};

use super::schema::Type;
use crate::common::Error;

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
        todo!("sort")
    }

    /// Returns an array of the type's Arrow type, which has this value in each of `rows` rows.
    pub fn repeat(&self, value_type: &Type, rows: usize) -> Result<ArrayRef, Error> {
        todo!("sort")
    }

    /// Returns Iceberg's binary single-value serialisation, which bounds use.
    pub fn to_bytes(&self) -> Vec<u8> {
        todo!("sort")
    }

    /// Parses text as a value of this type: `true`, `-1.50`, `2026-01-31`, `22:31:08.123456`, a
    /// timestamp with `T` or a space and an optional offset, a UUID, or hexadecimal bytes.
    /// Returns `None` unless the type can hold the value exactly.
    pub fn parse(text: &str, value_type: &Type) -> Option<Self> {
        todo!("sort")
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        todo!("sort")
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
        todo!("sort")
    }
}
