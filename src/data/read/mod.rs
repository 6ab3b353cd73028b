//! Reads a Parquet file as rows of the table's schema.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use parquet::file::metadata::ParquetMetaData;

use super::Batches;
use super::resources::Resources;
use super::schema::{NameMapping, Schema};
use super::value::Value;
use crate::common::Error;
use crate::common::location::Location;
use crate::storage::Store;

/// A Parquet file, as the table's metadata describes it. Reading fails if the file has another
/// size or another number of rows.
#[derive(Clone)]
pub struct InputFile {
    pub store: Arc<dyn Store>,
    pub location: Location,
    pub size_bytes: u64,
    pub record_count: u64,
    /// The file's identity partition values by source field id. They stand in for absent columns.
    pub constants: BTreeMap<i32, Option<Value>>,
    /// What the rows inherit if the schema has the row lineage columns, and they store no value.
    pub lineage: Option<Lineage>,
}

#[derive(Clone, Copy, Debug)]
pub struct Lineage {
    pub first_row_id: i64,
    pub data_sequence_number: i64,
}

pub struct ReadOptions {
    /// The fields to read. A struct may have only some of the table's fields.
    pub schema: Arc<Schema>,
    pub name_mapping: Option<Arc<NameMapping>>,
    /// If this is set, a top-level string column that a row group stores entirely in a dictionary
    /// is returned as `Dictionary(Int32, Utf8)`. The batches' Arrow schemas then vary.
    pub keeps_dictionaries: bool,
}

/// A file whose footer has been read and matched to the schema.
pub struct OpenFile {
    pub input: Arc<InputFile>,
    pub metadata: Arc<ParquetMetaData>,
}

/// Opens the files ahead of their use, many at once, and yields them in order. A small file is
/// downloaded whole with one request. The memory for that is released when its file is dropped.
pub fn open_files(
    inputs: Vec<Arc<InputFile>>,
    options: Arc<ReadOptions>,
    resources: Resources,
) -> BoxStream<'static, Result<Arc<OpenFile>, Error>> {
    todo!("read")
}

impl OpenFile {
    /// Reads only the footer. Fails with `NotRewritable` if the footer shows that the rows cannot
    /// be read exactly.
    pub async fn open(input: Arc<InputFile>, options: Arc<ReadOptions>) -> Result<Self, Error> {
        todo!("read")
    }

    /// Returns a range of the file's bytes.
    pub async fn bytes(&self, range: Range<u64>) -> Result<Bytes, Error> {
        todo!("read")
    }

    /// Returns the position in the file of a row group's first row.
    pub fn first_position(&self, row_group: usize) -> u64 {
        todo!("read")
    }

    /// Streams every row of one row group, in order, in batches of a few MiB at most. It fails
    /// unless it yields exactly as many rows as the footer says.
    pub fn read_row_group(self: Arc<Self>, row_group: usize, resources: Resources) -> Batches {
        todo!("read")
    }
}

/// Streams every row of one file, in order.
pub fn read_file(
    input: Arc<InputFile>,
    options: Arc<ReadOptions>,
    resources: Resources,
) -> Batches {
    todo!("read")
}
