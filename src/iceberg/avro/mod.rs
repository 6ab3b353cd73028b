//! Reads a few fields of an Avro file by Iceberg's field ids, and skips the rest without decoding it.

mod container;
mod cursor;
mod schema;
#[cfg(test)]
mod tests;

use self::container::Container;
use self::cursor::Cursor;
use self::schema::Step;
use super::FormatError;

/// A wanted field of one record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// Null, or not in the file's schema.
    Absent,
    Integer(i64),
    /// Bytes, or a string that is not yet checked to be UTF-8.
    Bytes(&'a [u8]),
}

impl std::fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Absent => formatter.write_str("null"),
            Self::Integer(number) => number.fmt(formatter),
            Self::Bytes(bytes) => bytes.escape_ascii().fmt(formatter),
        }
    }
}

/// Calls `visit` for each record with the `wanted` fields, each named by the field ids from the root down to it.
pub fn scan<const N: usize>(
    file: &[u8],
    wanted: [&[i64]; N],
    mut visit: impl FnMut([Value<'_>; N]) -> Result<(), FormatError>,
) -> Result<(), FormatError> {
    let mut container = Container::open(file)?;
    let steps = schema::compile(container.schema(), &wanted)?;
    while let Some((records, block)) = container.next_block()? {
        let mut cursor = Cursor(block);
        // Bounds the loop, even for a schema whose records take no bytes.
        if records > block.len() {
            return Err(FormatError::damaged("an Avro block counts more records than it can hold"));
        }
        for _ in 0..records {
            let mut values = [Value::Absent; N];
            walk(&steps, &mut cursor, &mut values)?;
            visit(values)?;
        }
        if !cursor.0.is_empty() {
            return Err(FormatError::damaged("an Avro block holds more than the records that it counts"));
        }
    }
    Ok(())
}

fn walk<'a>(steps: &[Step], cursor: &mut Cursor<'a>, values: &mut [Value<'a>]) -> Result<(), FormatError> {
    for step in steps {
        match step {
            Step::SkipFixed(size) => _ = cursor.take(*size)?,
            Step::SkipInteger => cursor.skip_integer()?,
            Step::SkipBytes => _ = cursor.bytes()?,
            Step::ReadInteger(slot) => values[*slot] = Value::Integer(cursor.integer()?),
            Step::ReadBytes(slot) => values[*slot] = Value::Bytes(cursor.bytes()?),
            Step::Union(branches) => {
                let branch = branches.get(cursor.length()?);
                walk(branch.ok_or_else(|| FormatError::damaged("an Avro union has no such branch"))?, cursor, values)?;
            }
            Step::SkipBlocks(item) => loop {
                match cursor.integer()? {
                    0 => break,
                    // A negative count is followed by the block's size in bytes.
                    ..0 => _ = cursor.bytes()?,
                    // Any step takes at least a byte, so only items without steps could spin.
                    _ if item.is_empty() => {}
                    count => (0..count).try_for_each(|_| walk(item, cursor, values))?,
                }
            },
        }
    }
    Ok(())
}
