//! Decodes and replaces the arrays and maps that a scan has passed over.

use super::cursor::Cursor;
use super::{Value, encode};
use crate::iceberg::FormatError;

/// What each item of a wanted array holds. Iceberg writes a map with integer keys as an array of pairs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Integer,
    KeyAndInteger,
    KeyAndBytes,
}

/// An array that has been passed over, and is decoded only if someone asks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Items<'a> {
    pub layout: Layout,
    pub(super) encoded: &'a [u8],
}

impl<'a> Items<'a> {
    /// The entries of a map.
    pub fn pairs(self) -> Result<Vec<(i64, Value<'a>)>, FormatError> {
        let (mut cursor, mut pairs) = (Cursor(self.encoded), Vec::new());
        while let count @ (..=-1 | 1..) = cursor.integer()? {
            if count < 0 {
                cursor.skip_integer()?;
            }
            for _ in 0..count.unsigned_abs() {
                pairs.push(match (self.layout, cursor.integer()?) {
                    (Layout::KeyAndInteger, key) => (key, Value::Integer(cursor.integer()?)),
                    (Layout::KeyAndBytes, key) => (key, Value::Bytes(cursor.bytes()?)),
                    (Layout::Integer, _) => {
                        return Err(FormatError::damaged("it has a list in place of a map"));
                    }
                });
            }
        }
        Ok(pairs)
    }

    /// Encodes `pairs` in place of this map.
    pub fn replace(self, out: &mut Vec<u8>, pairs: &[(i64, Value<'_>)]) -> Result<(), FormatError> {
        let fits = |(_, value): &(i64, Value<'_>)| {
            matches!(
                (self.layout, value),
                (Layout::KeyAndInteger, Value::Integer(_)) | (Layout::KeyAndBytes, Value::Bytes(_))
            )
        };
        if !pairs.iter().all(fits) {
            return Err(FormatError::Unsupported(
                "a known map with values of another type".to_owned(),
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
