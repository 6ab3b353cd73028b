//! Places rows on a Z-order curve, by the rank that each of their values has in a sample.
//!
//! Interleaving the bits of the values themselves clusters only by the column whose values differ
//! in the highest bit. A long and an int that hold the same numbers, or a timestamp and a string
//! with a common prefix, would be sorted by one column alone. Ranks are spread evenly whatever the
//! type, range and skew of a column, so every column has the same weight.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, FixedSizeBinaryArray, RecordBatch, UInt32Array};
use arrow_schema::SortOptions;
use arrow_select::take::take;

use super::encoding::encode;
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
    /// The number of sampled rows below each key, followed by the number of all sampled rows.
    rows_below: Vec<usize>,
}

impl Curve {
    pub fn new(mut sample: Sample) -> Self {
        let mut dimensions = Vec::new();
        for (position, column) in sample.columns.into_iter().enumerate() {
            let rows = sample.rows.iter_mut();
            let mut keys: Vec<_> = rows
                .map(|row| std::mem::take(&mut row.keys[position]))
                .collect();
            keys.sort_unstable();
            let mut rows_below = vec![0];
            let mut total = 0;
            for equal in keys.chunk_by(|left, right| left == right) {
                total += equal.len();
                rows_below.push(total);
            }
            keys.dedup();
            dimensions.push(Dimension {
                column,
                keys,
                rows_below,
            });
        }
        Self { dimensions }
    }

    /// Returns the interleaved bits of each row's ranks, with the highest bits first.
    pub fn positions(&self, batch: &RecordBatch) -> Result<ArrayRef, Error> {
        let count = self.dimensions.len();
        let width = count * size_of::<Rank>();
        let mut positions = vec![0_u8; batch.num_rows() * width];
        for (index, dimension) in self.dimensions.iter().enumerate() {
            let keys = encode(vec![(
                dimension.column.values(batch)?,
                SortOptions::default(),
            )])?;
            for (row, position) in positions.chunks_exact_mut(width).enumerate() {
                let rank = dimension.rank(short_key(&keys, row)).reverse_bits();
                for level in 0..Rank::BITS as usize {
                    let bit = level * count + index;
                    position[bit / 8] |= u8::from(rank >> level & 1 == 1) << (7 - bit % 8);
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
    fn rank(&self, key: &[u8]) -> Rank {
        let twice_below = match self
            .keys
            .binary_search_by(|other| other.as_slice().cmp(key))
        {
            Ok(index) => self.rows_below[index] + self.rows_below[index + 1],
            Err(index) => 2 * self.rows_below[index],
        };
        let twice_total = 2 * self.rows_below[self.keys.len()];
        let rank = (twice_below << Rank::BITS) / twice_total.max(1);
        Rank::try_from(rank).unwrap_or(Rank::MAX)
    }
}
