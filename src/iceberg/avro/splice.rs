//! Replaces selected fields of each record. The header, the schema, the codec and all other fields
//! stay as they are.

use std::ops::Range;

use super::container::Container;
use super::writer::Writer;
use super::{Value, scan_records};
use crate::iceberg::FormatError;

/// The new encoding of each selected field. An empty buffer leaves the field unchanged. An edit to
/// a null or absent field is ignored.
pub type Edits<const N: usize> = [Vec<u8>; N];

/// Returns a copy of `file` in which `edit` has replaced some of the `wanted` fields.
///
/// If `order` holds more than one range of record numbers, the records are buffered and written in
/// that order. Otherwise they keep their order.
pub fn splice<const N: usize>(
    file: &[u8],
    wanted: [&[i64]; N],
    order: &[Range<usize>],
    mut edit: impl FnMut([Value<'_>; N], &mut Edits<N>) -> Result<(), FormatError>,
) -> Result<Vec<u8>, FormatError> {
    let mut writer = Writer::with_header_of(&Container::open(file)?);
    let mut edits: Edits<N> = std::array::from_fn(|_| Vec::new());
    let mut spliced = Vec::new();
    let mut buffered = Vec::new();
    scan_records(file, wanted, |record, fields| {
        for buffer in &mut edits {
            buffer.clear();
        }
        edit(fields.map(|field| field.value), &mut edits)?;
        let mut slots: [usize; N] = std::array::from_fn(|slot| slot);
        slots.sort_unstable_by_key(|slot| fields[*slot].start);
        let mut copied = 0;
        spliced.clear();
        for slot in slots {
            if edits[slot].is_empty() || fields[slot].value == Value::Absent {
                continue;
            }
            spliced.extend_from_slice(&record[copied..fields[slot].start]);
            spliced.extend_from_slice(&edits[slot]);
            copied = fields[slot].end;
        }
        spliced.extend_from_slice(&record[copied..]);
        if order.len() > 1 {
            buffered.push(spliced.clone());
            return Ok(());
        }
        writer.push(&spliced)
    })?;
    for range in order {
        for record in buffered.get(range.clone()).unwrap_or_default() {
            writer.push(record)?;
        }
    }
    writer.finish()
}
