//! Chooses the settings of the `parquet` crate's column writers for one row group.

use arrow_array::RecordBatch;
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::bloom_filter::{BITSET_MAX_LENGTH, BITSET_MIN_LENGTH};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};

use super::arrays::Values;
use super::compression::PageCompressor;
use super::dictionary::{self, Extent};
use super::layout::{Layout, Leaf};
use super::options::WriteOptions;
use crate::common::{Error, ErrorKind};

/// The bounds in a column index are truncated to this length, as parquet-java does.
pub const COLUMN_INDEX_BOUND_BYTES: usize = 64;
/// A lack of memory does not reduce pages and dictionaries below these sizes.
const MIN_PAGE_BYTES: usize = 16 << 10;
const MIN_DICTIONARY_BYTES: usize = 64 << 10;
/// A dictionary encoder holds this much for each row of its unfinished page.
const BUFFERED_KEY_BYTES: usize = 8;

/// The limits, for all columns together, that apply in addition to the table's settings.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The memory for unfinished pages. The dictionaries may use the same amount again.
    pub memory_bytes: usize,
    /// The size of the unfinished pages, which makes the size of the row group uncertain.
    pub unfinished_bytes: usize,
    pub bloom_filter_bytes: usize,
}

pub struct RowGroupSettings {
    pub properties: WriterProperties,
    /// If this is set, `properties` leave the pages uncompressed.
    pub compressor: Option<PageCompressor>,
    pub page_rows: usize,
    /// An upper bound for the size of all bloom filters.
    pub bloom_filter_bytes: usize,
}

/// `batches` are the first rows of the row group, or all of them.
pub fn choose(
    options: &WriteOptions,
    layout: &Layout,
    batches: &[RecordBatch],
    extent: Extent,
    limits: Limits,
) -> Result<RowGroupSettings, Error> {
    let leaves = &layout.leaves;
    let column_memory = (limits.memory_bytes / leaves.len()).max(MIN_PAGE_BYTES);
    let page_bytes = column_memory.min(limits.unfinished_bytes / leaves.len());
    let page_rows = (options.page_rows).clamp(1, column_memory / BUFFERED_KEY_BYTES);
    let compressor = PageCompressor::new(options);
    let compression = match compressor {
        Some(_) => Compression::UNCOMPRESSED,
        None => options.compression,
    };
    let mut builder = WriterProperties::builder()
        .set_compression(compression)
        .set_data_page_size_limit(options.page_bytes.min(page_bytes).max(1))
        .set_data_page_row_count_limit(page_rows)
        .set_column_index_truncate_length(Some(COLUMN_INDEX_BOUND_BYTES))
        // The file's metrics need the exact bounds. The footer gets truncated ones later.
        .set_statistics_truncate_length(None);
    if options.uses_version_2_pages {
        builder = builder.set_writer_version(WriterVersion::PARQUET_2_0);
    }
    let has_bloom_filter = |leaf: &&Leaf| leaf.options.bloom_filter.is_some();
    let bloom_filter_count = leaves.iter().filter(has_bloom_filter).count();
    let mut bloom_filter_bytes = 0;
    let mut dictionary_count = 0;
    for leaf in leaves {
        let path = || leaf.column.path().clone();
        let uses_dictionary =
            leaf.options.may_use_dictionary && dictionary::pays_off(leaf, batches, extent, options);
        dictionary_count += usize::from(uses_dictionary);
        let statistics = if leaf.options.has_statistics {
            EnabledStatistics::Page
        } else {
            EnabledStatistics::Chunk
        };
        builder = builder
            .set_column_dictionary_enabled(path(), uses_dictionary)
            .set_column_encoding(path(), encoding_without_dictionary(leaf, options))
            .set_column_statistics_enabled(path(), statistics);
        let Some(filter) = leaf.options.bloom_filter else {
            continue;
        };
        let probability = filter.false_positive_probability;
        let bits_per_value = bloom_filter_bits_per_value(leaf, probability)?;
        let max_bytes = (options.bloom_filter_max_bytes)
            .min(limits.bloom_filter_bytes / bloom_filter_count)
            .clamp(BITSET_MIN_LENGTH, BITSET_MAX_LENGTH);
        // The crate rounds a filter's size up to a power of two. It shrinks the finished filter as
        // far as the probability allows, so the largest size suits an unknown number of values.
        let max_bytes = 1_usize << max_bytes.ilog2();
        let mut distinct_values = (max_bytes as f64 * 8.0 / bits_per_value) as u64;
        if let Some(expected) = filter.distinct_values {
            distinct_values = distinct_values.min(expected);
        }
        if extent == Extent::AllRows {
            let count = |batch| Values::at(batch, &leaf.path).array.len() as u64;
            distinct_values = distinct_values.min(batches.iter().map(count).sum());
        }
        bloom_filter_bytes += max_bytes;
        builder = builder
            .set_column_bloom_filter_fpp(path(), probability)
            .set_column_bloom_filter_max_ndv(path(), distinct_values.max(1));
    }
    let dictionary_memory = limits.memory_bytes / dictionary_count.max(1);
    let dictionary_bytes = dictionary_memory.max(MIN_DICTIONARY_BYTES);
    let dictionary_bytes = dictionary_bytes.min(options.dictionary_bytes);
    Ok(RowGroupSettings {
        properties: (builder.set_dictionary_page_size_limit(dictionary_bytes)).build(),
        compressor,
        page_rows,
        bloom_filter_bytes,
    })
}

/// Returns the encoding of the values that are not in a dictionary.
///
/// With version 2 pages, the crate would choose RLE for booleans, which Iceberg's vectorized reader
/// rejects, and a delta encoding for fixed-length values, which fewer readers support than PLAIN.
pub fn encoding_without_dictionary(leaf: &Leaf, options: &WriteOptions) -> Encoding {
    match leaf.column.physical_type() {
        _ if !options.uses_version_2_pages => Encoding::PLAIN,
        Physical::INT32 | Physical::INT64 => Encoding::DELTA_BINARY_PACKED,
        Physical::BYTE_ARRAY => Encoding::DELTA_BYTE_ARRAY,
        _ => Encoding::PLAIN,
    }
}

/// Returns the size that a split block bloom filter, which sets 8 bits for each value, needs.
fn bloom_filter_bits_per_value(leaf: &Leaf, probability: f64) -> Result<f64, Error> {
    if probability > 0.0 && probability < 1.0 {
        return Ok(-8.0 / (1.0 - probability.powf(1.0 / 8.0)).ln());
    }
    let message = format!(
        "The bloom filter of the column {} has the false positive probability {probability}.",
        leaf.column.path().string()
    );
    Err(Error::new(ErrorKind::UnsupportedTable, message)
        .with_hint("Set it to a number above 0 and below 1."))
}
