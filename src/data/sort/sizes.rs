//! Measures the memory that a range of rows takes.
//!
//! Every batch that the sort builds is limited by these sizes and not by an average, because
//! sorting may bring all of the widest rows together. That also keeps Arrow's 32-bit offsets from
//! overflowing.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_buffer::{ArrowNativeType, OffsetBuffer};
use arrow_schema::DataType;

/// About the memory that an array and its field take, apart from the values.
const ARRAY_BYTES: usize = 256;

#[derive(Default)]
pub struct RowSizes {
    /// The bytes that every row has.
    fixed_bytes: usize,
    /// The offsets and the elements of each string, binary value, list and map.
    variable: Vec<(OffsetBuffer<i32>, RowSizes)>,
    /// The number of arrays at all depths.
    pub arrays: usize,
}

impl RowSizes {
    /// `extra_bytes` is added to the size of each row.
    pub fn new(batch: &RecordBatch, extra_bytes: usize) -> Self {
        let mut sizes = Self::fixed(extra_bytes);
        for column in batch.columns() {
            sizes.add(column);
        }
        sizes
    }

    fn fixed(fixed_bytes: usize) -> Self {
        Self {
            fixed_bytes,
            ..Self::default()
        }
    }

    fn add(&mut self, array: &dyn Array) {
        self.arrays += 1;
        match array.data_type() {
            DataType::Utf8 => self.add_variable(array.as_string::<i32>().offsets(), Self::fixed(1)),
            DataType::Binary => {
                self.add_variable(array.as_binary::<i32>().offsets(), Self::fixed(1))
            }
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                self.add_elements(list.offsets(), list.values());
            }
            DataType::Map(..) => {
                self.add_elements(array.as_map().offsets(), array.as_map().entries())
            }
            DataType::Struct(_) => {
                self.fixed_bytes += 1;
                for child in array.as_struct().columns() {
                    self.add(child);
                }
            }
            DataType::FixedSizeBinary(length) => self.fixed_bytes += length.as_usize(),
            other => self.fixed_bytes += other.primitive_width().unwrap_or(1),
        }
    }

    fn add_elements(&mut self, offsets: &OffsetBuffer<i32>, elements: &dyn Array) {
        let mut sizes = Self::default();
        sizes.add(elements);
        self.add_variable(offsets, sizes);
    }

    fn add_variable(&mut self, offsets: &OffsetBuffer<i32>, elements: Self) {
        self.fixed_bytes += size_of::<i32>();
        self.arrays += elements.arrays;
        self.variable.push((offsets.clone(), elements));
    }

    pub fn bytes(&self, rows: Range<usize>) -> usize {
        let mut bytes = self.fixed_bytes * rows.len();
        for (offsets, elements) in &self.variable {
            bytes += elements.bytes(offsets[rows.start].as_usize()..offsets[rows.end].as_usize());
        }
        bytes
    }

    /// Returns the memory that a batch takes however few rows it has.
    pub fn overhead_bytes(&self) -> usize {
        self.arrays * ARRAY_BYTES
    }

    /// Returns how many of the first of `rows` fit in `limit` bytes. The first one always counts.
    pub fn rows_within(&self, rows: Range<usize>, limit: usize) -> usize {
        let mut fitting = 1;
        let mut too_many = rows.len() + 1;
        while fitting + 1 < too_many {
            let count = fitting.midpoint(too_many);
            if self.bytes(rows.start..rows.start + count) <= limit {
                fitting = count;
            } else {
                too_many = count;
            }
        }
        fitting
    }
}
