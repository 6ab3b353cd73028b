//! Finds the rows that position deletes, deletion vectors and equality deletes remove.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::read::InputFile;
use super::resources::Resources;
use super::schema::Schema;
use crate::common::Error;
use crate::common::location::Location;

/// Decodes the content of an Avro position delete file, and calls the visitor with the path and the
/// position of each row. The table format supplies it, because this module does not know Avro.
pub type AvroDecoder = fn(&Location, &[u8], &mut dyn FnMut(&str, i64)) -> Result<(), Error>;

/// A delete file. The data files to which it applies share one `Arc` of it.
pub struct DeleteFile {
    /// For a deletion vector, this is its Puffin file, and `record_count` is its cardinality.
    pub file: Arc<InputFile>,
    pub content: DeleteContent,
}

pub enum DeleteContent {
    /// A Parquet file of paths and positions.
    Positions,
    /// An Avro file of paths and positions.
    AvroPositions(AvroDecoder),
    /// One blob of a Puffin file.
    Vector { offset: u64, size_bytes: u64 },
    /// A Parquet file of keys.
    Equality {
        /// The key fields, nested in their structs as in the table. Some may have been dropped from
        /// the table's current schema.
        key_schema: Arc<Schema>,
        key_ids: Vec<i32>,
        /// It deletes only from data files with a lower data sequence number.
        sequence_number: i64,
    },
}

/// Returns the distinct paths of the data files that a position delete file names.
pub async fn named_paths(
    delete: &DeleteFile,
    resources: Resources,
) -> Result<BTreeSet<String>, Error> {
    todo!("rewrite")
}
