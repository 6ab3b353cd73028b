//! Reads or replaces a few fields of an Avro file by Iceberg's field ids, and skips the rest without decoding it.

mod container;
mod cursor;
pub mod encode;
mod items;
mod schema;
mod splice;
#[cfg(test)]
mod tests;

use self::container::Container;
use self::cursor::Cursor;
pub use self::items::{Items, Layout};
use self::schema::{Fixed, Step};
pub use self::splice::splice;
use super::FormatError;
use crate::common::limits::Limit;

/// A wanted field of one record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// Null, or not in the file's schema.
    Absent,
    Integer(i64),
    /// Bytes, or a string that is not yet checked to be UTF-8.
    Bytes(&'a [u8]),
    Items(Items<'a>),
}

/// A wanted field, and where its encoding lies in its record.
#[derive(Clone, Copy)]
struct Field<'a> {
    value: Value<'a>,
    start: usize,
    end: usize,
}

const ABSENT: Field<'static> = Field {
    value: Value::Absent,
    start: 0,
    end: 0,
};

impl std::fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Absent => formatter.write_str("null"),
            Self::Integer(number) => number.fmt(formatter),
            Self::Bytes(bytes) => bytes.escape_ascii().fmt(formatter),
            Self::Items(_) => formatter.write_str("a list"),
        }
    }
}

pub fn check_records(file: &[u8], limit: Limit) -> Result<(), FormatError> {
    Ok(limit.check(Container::open(file)?.count_records())?)
}

/// Calls `visit` for each record with the `wanted` fields, each named by the field ids from the root down to it.
pub fn scan<const N: usize>(
    file: &[u8],
    wanted: [&[i64]; N],
    mut visit: impl FnMut([Value<'_>; N]) -> Result<(), FormatError>,
) -> Result<(), FormatError> {
    each_record(file, wanted, |_, fields| {
        visit(fields.map(|field| field.value))
    })
}

/// As [`scan`], for fields that only a table's metadata knows. A boolean, a float or a fixed comes as its bytes.
pub fn scan_any(
    file: &[u8],
    wanted: &[&[i64]],
    mut visit: impl FnMut(&[Value<'_>]) -> Result<(), FormatError>,
) -> Result<(), FormatError> {
    let container = Container::open(file)?;
    let steps = schema::compile(container.schema(), wanted, Fixed::AsBytes)?;
    for_each_start(container, |cursor| {
        let (from, mut fields) = (cursor.0, vec![ABSENT; wanted.len()]);
        walk(&steps, cursor, from, &mut fields)?;
        visit(
            &fields
                .into_iter()
                .map(|field| field.value)
                .collect::<Vec<_>>(),
        )
    })
}

fn each_record<const N: usize>(
    file: &[u8],
    wanted: [&[i64]; N],
    mut visit: impl FnMut(&[u8], [Field<'_>; N]) -> Result<(), FormatError>,
) -> Result<(), FormatError> {
    let container = Container::open(file)?;
    let steps = schema::compile(container.schema(), &wanted, Fixed::Refused)?;
    for_each_start(container, |cursor| {
        let (from, mut fields) = (cursor.0, [ABSENT; N]);
        walk(&steps, cursor, from, &mut fields)?;
        visit(&from[..from.len() - cursor.0.len()], fields)
    })
}

/// `pass` gets the cursor at the start of each record, and leaves it at its end.
fn for_each_start(
    mut container: Container<'_>,
    mut pass: impl FnMut(&mut Cursor<'_>) -> Result<(), FormatError>,
) -> Result<(), FormatError> {
    while let Some((records, block)) = container.next_block()? {
        let mut cursor = Cursor(block);
        // Bounds the loop, even for a schema whose records take no bytes.
        if records > block.len() {
            return Err(FormatError::damaged(
                "an Avro block counts more records than it can hold",
            ));
        }
        (0..records).try_for_each(|_| pass(&mut cursor))?;
        if !cursor.0.is_empty() {
            return Err(FormatError::damaged(
                "an Avro block holds more than the records that it counts",
            ));
        }
    }
    Ok(())
}

/// `from` is what the cursor held at the start of the record.
fn walk<'a>(
    steps: &[Step],
    cursor: &mut Cursor<'a>,
    from: &'a [u8],
    fields: &mut [Field<'a>],
) -> Result<(), FormatError> {
    for step in steps {
        let start = from.len() - cursor.0.len();
        let field = |value, cursor: &Cursor<'_>| Field {
            value,
            start,
            end: from.len() - cursor.0.len(),
        };
        match step {
            Step::SkipFixed(size) => _ = cursor.take(*size)?,
            Step::SkipInteger => cursor.skip_integer()?,
            Step::SkipBytes => _ = cursor.bytes()?,
            Step::ReadInteger(slot) => {
                fields[*slot] = field(Value::Integer(cursor.integer()?), cursor)
            }
            Step::ReadBytes(slot) => fields[*slot] = field(Value::Bytes(cursor.bytes()?), cursor),
            Step::ReadFixed(slot, size) => {
                fields[*slot] = field(Value::Bytes(cursor.take(*size)?), cursor)
            }
            Step::ReadItems(slot, layout, skip) => {
                walk(skip, cursor, from, fields)?;
                let encoded = &from[start..from.len() - cursor.0.len()];
                fields[*slot] = field(
                    Value::Items(Items {
                        layout: *layout,
                        encoded,
                    }),
                    cursor,
                );
            }
            Step::Union(branches) => {
                let branch = branches.get(cursor.length()?);
                let branch = branch
                    .ok_or_else(|| FormatError::damaged("an Avro union has no such branch"))?;
                walk(branch, cursor, from, fields)?;
            }
            Step::SkipBlocks(item) => loop {
                match cursor.integer()? {
                    0 => break,
                    // A negative count is followed by the block's size in bytes.
                    ..0 => _ = cursor.bytes()?,
                    // Any step takes at least a byte, so only items without steps could spin.
                    _ if item.is_empty() => {}
                    count => match item[..] {
                        // The two shapes of column statistics, which are most of a manifest.
                        [Step::SkipInteger, Step::SkipInteger] => {
                            cursor.skip_integers(2 * count.unsigned_abs())?
                        }
                        [Step::SkipInteger, Step::SkipBytes] => {
                            (0..count).try_for_each(|_| cursor.skip_key_and_bytes())?
                        }
                        _ => (0..count).try_for_each(|_| walk(item, cursor, from, fields))?,
                    },
                }
            },
        }
    }
    Ok(())
}
