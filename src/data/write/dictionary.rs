//! Decides from the first rows of a column chunk whether a dictionary is worth building.
//!
//! The `parquet` crate only gives a dictionary up once it is full, and keeps the pages that use it.
//! That wastes time and space on columns of mostly distinct values. parquet-java gives it up after
//! the first page unless that page became smaller, and this module predicts the same decision.

use std::collections::HashMap;
use std::hash::BuildHasher;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use foldhash::fast::FixedState;

use super::arrays::{LENGTH_BYTES, Values, stored_width};
use super::layout::Leaf;
use super::options::WriteOptions;

/// The sample has at most this many values, however large the table's pages are.
const MAX_SAMPLE_VALUES: usize = 50_000;

/// How much of a row group a list of batches is.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    FirstRows,
    AllRows,
}

pub fn pays_off(
    leaf: &Leaf,
    batches: &[RecordBatch],
    extent: Extent,
    options: &WriteOptions,
) -> bool {
    let mut sample = Sample {
        max_values: options.page_rows.clamp(1, MAX_SAMPLE_VALUES),
        max_bytes: options.page_bytes.max(1),
        ..Sample::default()
    };
    for batch in batches {
        sample.add_all(&Values::at(batch, &leaf.path), stored_width(leaf));
    }
    if sample.values == 0 {
        return extent == Extent::FirstRows;
    }
    let values = sample.values as f64;
    let distinct = sample.occurrences.len() as f64;
    let entry_bytes = sample.distinct_bytes as f64 / distinct;
    let mut page_values = values;
    let mut page_distinct = distinct;
    if extent == Extent::FirstRows {
        // This is the Chao1 estimate of how many distinct values the sample has missed.
        let occurring = |times| sample.occurrences.values().filter(|n| **n == times).count() as f64;
        let singles = occurring(1);
        let unseen = singles * (singles - 1.0).max(0.0) / (2.0 * (occurring(2) + 1.0));
        if (distinct + unseen) * entry_bytes > options.dictionary_bytes as f64 {
            return false;
        }
        // The rows of a wide table fill less than a page, so the sample is extrapolated to one.
        let values_by_size = values * sample.max_bytes as f64 / sample.bytes as f64;
        page_values = values_by_size.min(sample.max_values as f64).max(values);
        if unseen > 0.0 {
            let exponent = (values - page_values) * singles / (values * unseen);
            page_distinct += unseen * (1.0 - exponent.exp());
        }
    }
    let key_bytes = page_values * page_distinct.log2().ceil() / 8.0;
    let dictionary_bytes = page_distinct * entry_bytes;
    let plain_bytes = page_values * sample.bytes as f64 / values;
    dictionary_bytes <= options.dictionary_bytes as f64
        && key_bytes + dictionary_bytes < plain_bytes
}

/// Describes the values, other than nulls, that would fill the first page.
#[derive(Default)]
struct Sample {
    max_values: usize,
    max_bytes: usize,
    values: usize,
    bytes: usize,
    distinct_bytes: usize,
    /// How often each value occurs, by its hash.
    occurrences: HashMap<u64, usize, FixedState>,
}

impl Sample {
    fn is_full(&self) -> bool {
        self.values >= self.max_values || self.bytes >= self.max_bytes
    }

    fn add_all(&mut self, values: &Values, width: Option<usize>) {
        let array = &values.array;
        match array.data_type() {
            DataType::Utf8 => {
                let strings = array.as_string::<i32>();
                self.add_each(values, width, |at| strings.value(at).as_bytes());
            }
            DataType::Binary => {
                let binaries = array.as_binary::<i32>();
                self.add_each(values, width, |at| binaries.value(at));
            }
            DataType::FixedSizeBinary(_) => {
                let binaries = array.as_fixed_size_binary();
                self.add_each(values, width, |at| binaries.value(at));
            }
            DataType::Dictionary(..) => {
                let dictionary = array.as_dictionary::<Int32Type>();
                let strings = dictionary.values().as_string::<i32>();
                let string_at = |at| strings.value(dictionary.keys().value(at) as usize);
                self.add_each(values, width, |at| string_at(at).as_bytes());
            }
            other => {
                let data = array.to_data();
                if let Some((size, buffer)) = other.primitive_width().zip(data.buffers().first()) {
                    let bytes = &buffer.as_slice()[data.offset() * size..];
                    self.add_each(values, width, |at| &bytes[at * size..][..size]);
                }
            }
        }
    }

    fn add_each<'a>(
        &mut self,
        values: &Values,
        width: Option<usize>,
        value_at: impl Fn(usize) -> &'a [u8],
    ) {
        for position in values.present_positions() {
            if self.is_full() {
                return;
            }
            let value = value_at(position);
            let bytes = width.unwrap_or(value.len() + LENGTH_BYTES);
            let hash = FixedState::default().hash_one(value);
            let occurrences = self.occurrences.entry(hash).or_default();
            if *occurrences == 0 {
                self.distinct_bytes += bytes;
            }
            *occurrences += 1;
            self.values += 1;
            self.bytes += bytes;
        }
    }
}
