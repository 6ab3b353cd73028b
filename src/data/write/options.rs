//! The settings with which a table's Parquet files are written.

use std::collections::BTreeMap;
use std::sync::Arc;

use parquet::basic::Compression;

use crate::data::schema::Schema;

pub struct WriteOptions {
    pub schema: Arc<Schema>,
    pub compression: Compression,
    pub uses_version_2_pages: bool,
    pub row_group_bytes: usize,
    pub page_bytes: usize,
    pub page_rows: usize,
    pub dictionary_bytes: usize,
    pub bloom_filter_max_bytes: usize,
    /// The options of each primitive field, by field id. Other leaves have the defaults.
    pub columns: BTreeMap<i32, ColumnOptions>,
    /// The entries for the key-value metadata in each footer.
    pub footer_entries: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnOptions {
    pub metrics: MetricsMode,
    /// Whether the Parquet file has statistics for the column. It does not affect `metrics`.
    pub has_statistics: bool,
    pub may_use_dictionary: bool,
    pub bloom_filter: Option<BloomFilter>,
    /// The width of an `int` column that holds one of Delta's narrower integer types.
    pub integer_bits: Option<i8>,
}

impl Default for ColumnOptions {
    fn default() -> Self {
        Self {
            metrics: MetricsMode::None,
            has_statistics: true,
            may_use_dictionary: true,
            bloom_filter: None,
            integer_bits: None,
        }
    }
}

/// Which metrics of a column the table's metadata records.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MetricsMode {
    None,
    Counts,
    /// Counts, and bounds of at most this many characters or bytes.
    Truncate(usize),
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BloomFilter {
    pub false_positive_probability: f64,
    pub distinct_values: Option<u64>,
}
