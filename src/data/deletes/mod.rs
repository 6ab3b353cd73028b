//! Finds the rows that position deletes, deletion vectors and equality deletes remove.

use std::sync::Arc;

use super::read::InputFile;
use super::schema::Schema;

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
    AvroPositions,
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
