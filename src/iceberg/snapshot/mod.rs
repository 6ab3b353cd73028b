//! Reads all files of a snapshot, and writes the manifests and the manifest list of a new one.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use uuid::Uuid;

use super::change::NewSnapshot;
use super::entries::FileContent;
use super::layout::Layout;
use super::table::IcebergTable;
use crate::common::Error;
use crate::common::location::Location;
use crate::common::progress::Progress;
use crate::data::value::Partition;
use crate::data::write::WrittenFile;
use crate::storage::Stores;

/// A live data file or delete file, with its inherited values filled in. It has none of the
/// column metrics that compaction does not need, because a snapshot can have millions of files.
#[derive(Clone, Debug)]
pub struct LiveFile {
    pub path: String,
    pub format: FileFormat,
    pub content: FileContent,
    pub spec_id: i32,
    /// The values have the spec's current result types, so equal partitions compare equal.
    pub partition: Arc<Partition>,
    pub record_count: u64,
    pub size_bytes: u64,
    /// The sum of the column sizes, if the manifest has any.
    pub column_bytes: Option<u64>,
    /// The snapshot that added the file.
    pub snapshot_id: i64,
    pub data_sequence_number: i64,
    /// Early writers of format version 2 did not record it.
    pub file_sequence_number: Option<i64>,
    pub first_row_id: Option<i64>,
    pub is_encrypted: bool,
    /// By field id. It is empty for a delete file.
    pub nan_counts: Box<[(i32, i64)]>,
    /// It is set for every delete file, and for no data file.
    pub delete: Option<Box<DeleteDetails>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileFormat {
    Parquet,
    Avro,
    Orc,
    Puffin,
    Other,
}

#[derive(Clone, Debug, Default)]
pub struct DeleteDetails {
    pub equality_ids: Vec<i32>,
    pub referenced_data_file: Option<String>,
    /// The bounds of the `file_path` column of a position delete file. They may be truncated.
    pub lower_path_bound: Option<Vec<u8>>,
    pub upper_path_bound: Option<Vec<u8>>,
    pub content_offset: Option<u64>,
    pub content_size_bytes: Option<u64>,
}

/// Identifies a file of a table. Many deletion vectors share one Puffin file.
#[derive(
    Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "camelCase")]
pub struct FileKey {
    pub path: String,
    pub content_offset: Option<u64>,
}

impl LiveFile {
    pub fn key(&self) -> FileKey {
        FileKey {
            path: self.path.clone(),
            content_offset: self
                .delete
                .as_ref()
                .and_then(|delete| delete.content_offset),
        }
    }
}

/// The manifests and the live files of one snapshot.
#[derive(Clone)]
pub struct SnapshotFiles {
    pub snapshot_id: i64,
    /// It is 0 in format version 1.
    pub sequence_number: i64,
}

impl SnapshotFiles {
    /// Reads the snapshot, and fails if any of its metadata is unreadable or truncated. Manifests
    /// that `earlier` has are not read again.
    pub async fn read(
        table: &IcebergTable,
        snapshot_id: i64,
        layout: &Arc<Layout>,
        earlier: Option<&Self>,
        stores: &Stores,
        progress: &Progress,
    ) -> Result<Self, Error> {
        todo!("manifests")
    }

    /// Returns the data files and the delete files, in the order of the manifests.
    pub fn files(&self) -> impl Iterator<Item = &Arc<LiveFile>> + Send {
        std::iter::empty() // todo!("manifests")
    }
}

/// A new data file, ready for a manifest. Shards store it, so it can be serialised.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NewDataFile {
    pub path: String,
    pub spec_id: i32,
    pub record_count: u64,
    pub size_bytes: u64,
}

impl NewDataFile {
    pub fn new(file: WrittenFile, spec_id: i32, sort_order_id: i32) -> Self {
        todo!("manifests")
    }

    /// Returns the partition, with the result types that its spec has in `layout`.
    pub fn partition(&self, layout: &Layout) -> Result<Partition, Error> {
        todo!("manifests")
    }
}

/// What a `replace` snapshot changes.
pub struct FileReplacement<'a> {
    /// Data files and delete files. Writing the snapshot fails unless each is live exactly once.
    pub removed: &'a HashSet<FileKey>,
    pub added: &'a [&'a NewDataFile],
    /// The data sequence number of the added files.
    pub data_sequence_number: i64,
}

/// Writes the files of a new snapshot, for each attempt of one commit.
pub struct SnapshotWriter {}

impl SnapshotWriter {
    /// The files go to `directory`, and each has `write_id` in its name.
    pub fn new(directory: Location, write_id: Uuid) -> Self {
        todo!("manifests")
    }

    /// Writes a child of `parent`, which is the head of `branch` in `table`.
    pub async fn replace_files(
        &mut self,
        table: &IcebergTable,
        layout: &Arc<Layout>,
        branch: &str,
        parent: &SnapshotFiles,
        replacement: FileReplacement<'_>,
        stores: &Stores,
    ) -> Result<NewSnapshot, Error> {
        todo!("manifests")
    }

    /// Returns the files that it has written and that the last snapshot does not use.
    pub fn superseded_files(&self) -> Vec<Location> {
        todo!("manifests")
    }

    /// Returns every file that it has written, or has started to write.
    pub fn all_files(&self) -> Vec<Location> {
        todo!("manifests")
    }
}
