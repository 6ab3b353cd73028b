//! Sorts one batch by the keys of its rows. A run carries those keys in an extra, last column.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, BinaryArray, RecordBatch, UInt32Array};
use arrow_schema::{DataType, Field, SchemaBuilder, SortOptions};
use arrow_select::take::take;

use super::encoding::{encode, prefix};
use super::z_order::Curve;
use crate::common::Error;
use crate::data::arrays::{arrow_error, internal_error};
use crate::data::transform::Term;

/// An entry to sort is a `u128` with this many bytes of a key, followed by the index of its row.
const ENTRY_KEY_BYTES: usize = size_of::<u128>() - size_of::<u32>();

pub enum KeyPart {
    Term(Term, SortOptions),
    Curve(Curve),
}

pub struct Key {
    pub parts: Vec<KeyPart>,
}

impl Key {
    /// Returns the rows in order, with their keys in an extra column.
    pub fn sort(&self, batch: RecordBatch) -> Result<RecordBatch, Error> {
        let mut parts = Vec::new();
        for part in &self.parts {
            parts.push(match part {
                KeyPart::Term(term, options) => (term.evaluate(&batch)?, *options),
                KeyPart::Curve(curve) => (curve.positions(&batch)?, SortOptions::default()),
            });
        }
        let keys = encode(parts)?;
        let order = sorted_indices(&keys);
        let (schema, mut columns, _) = batch.into_parts();
        let mut schema = SchemaBuilder::from(schema.as_ref());
        schema.push(Field::new("key", DataType::Binary, false));
        columns.push(Arc::new(keys));
        for column in &mut columns {
            *column = take(column, &order, None).map_err(arrow_error)?;
        }
        RecordBatch::try_new(Arc::new(schema.finish()), columns).map_err(arrow_error)
    }
}

/// Returns the keys of a batch that [`Key::sort`] has returned.
pub fn keys_of(run: &RecordBatch) -> Result<&BinaryArray, Error> {
    let keys = run.columns().last().and_then(|keys| keys.as_binary_opt());
    keys.ok_or_else(|| internal_error("Sorted rows have no keys."))
}

/// Sorts plain numbers that hold the first bytes in which the keys differ. Each group of rows that
/// tie is then sorted in the same way by its next bytes. Rows with equal keys keep their order,
/// because the lowest bits of each number are the index.
fn sorted_indices(keys: &BinaryArray) -> UInt32Array {
    let index = |entry: u128| entry as u32;
    let key_from = |entry, offset| {
        keys.value(index(entry) as usize)
            .get(offset..)
            .unwrap_or_default()
    };
    let mut entries: Vec<u128> = (0..keys.len() as u128).collect();
    let mut groups = vec![(entries.as_mut_slice(), 0)];
    while let Some((group, offset)) = groups.pop() {
        let Some((first, others)) = group.split_first() else {
            continue;
        };
        let first: &[u8] = key_from(*first, offset);
        let mut shared = first.len();
        for entry in others {
            let pairs = first[..shared].iter().zip(key_from(*entry, offset));
            shared = pairs.take_while(|(left, right)| left == right).count();
        }
        if shared == first.len() {
            continue;
        }
        let offset = offset + shared;
        for entry in group.iter_mut() {
            let bytes = prefix(key_from(*entry, offset)) >> u32::BITS;
            *entry = bytes << u32::BITS | u128::from(index(*entry));
        }
        group.sort_unstable();
        for tie in group.chunk_by_mut(|left, right| left >> u32::BITS == right >> u32::BITS) {
            if tie.len() > 1 {
                groups.push((tie, offset + ENTRY_KEY_BYTES));
            }
        }
    }
    UInt32Array::from_iter_values(entries.into_iter().map(index))
}
