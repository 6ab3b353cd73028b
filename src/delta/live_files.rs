//! The live files of one version, in the compact form that a compaction holds in memory.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value as Json;

use super::action::DeletionVector;
use super::clustering::OWN_PROVIDER;
use super::file_key::FileKey;
use super::paths::{resolve, resolve_vector};
use super::table::DeltaTable;
use super::{Action, ActionProjection, FileAction};
use crate::common::Error;
use crate::common::location::Location;
use crate::storage::Stores;

/// What a compaction needs of an `add` action. It has no statistics but the row count.
pub struct LiveFile {
    /// The URI exactly as the log has it.
    pub path: String,
    pub size_bytes: u64,
    pub record_count: Option<u64>,
    pub modified_ms: i64,
    /// Files with the same `partitionValues` share them.
    pub partition_values: Arc<Json>,
    pub is_clustered_by_others: bool,
    /// Whether a tombstone has the same path in another encoding, and the same deletion vector. A
    /// reader that decodes paths before it compares them takes the file to be removed.
    pub is_disputed: bool,
    deletion_vector: Option<Box<DeletionVector>>,
    pub base_row_id: Option<i64>,
    pub default_row_commit_version: Option<i64>,
    key: FileKey,
}

/// Where the bitmap of a deletion vector is.
pub enum VectorContent {
    /// The magic and the bitmap.
    Inline(Vec<u8>),
    /// The range of a file that holds the size, the magic, the bitmap and the checksum.
    Stored {
        file: Location,
        offset: u64,
        size_bytes: u64,
    },
}

impl LiveFile {
    pub fn location(&self, root: &Location) -> Result<Location, Error> {
        Ok(resolve(root, &self.path, None)?.location)
    }

    /// Returns the number of rows that the deletion vector marks, if the file has one.
    pub fn deleted_rows(&self) -> Option<u64> {
        let cardinality = self.deletion_vector.as_ref()?.cardinality();
        Some(cardinality.unwrap_or(0).cast_unsigned())
    }

    /// Returns a text that changes whenever the file gets another deletion vector.
    pub fn logical_id(&self) -> String {
        format!("{:?}", self.to_remove(0).logical_file_id())
    }

    pub fn vector_content(&self, root: &Location) -> Result<Option<VectorContent>, Error> {
        /// The size and the checksum have four bytes each.
        const FRAME_BYTES: u64 = 8;
        let Some(vector) = &self.deletion_vector else {
            return Ok(None);
        };
        let size_bytes = vector.size_bytes().unwrap_or(0);
        let Some(resolved) = resolve_vector(root, vector)? else {
            // Z85 pads the bytes to a multiple of four. The reader reports a vector that is cut off.
            let mut bytes = z85::decode(&vector.path_or_inline_dv).unwrap_or_default();
            bytes.truncate(size_bytes as usize);
            return Ok(Some(VectorContent::Inline(bytes)));
        };
        Ok(Some(VectorContent::Stored {
            file: resolved.location,
            offset: vector.offset.unwrap_or(0).cast_unsigned(),
            size_bytes: size_bytes.saturating_add(FRAME_BYTES),
        }))
    }

    /// Returns the `remove` action for a commit that changes no row. Without the file's deletion
    /// vector, it would name another logical file, and this one would stay live.
    pub fn to_remove(&self, now_ms: i64) -> FileAction {
        let mut remove = FileAction::default();
        remove.path.clone_from(&self.path);
        remove.size = Some(self.size_bytes.cast_signed());
        remove.base_row_id = self.base_row_id;
        remove.default_row_commit_version = self.default_row_commit_version;
        remove.data_change = Some(false);
        remove.deletion_timestamp = Some(now_ms);
        remove.deletion_vector = self.deletion_vector.as_deref().cloned();
        remove.set_other_field("extendedFileMetadata", true);
        remove.set_other_field("partitionValues", Json::clone(&self.partition_values));
        remove
    }
}

impl DeltaTable {
    /// Returns the live files, oldest first.
    pub async fn read_live_files(&self, stores: &Stores) -> Result<Vec<Arc<LiveFile>>, Error> {
        let mut files = Vec::new();
        let mut partitions: HashMap<String, Arc<Json>> = HashMap::new();
        let mut tombstones = HashSet::new();
        let visit = |action: Action| {
            tombstones.extend(action.remove.as_deref().map(FileKey::of));
            let Some(add) = action.add else { return Ok(()) };
            let values = add
                .other_field("partitionValues")
                .filter(|values| values.is_object());
            let values = values.cloned().unwrap_or_else(|| serde_json::json!({}));
            let shared = partitions.entry(values.to_string());
            let provider = add.other_field("clusteringProvider").and_then(Json::as_str);
            files.push(LiveFile {
                size_bytes: add.size.unwrap_or(0).max(0).cast_unsigned(),
                record_count: add.num_records().map(i64::cast_unsigned),
                modified_ms: add.modification_time().unwrap_or(0),
                partition_values: shared.or_insert_with(|| Arc::new(values)).clone(),
                is_clustered_by_others: provider.is_some_and(|name| name != OWN_PROVIDER),
                is_disputed: false,
                base_row_id: add.base_row_id,
                default_row_commit_version: add.default_row_commit_version,
                key: FileKey::of(&add),
                deletion_vector: add.deletion_vector.map(Box::new),
                path: add.path,
            });
            Ok(())
        };
        self.replay(stores, ActionProjection::AllFields, visit)
            .await?;
        // The replay has yielded the newest commits first.
        files.reverse();
        files.sort_by_key(|file| file.modified_ms);
        let share = |mut file: LiveFile| {
            file.is_disputed = tombstones.contains(&file.key);
            Arc::new(file)
        };
        Ok(files.into_iter().map(share).collect())
    }
}
