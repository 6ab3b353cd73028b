//! Builds the summary of a `replace` snapshot.

use std::collections::BTreeMap;

use super::entry::Entry;
use crate::iceberg::entries::FileContent;

/// The sums over a set of data files and delete files.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FileTotals {
    pub data_files: i64,
    pub records: i64,
    bytes: i64,
    position_delete_files: i64,
    deletion_vectors: i64,
    equality_delete_files: i64,
    position_deletes: i64,
    equality_deletes: i64,
}

impl FileTotals {
    pub fn add_entry(&mut self, entry: &Entry<'_>) {
        let rows = entry.record_count.max(0);
        let mut file = Self {
            bytes: entry.size_bytes,
            ..Self::default()
        };
        match entry.content {
            FileContent::Data => {
                file.data_files = 1;
                file.records = rows;
            }
            FileContent::PositionDeletes if entry.format.eq_ignore_ascii_case("puffin") => {
                file.deletion_vectors = 1;
                file.position_deletes = rows;
                // Many vectors share a file, so each counts with the size of its own blob.
                file.bytes = entry.content_size_bytes.unwrap_or(entry.size_bytes);
            }
            FileContent::PositionDeletes => {
                file.position_delete_files = 1;
                file.position_deletes = rows;
            }
            FileContent::EqualityDeletes => {
                file.equality_delete_files = 1;
                file.equality_deletes = rows;
            }
        }
        self.add(&file);
    }

    pub fn add(&mut self, other: &Self) {
        self.data_files += other.data_files;
        self.position_delete_files += other.position_delete_files;
        self.deletion_vectors += other.deletion_vectors;
        self.equality_delete_files += other.equality_delete_files;
        self.records = self.records.saturating_add(other.records);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.position_deletes = self.position_deletes.saturating_add(other.position_deletes);
        self.equality_deletes = self.equality_deletes.saturating_add(other.equality_deletes);
    }

    pub fn delete_files(&self) -> i64 {
        self.position_delete_files + self.deletion_vectors + self.equality_delete_files
    }
}

#[derive(Default)]
pub struct Summary {
    pub added: FileTotals,
    pub removed: FileTotals,
    /// The files that are live in the new snapshot. They are counted, and not derived from the
    /// parent's summary, which may be missing or wrong.
    pub live: FileTotals,
    pub changed_partitions: usize,
    pub created_manifests: usize,
    pub kept_manifests: usize,
    pub replaced_manifests: usize,
    /// Only a rewrite of manifests reports this.
    pub processed_entries: i64,
}

impl Summary {
    pub fn to_map(&self) -> BTreeMap<String, String> {
        let Self {
            added,
            removed,
            live,
            ..
        } = self;
        let changes = [
            ("added-data-files", added.data_files),
            ("added-records", added.records),
            ("added-files-size", added.bytes),
            ("deleted-data-files", removed.data_files),
            ("deleted-records", removed.records),
            ("removed-files-size", removed.bytes),
            ("removed-delete-files", removed.delete_files()),
            (
                "removed-position-delete-files",
                removed.position_delete_files,
            ),
            (
                "removed-equality-delete-files",
                removed.equality_delete_files,
            ),
            ("removed-dvs", removed.deletion_vectors),
            ("removed-position-deletes", removed.position_deletes),
            ("removed-equality-deletes", removed.equality_deletes),
            ("entries-processed", self.processed_entries),
        ];
        let totals = [
            ("total-records", live.records),
            ("total-files-size", live.bytes),
            ("total-data-files", live.data_files),
            ("total-delete-files", live.delete_files()),
            ("total-position-deletes", live.position_deletes),
            ("total-equality-deletes", live.equality_deletes),
            ("changed-partition-count", self.changed_partitions as i64),
            ("manifests-created", self.created_manifests as i64),
            ("manifests-kept", self.kept_manifests as i64),
            ("manifests-replaced", self.replaced_manifests as i64),
        ];
        let mut summary = BTreeMap::new();
        // Like Java, this leaves out the changes that are zero.
        let changes = changes.into_iter().filter(|(_, number)| *number != 0);
        for (key, number) in changes.chain(totals) {
            summary.insert(key.to_owned(), number.to_string());
        }
        for (key, text) in [
            ("operation", "replace"),
            ("engine-name", "lakewarden"),
            ("engine-version", env!("CARGO_PKG_VERSION")),
        ] {
            summary.insert(key.to_owned(), text.to_owned());
        }
        summary
    }
}
