//! The transforms that derive partition values and sort keys from a column.

use arrow_array::ArrayRef;

use super::schema::{Column, Type};
use super::value::Value;
use crate::common::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    Identity,
    Bucket(u32),
    Truncate(u32),
    Year,
    Month,
    Day,
    Hour,
    Void,
}

/// A transform of one column.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub column: Column,
    pub transform: Transform,
}

impl Transform {
    /// Parses a name such as `bucket[16]`. Returns `None` for a transform that we do not know.
    pub fn parse(name: &str) -> Option<Self> {
        todo!("sort")
    }

    /// Returns the type of the results, or `None` if the transform does not apply to `source`.
    pub fn result_type(self, source: &Type) -> Option<Type> {
        todo!("sort")
    }

    /// Formats a result as it appears in the name of a partition's folder, before escaping.
    pub fn display(self, result: Option<&Value>, result_type: &Type) -> String {
        todo!("sort")
    }
}

impl Term {
    /// Returns the transformed value for each row.
    pub fn evaluate(&self, batch: &arrow_array::RecordBatch) -> Result<ArrayRef, Error> {
        todo!("sort")
    }
}

/// Returns the 32-bit Murmur3 hash for x86, with the seed 0.
pub fn murmur3(bytes: &[u8]) -> i32 {
    todo!("sort")
}
