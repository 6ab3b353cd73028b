//! Writes rows to Parquet files of a target size, and computes the metrics of each file.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use parquet::basic::Compression;

use super::read::OpenFile;
use super::resources::Resources;
use super::schema::Schema;
use super::value::{Partition, Value};
use crate::common::Error;
use crate::common::location::Location;
use crate::storage::Store;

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
}

impl Default for ColumnOptions {
    fn default() -> Self {
        Self {
            metrics: MetricsMode::None,
            has_statistics: true,
            may_use_dictionary: true,
            bloom_filter: None,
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

/// Chooses where the new files go.
#[async_trait::async_trait]
pub trait Destination: Send + Sync {
    /// Returns a location that has never been used. The implementation remembers it, so that its
    /// owner can delete the file if the rewrite fails.
    async fn new_file(&self, partition: &Partition) -> Result<(Location, Arc<dyn Store>), Error>;
}

/// A complete file in its store.
#[derive(Clone, Debug)]
pub struct WrittenFile {
    pub location: Location,
    pub partition: Partition,
    pub size_bytes: u64,
    pub record_count: u64,
    /// The offset at which each row group starts.
    pub split_offsets: Vec<i64>,
    /// By field id, as each column's [`MetricsMode`] asks.
    pub metrics: BTreeMap<i32, FieldMetrics>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldMetrics {
    pub size_bytes: Option<i64>,
    pub value_count: Option<i64>,
    pub null_count: Option<i64>,
    pub nan_count: Option<i64>,
    pub lower_bound: Option<Value>,
    pub upper_bound: Option<Value>,
}

/// A row group of an input whose column chunks can be copied without being decoded.
pub struct CopyableRowGroup {}

impl CopyableRowGroup {
    /// Returns `None` unless the row group is large enough to keep, its file has the schema and the
    /// codec of the output, and its metrics are known exactly. The caller must know that none of
    /// its rows is deleted. `nan_counts` is what the table records for the whole file, by field id.
    pub fn new(
        file: &Arc<OpenFile>,
        row_group: usize,
        nan_counts: &BTreeMap<i32, i64>,
        options: &WriteOptions,
        target_file_bytes: u64,
    ) -> Option<Self> {
        todo!("write")
    }
}

/// Writes the rows of one partition. It starts another file whenever one has the target size.
/// Dropping it abandons the current file.
pub struct PartitionWriter {}

impl PartitionWriter {
    /// `target_file_bytes` applies to a file's data, without its footer.
    pub fn new(
        options: Arc<WriteOptions>,
        destination: Arc<dyn Destination>,
        partition: Partition,
        target_file_bytes: u64,
        resources: Resources,
    ) -> Result<Self, Error> {
        todo!("write")
    }

    /// A top-level string column of `batch` may be a `Dictionary(Int32, Utf8)`.
    pub async fn write(&mut self, batch: RecordBatch) -> Result<(), Error> {
        todo!("write")
    }

    /// Appends a row group. It may come before rows that were written earlier.
    pub async fn copy(&mut self, row_group: CopyableRowGroup) -> Result<(), Error> {
        todo!("write")
    }

    /// Completes the last file. There is no file if there were no rows.
    pub async fn finish(self) -> Result<Vec<WrittenFile>, Error> {
        todo!("write")
    }
}
