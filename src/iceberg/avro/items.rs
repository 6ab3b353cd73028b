//! Decodes and replaces the arrays and maps that a scan has selected.

use super::cursor::Cursor;
use super::{Value, encode};
use crate::iceberg::FormatError;

/// The type of the items in a selected array. Iceberg writes a map with integer keys as an array of
/// pairs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Integer,
    KeyAndInteger,
    KeyAndBytes,
}

/// An array that is still encoded, and is decoded on demand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Items<'a> {
    pub layout: Layout,
    pub(super) encoded: &'a [u8],
}

impl<'a> Items<'a> {
    /// Decodes the entries of a map.
    pub fn pairs(self) -> Result<Vec<(i64, Value<'a>)>, FormatError> {
        let mut cursor = Cursor(self.encoded);
        let mut pairs = Vec::new();
        loop {
            let count = cursor.integer()?;
            if count == 0 {
                break;
            }
            // A negative count is followed by the block's size in bytes.
            if count < 0 {
                cursor.skip_integer()?;
            }
            for _ in 0..count.unsigned_abs() {
                pairs.push(match (self.layout, cursor.integer()?) {
                    (Layout::KeyAndInteger, key) => (key, Value::Integer(cursor.integer()?)),
                    (Layout::KeyAndBytes, key) => (key, Value::Bytes(cursor.bytes()?)),
                    (Layout::Integer, _) => {
                        return Err(FormatError::damaged("it has a list instead of a map"));
                    }
                });
            }
        }
        Ok(pairs)
    }

    /// Appends the encoding of `pairs` to `out`. Fails unless their values have this map's type.
    pub fn replace(self, out: &mut Vec<u8>, pairs: &[(i64, Value<'_>)]) -> Result<(), FormatError> {
        let fits = |(_, value): &(i64, Value<'_>)| {
            matches!(
                (self.layout, value),
                (Layout::KeyAndInteger, Value::Integer(_)) | (Layout::KeyAndBytes, Value::Bytes(_))
            )
        };
        if !pairs.iter().all(fits) {
            return Err(FormatError::Unsupported(
                "a standard map field with values of an unexpected type".to_owned(),
            ));
        }
        encode::array(out, pairs, |out, (key, value)| {
            encode::integer(out, *key);
            match value {
                Value::Integer(number) => encode::integer(out, *number),
                Value::Bytes(bytes) => encode::bytes(out, bytes),
                Value::Absent | Value::Items(_) => {}
            }
        });
        Ok(())
    }
}
