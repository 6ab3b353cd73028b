//! Places rows on a Z-order curve, by the rank that each of their values has in a sample.
//!
//! Interleaving the bits of the values themselves clusters only by the column whose values differ
//! in the highest bit. A long and an int that hold the same numbers, or a timestamp and a string
//! with a common prefix, would be sorted by one column alone. Ranks are spread evenly whatever the
//! type, range and skew of a column, so every column has the same weight.

use std::hint::select_unpredictable;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BinaryArray, FixedSizeBinaryArray, RecordBatch, UInt32Array};
use arrow_schema::SortOptions;
use arrow_select::take::take;

use super::encoding::{encode, prefix};
use crate::common::Error;
use crate::data::arrays::{arrow_error, internal_error};
use crate::data::schema::Column;
use crate::data::transform::murmur3;

/// Values have the same rank if this many bytes of their keys are equal.
const MAX_KEY_BYTES: usize = 256;
const MIN_SAMPLE_ROWS: usize = 256;
const MAX_SAMPLE_ROWS: usize = 8192;

type Rank = u16;

/// A uniform sample of all rows. It holds those whose row number has a hash of at most `threshold`,
/// so the same input always has the same sample.
pub struct Sample {
    columns: Vec<Column>,
    capacity: usize,
    rows_seen: u64,
    threshold: u32,
    rows: Vec<SampledRow>,
}

struct SampledRow {
    hash: u32,
    /// One key for each column.
    keys: Vec<Vec<u8>>,
}

impl Sample {
    pub fn new(columns: Vec<Column>, memory_bytes: usize) -> Self {
        let row_bytes = (MAX_KEY_BYTES + size_of::<SampledRow>()) * columns.len().max(1);
        Self {
            columns,
            capacity: (memory_bytes / row_bytes).clamp(MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS),
            rows_seen: 0,
            threshold: u32::MAX,
            rows: Vec::new(),
        }
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        let mut chosen = Vec::new();
        for index in 0..batch.num_rows() as u32 {
            let hash = murmur3(&self.rows_seen.to_le_bytes()).cast_unsigned();
            self.rows_seen += 1;
            if hash <= self.threshold {
                chosen.push((index, hash));
            }
        }
        while self.rows.len() + chosen.len() > self.capacity && self.threshold > 0 {
            self.threshold /= 2;
            self.rows.retain(|row| row.hash <= self.threshold);
            chosen.retain(|(_, hash)| *hash <= self.threshold);
        }
        let indices = UInt32Array::from_iter_values(chosen.iter().map(|(index, _)| *index));
        let mut columns = Vec::new();
        for column in &self.columns {
            let values = take(&column.values(batch)?, &indices, None).map_err(arrow_error)?;
            columns.push(encode(vec![(values, SortOptions::default())])?);
        }
        for (row, (_, hash)) in chosen.into_iter().enumerate() {
            let keys = columns
                .iter()
                .map(|keys| short_key(keys, row).to_vec())
                .collect();
            self.rows.push(SampledRow { hash, keys });
        }
        Ok(())
    }
}

fn short_key(keys: &BinaryArray, row: usize) -> &[u8] {
    let key = keys.value(row);
    key.get(..MAX_KEY_BYTES).unwrap_or(key)
}

pub struct Curve {
    dimensions: Vec<Dimension>,
}

struct Dimension {
    column: Column,
    /// The distinct keys in the sample, in order.
    keys: Vec<Vec<u8>>,
    /// The start of each of those keys, which decides most comparisons.
    prefixes: Vec<u128>,
    /// The rank of the values below the first key, of that key, of the values between it and the
    /// second key, and so on.
    ranks: Vec<Rank>,
}

impl Curve {
    pub fn new(mut sample: Sample) -> Self {
        let mut dimensions = Vec::new();
        for (position, column) in sample.columns.into_iter().enumerate() {
            let rows = sample.rows.iter_mut();
            let keys = rows.map(|row| std::mem::take(&mut row.keys[position]));
            dimensions.push(Dimension::new(column, keys.collect()));
        }
        Self { dimensions }
    }

    /// Returns the interleaved bits of each row's ranks, with the highest bits first.
    pub fn positions(&self, batch: &RecordBatch) -> Result<ArrayRef, Error> {
        let count = self.dimensions.len();
        let width = count * size_of::<Rank>();
        let mut positions = vec![0_u8; batch.num_rows() * width];
        for (index, dimension) in self.dimensions.iter().enumerate() {
            let values = dimension.column.values(batch)?;
            let ranks = dimension.ranks(&encode(vec![(values, SortOptions::default())])?);
            for level in 0..Rank::BITS as usize {
                let bit = level * count + index;
                let shift = Rank::BITS as usize - 1 - level;
                let bytes = positions.iter_mut().skip(bit / 8).step_by(width);
                for (byte, rank) in bytes.zip(&ranks) {
                    *byte |= u8::from(rank >> shift & 1 == 1) << (7 - bit % 8);
                }
            }
        }
        let width =
            i32::try_from(width).map_err(|_| internal_error("A Z-order has too many columns."))?;
        let positions = FixedSizeBinaryArray::try_new(width, positions.into(), None);
        Ok(Arc::new(positions.map_err(arrow_error)?))
    }
}

impl Dimension {
    /// A frequent value has the rank of the middle one of its rows. The highest bit then separates
    /// the two values of a boolean, even if one of them is more common.
    fn new(column: Column, mut keys: Vec<Vec<u8>>) -> Self {
        keys.sort_unstable();
        let twice_total = 2 * keys.len();
        let rank = |twice_below: usize| {
            Rank::try_from((twice_below << Rank::BITS) / twice_total).unwrap_or(Rank::MAX)
        };
        let mut ranks = vec![0];
        let mut below = 0;
        for equal in keys.chunk_by(|left, right| left == right) {
            ranks.push(rank(2 * below + equal.len()));
            below += equal.len();
            ranks.push(rank(2 * below));
        }
        keys.dedup();
        Self {
            column,
            prefixes: keys.iter().map(|key| prefix(key)).collect(),
            keys,
            ranks,
        }
    }

    fn ranks(&self, keys: &BinaryArray) -> Vec<Rank> {
        let keys = (0..keys.len()).map(|row| short_key(keys, row));
        let prefixes: Vec<u128> = keys.clone().map(prefix).collect();
        let searches = keys.zip(&prefixes).zip(self.count_lower(&prefixes));
        let ranks = searches.map(|((key, prefix), lower)| {
            if self.prefixes.get(lower) != Some(prefix) {
                return self.ranks[2 * lower];
            }
            // No key is the start of another one, so a short key is equal if its prefix is.
            if key.len() <= size_of::<u128>() {
                return self.ranks[2 * lower + 1];
            }
            match self.keys.binary_search_by(|other| other[..].cmp(key)) {
                Ok(index) => self.ranks[2 * index + 1],
                Err(index) => self.ranks[2 * index],
            }
        });
        ranks.collect()
    }

    /// Returns how many of the sample's prefixes are lower than each of `prefixes`. All binary
    /// searches take each step together, so that the processor can overlap their reads.
    fn count_lower(&self, prefixes: &[u128]) -> Vec<usize> {
        let mut counts = vec![0; prefixes.len()];
        let mut remaining = self.prefixes.len();
        while remaining > 0 {
            let step = remaining.div_ceil(2);
            for (count, prefix) in counts.iter_mut().zip(prefixes) {
                let is_lower = self.prefixes[*count + step - 1] < *prefix;
                *count = select_unpredictable(is_lower, *count + step, *count);
            }
            remaining -= step;
        }
        counts
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::StringArray;

    use super::*;
    use crate::data::schema::{Field, Type};

    fn keys(start: &str, numbers: impl Iterator<Item = usize>) -> BinaryArray {
        let texts = StringArray::from_iter_values(numbers.map(|n| format!("{start}{n:03}")));
        encode(vec![(Arc::new(texts), SortOptions::default())]).unwrap()
    }

    #[test]
    fn a_rank_is_the_share_of_the_sample_below_a_value() {
        for start in ["", "a start that is longer than a prefix"] {
            for size in 0..40 {
                let sampled: Vec<usize> = (0..size).map(|n| n * n % 23 * 2 + 1).collect();
                let column = Column {
                    positions: vec![0],
                    field: Field::optional(1, "text", Type::String),
                };
                let sample = keys(start, sampled.iter().copied());
                let sample = sample.iter().flatten().map(<[u8]>::to_vec).collect();
                let expected = (0..50).map(|value| {
                    let below = sampled.iter().filter(|other| **other < value).count();
                    let not_above = sampled.iter().filter(|other| **other <= value).count();
                    (((below + not_above) << 15) / size.max(1)).min(65535) as Rank
                });
                let ranks = Dimension::new(column, sample).ranks(&keys(start, 0..50));
                assert_eq!(ranks, expected.collect::<Vec<_>>());
            }
        }
    }
}
