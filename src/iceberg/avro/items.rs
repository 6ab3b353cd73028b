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
    /// Any other type, such as a pair with a nullable value. A `Scanner` can read such items.
    Other,
}

/// An array that is still encoded, and is decoded on demand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Items<'a> {
    pub layout: Layout,
    pub encoded: &'a [u8],
}

fn unexpected_type() -> FormatError {
    FormatError::Unsupported("a standard list or map field of an unexpected type".to_owned())
}

impl<'a> Items<'a> {
    /// Calls `read_item` with the cursor at the start of each item. It must consume that item.
    pub(super) fn for_each(
        self,
        mut read_item: impl FnMut(&mut Cursor<'a>) -> Result<(), FormatError>,
    ) -> Result<(), FormatError> {
        let mut cursor = Cursor(self.encoded);
        loop {
            let count = cursor.integer()?;
            if count == 0 {
                return Ok(());
            }
            // A negative count is followed by the block's size in bytes.
            if count < 0 {
                cursor.skip_integer()?;
            }
            // This check bounds the loop below, even for items that take no bytes.
            if count.unsigned_abs() > cursor.0.len() as u64 {
                return Err(FormatError::damaged(
                    "an Avro array counts more items than it can hold",
                ));
            }
            for _ in 0..count.unsigned_abs() {
                read_item(&mut cursor)?;
            }
        }
    }

    /// Decodes the entries of a map.
    pub fn pairs(self) -> Result<Vec<(i64, Value<'a>)>, FormatError> {
        let mut pairs = Vec::new();
        self.for_each(|cursor| {
            pairs.push(match self.layout {
                Layout::KeyAndInteger => (cursor.integer()?, Value::Integer(cursor.integer()?)),
                Layout::KeyAndBytes => (cursor.integer()?, Value::Bytes(cursor.bytes()?)),
                Layout::Integer => {
                    return Err(FormatError::damaged("it has a list instead of a map"));
                }
                Layout::Other => return Err(unexpected_type()),
            });
            Ok(())
        })?;
        Ok(pairs)
    }

    /// Decodes a list of integers.
    pub fn integers(self) -> Result<Vec<i64>, FormatError> {
        if self.layout != Layout::Integer {
            return Err(unexpected_type());
        }
        let mut integers = Vec::new();
        self.for_each(|cursor| {
            integers.push(cursor.integer()?);
            Ok(())
        })?;
        Ok(integers)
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
