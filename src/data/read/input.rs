//! What a caller says about a file, and about the rows that it wants from that file.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::problem::Problem;
use crate::common::Error;
use crate::common::location::Location;
use crate::data::schema::{NameMapping, Schema};
use crate::data::value::Value;
use crate::storage::Store;
use crate::storage::transfer::read_range;

/// A Parquet file, as the table's metadata describes it. Reading fails if the file has another
/// size or another number of rows.
#[derive(Clone)]
pub struct InputFile {
    pub store: Arc<dyn Store>,
    pub location: Location,
    pub size_bytes: u64,
    pub record_count: u64,
    /// The file's identity partition values by source field id. They stand in for absent columns.
    /// A file that has such a column with any other value is not rewritable.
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

impl InputFile {
    /// Reads exactly this range with one request.
    pub(super) async fn download(&self, range: Range<u64>) -> Result<Bytes, Error> {
        let store = self.store.as_ref();
        let bytes = read_range(store, &self.location, range.clone(), self.size_bytes).await?;
        if range.start.saturating_add(bytes.len() as u64) != range.end {
            let problem = Problem::damaged(format!("it does not have the bytes {range:?}"));
            return Err(problem.into_error(&self.location));
        }
        Ok(bytes)
    }
}
