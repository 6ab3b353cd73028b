//! Reads or replaces selected fields of an Avro file, and skips the others without decoding them.
//!
//! Fields are selected by Iceberg's field ids. The file's own schema is compiled into a list of
//! steps, which are then run once for each record. This is the hot path of every scan.

mod container;
mod cursor;
pub mod encode;
mod items;
mod scanner;
mod schema;
mod splice;
#[cfg(test)]
mod tests;
mod writer;

pub use self::container::Codec;
use self::container::Container;
use self::cursor::Cursor;
pub use self::items::{Items, Layout};
pub use self::scanner::{FieldSchema, Scanner, record_fields};
pub use self::schema::parse_schema;
use self::schema::{Fixed, Step};
pub use self::splice::splice;
pub use self::writer::{BLOCK_BYTES, BlockEncoder, Framing, Writer};
use super::FormatError;
use crate::common::limits::Limit;

/// The value of a selected field in one record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// The field is null, or is not in the file's schema.
    Absent,
    Integer(i64),
    /// The field holds bytes or a string. A string has not been checked to be UTF-8.
    Bytes(&'a [u8]),
    Items(Items<'a>),
}

/// A selected field, and the range of bytes that encodes it within its record.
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

/// Fails if the file's block headers count more records than `limit` allows.
pub fn check_records(file: &[u8], limit: Limit) -> Result<(), FormatError> {
    Ok(limit.check(Container::open(file)?.count_records())?)
}

/// Calls `visit` for each record, with the values of the `wanted` fields. Each field is given as
/// the path of field ids from the root of the schema.
pub fn scan<const N: usize>(
    file: &[u8],
    wanted: [&[i64]; N],
    mut visit: impl FnMut([Value<'_>; N]) -> Result<(), FormatError>,
) -> Result<(), FormatError> {
    scan_records(file, wanted, |_, fields| {
        visit(fields.map(|field| field.value))
    })
}

/// Does what [`scan`] does for fields that are known only at run time, such as partition fields. A
/// boolean, float, double or fixed value is returned as its encoded bytes.
pub fn scan_dynamic(
    file: &[u8],
    wanted: &[&[i64]],
    visit: impl FnMut(&[Value<'_>]) -> Result<(), FormatError>,
) -> Result<(), FormatError> {
    Scanner::new(&parse_schema(schema_text(file)?)?, wanted)?.scan(file, visit)
}

/// Returns the schema in the file's header.
pub fn schema_text(file: &[u8]) -> Result<&[u8], FormatError> {
    Ok(Container::open(file)?.schema())
}

/// Returns the value that the metadata in the file's header has for `key`.
pub fn header_value<'a>(file: &'a [u8], key: &str) -> Result<Option<&'a [u8]>, FormatError> {
    Ok(Container::open(file)?.metadata(key))
}

/// Calls `visit` with the bytes of each record and with its `wanted` fields.
fn scan_records<const N: usize>(
    file: &[u8],
    wanted: [&[i64]; N],
    mut visit: impl FnMut(&[u8], [Field<'_>; N]) -> Result<(), FormatError>,
) -> Result<(), FormatError> {
    let container = Container::open(file)?;
    let steps = schema::compile(&parse_schema(container.schema())?, &wanted, Fixed::Rejected)?;
    visit_records(container, |cursor| {
        let record_start = cursor.0;
        let mut fields = [ABSENT; N];
        run_steps(&steps, cursor, record_start, &mut fields)?;
        visit(&record_start[..record_start.len() - cursor.0.len()], fields)
    })
}

/// Calls `read_record` with the cursor at the start of each record. It must leave the cursor at the
/// end of that record.
fn visit_records(
    mut container: Container<'_>,
    mut read_record: impl FnMut(&mut Cursor<'_>) -> Result<(), FormatError>,
) -> Result<(), FormatError> {
    while let Some((records, block)) = container.next_block()? {
        let mut cursor = Cursor(block);
        // This check bounds the loop below, even for a schema whose records take no bytes.
        if records > block.len() {
            return Err(FormatError::damaged(
                "an Avro block counts more records than it can hold",
            ));
        }
        for _ in 0..records {
            read_record(&mut cursor)?;
        }
        if !cursor.0.is_empty() {
            return Err(FormatError::damaged(
                "an Avro block holds more than the records that it counts",
            ));
        }
    }
    Ok(())
}

/// Advances the cursor over one value, and stores the selected fields in `fields`. `record_start`
/// is what the cursor held at the start of the record. Field offsets are relative to it.
fn run_steps<'a>(
    steps: &[Step],
    cursor: &mut Cursor<'a>,
    record_start: &'a [u8],
    fields: &mut [Field<'a>],
) -> Result<(), FormatError> {
    for step in steps {
        let start = record_start.len() - cursor.0.len();
        let field = |value, cursor: &Cursor<'_>| Field {
            value,
            start,
            end: record_start.len() - cursor.0.len(),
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
                run_steps(skip, cursor, record_start, fields)?;
                let encoded = &record_start[start..record_start.len() - cursor.0.len()];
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
                run_steps(branch, cursor, record_start, fields)?;
            }
            Step::SkipBlocks(item) => loop {
                match cursor.integer()? {
                    0 => break,
                    // A negative count is followed by the block's size in bytes.
                    ..0 => _ = cursor.bytes()?,
                    // Every step consumes a byte, so the input bounds the loops below. Items
                    // without steps consume nothing, and must not be looped over.
                    _ if item.is_empty() => {}
                    count => match item[..] {
                        // These two cases are the column metrics, which are most of a manifest.
                        [Step::SkipInteger, Step::SkipInteger] => {
                            cursor.skip_integers(2 * count.unsigned_abs())?
                        }
                        [Step::SkipInteger, Step::SkipBytes] => {
                            (0..count).try_for_each(|_| cursor.skip_key_and_bytes())?
                        }
                        _ => (0..count)
                            .try_for_each(|_| run_steps(item, cursor, record_start, fields))?,
                    },
                }
            },
        }
    }
    Ok(())
}
