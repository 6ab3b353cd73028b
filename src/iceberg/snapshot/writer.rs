//! Stores the manifests and the manifest lists of one commit, and remembers each file.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use uuid::Uuid;

use super::encoder::EncodedManifest;
use super::files::{LoadedManifest, LoadedManifests};
use super::list_reader::ListedManifest;
use super::list_writer::{Manifest, encode_list};
use super::live_file::FileKey;
use super::statistics::Count;
use super::summary::{FileTotals, Summary};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind, host};
use crate::data::resources::compute;
use crate::iceberg::layout::Layout;
use crate::iceberg::new_snapshot::NewSnapshot;
use crate::iceberg::table::IcebergTable;
use crate::storage::Stores;

/// Returns the id of the snapshot at the head of `branch`, or `None` if there is no such branch.
pub fn branch_head(table: &IcebergTable, branch: &str) -> Option<i64> {
    let head = table.metadata.refs().remove(branch);
    Some(head.filter(|head| !head.is_tag())?.snapshot_id)
}

/// A copy of a manifest in which some files are marked as deleted.
pub(super) struct FilteredManifest {
    pub source: ListedManifest,
    pub removed_keys: HashSet<FileKey>,
    pub manifests: Vec<Manifest>,
    pub live: FileTotals,
    pub removed: FileTotals,
}

/// The manifests that list the new data files.
pub(super) struct AddedManifests {
    pub paths: Vec<String>,
    pub data_sequence_number: i64,
    pub manifests: Vec<Manifest>,
    pub totals: FileTotals,
}

/// The manifests of earlier attempts that a later one may be able to use.
#[derive(Default)]
pub(super) struct ReusableManifests {
    pub format_version: Option<i32>,
    /// By the path of the source.
    pub filtered: HashMap<String, FilteredManifest>,
    pub added: Option<AddedManifests>,
}

/// New manifests that have exactly the live entries of some old ones.
#[derive(Default)]
pub struct ManifestReplacement {
    pub replaced: Vec<ListedManifest>,
    pub added: Vec<Manifest>,
    /// The sums over the live entries that were read from `replaced`.
    pub(super) totals: FileTotals,
    pub(super) count: Count,
}

/// The content of a new manifest list.
#[derive(Default)]
pub(super) struct NewList {
    manifests: Vec<Manifest>,
    pub summary: Summary,
}

impl NewList {
    pub fn add_new(&mut self, manifests: &[Manifest], live: &FileTotals) {
        self.manifests.extend_from_slice(manifests);
        self.summary.created_manifests += manifests.len();
        self.summary.live.add(live);
    }

    /// Adds a manifest of the parent. One without live entries is dropped, because it only records
    /// what an earlier snapshot has removed.
    pub fn keep(&mut self, loaded: &LoadedManifest) {
        if loaded.manifest.statistics.live().files > 0 {
            self.manifests.push(loaded.manifest.clone());
            self.summary.kept_manifests += 1;
            self.summary.live.add(&loaded.totals);
        }
    }
}

/// Writes the files of a new snapshot, for each attempt of one commit.
///
/// All attempts use the same snapshot id, because the manifests contain it. Each attempt has its
/// own manifest list, sequence number and row ids.
pub struct SnapshotWriter {
    directory: Location,
    write_id: Uuid,
    pub(super) snapshot_id: i64,
    started_files: Mutex<Vec<Location>>,
    /// The paths of the last snapshot's manifests and of its manifest list.
    used_paths: HashSet<String>,
    pub(super) reusable: ReusableManifests,
}

impl SnapshotWriter {
    /// The files go to `directory`, and each has `write_id` in its name.
    pub fn new(directory: Location, write_id: Uuid) -> Self {
        let (high, low) = host::unique_id().as_u64_pair();
        Self {
            directory,
            write_id,
            snapshot_id: (high ^ low).cast_signed() & i64::MAX,
            started_files: Mutex::default(),
            used_paths: HashSet::new(),
            reusable: ReusableManifests::default(),
        }
    }

    fn started_files(&self) -> MutexGuard<'_, Vec<Location>> {
        self.started_files
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns an unused location. `name` receives a number that no other file of this writer has.
    /// Several writers can share a write id, so the name must contain the snapshot id too.
    fn new_file(&self, name: impl FnOnce(usize) -> String) -> Location {
        let mut files = self.started_files();
        let file = self.directory.join(&name(files.len()));
        files.push(file.clone());
        file
    }

    pub async fn store_manifest(
        &self,
        encoded: EncodedManifest,
        stores: &Stores,
    ) -> Result<Manifest, Error> {
        let file = self
            .new_file(|number| format!("{}-{}-m{number}.avro", self.write_id, self.snapshot_id));
        stores.write(&file, &encoded.bytes).await?;
        Ok(Manifest {
            path: file.to_string(),
            length: encoded.bytes.len() as i64,
            spec_id: encoded.spec_id,
            content: encoded.content,
            sequence_number: None,
            added_snapshot_id: self.snapshot_id,
            first_row_id: None,
            statistics: encoded.statistics,
        })
    }

    /// Fails if the table has the snapshot of an attempt that was taken to have failed. The kind of
    /// the error tells the caller to keep the files.
    ///
    /// This must precede the search for conflicts. The plan would conflict with that very snapshot,
    /// whose files would then be deleted.
    pub fn check_not_landed(&self, table: &IcebergTable) -> Result<(), Error> {
        if table.metadata.snapshot(self.snapshot_id).is_none() {
            return Ok(());
        }
        let message = format!(
            "The table has the snapshot {}, although its commit appeared to have failed.",
            self.snapshot_id
        );
        Err(Error::new(ErrorKind::CommitStateUnknown, message).with_hint("Run again."))
    }

    /// Writes a child of the head of `branch`. `kept` must be all manifests of that head except
    /// those that `replacement` replaces.
    pub async fn replace_manifests(
        &mut self,
        table: &IcebergTable,
        layout: &Layout,
        branch: &str,
        kept: &LoadedManifests,
        replacement: &ManifestReplacement,
        stores: &Stores,
    ) -> Result<NewSnapshot, Error> {
        let mut written = Count::default();
        for manifest in &replacement.added {
            written.add(manifest.statistics.live());
        }
        let read = replacement.count;
        if written != read {
            return Err(refusal(format!(
                "The new manifests list {} files with {} rows, but the old ones list {} with {}.",
                written.files, written.rows, read.files, read.rows
            )));
        }
        let mut list = NewList::default();
        list.add_new(&replacement.added, &replacement.totals);
        for loaded in kept.manifests.iter().map(Arc::as_ref) {
            list.keep(loaded);
        }
        list.summary.replaced_manifests = replacement.replaced.len();
        list.summary.processed_entries = read.files;
        self.write_list(table, layout, branch, list, stores).await
    }

    /// Writes the manifest list of a child of the head of `branch`.
    pub(super) async fn write_list(
        &mut self,
        table: &IcebergTable,
        layout: &Layout,
        branch: &str,
        list: NewList,
        stores: &Stores,
    ) -> Result<NewSnapshot, Error> {
        let metadata = &table.metadata;
        let snapshot_id = self.snapshot_id;
        let format_version = layout.format_version;
        let parent_snapshot_id = branch_head(table, branch)
            .ok_or_else(|| refusal(format!("The table has no branch named {branch}.")))?;
        self.check_not_landed(table)?;
        if format_version != metadata.format_version {
            return Err(refusal("The table's format version has changed."));
        }
        let file =
            self.new_file(|number| format!("snap-{snapshot_id}-{number}-{}.avro", self.write_id));
        let mut snapshot = NewSnapshot {
            branch: branch.to_owned(),
            snapshot_id,
            parent_snapshot_id,
            sequence_number: next_sequence_number(table, layout)?,
            timestamp_ms: next_timestamp_ms(table),
            summary: list.summary.to_map(),
            manifest_list: file.to_string(),
            schema_id: layout.schema_id,
            first_row_id: first_row_id(table)?,
            added_rows: None,
        };
        let mut manifests = list.manifests;
        // Java lists the data manifests before the delete manifests.
        manifests.sort_by_key(|manifest| manifest.content);
        let mut used_paths = HashSet::from([file.to_string()]);
        for manifest in &manifests {
            used_paths.insert(manifest.path.clone());
        }
        let described = snapshot.clone();
        let specs = layout.specs.clone();
        let sync = host::unique_id().into_bytes();
        let encoding = compute(move || {
            Ok(encode_list(
                format_version,
                &specs,
                &described,
                manifests,
                sync,
            ))
        });
        let encoded = encoding
            .await?
            .map_err(|error| error.in_file(&table.metadata_location))?;
        stores.write(&file, &encoded.content).await?;
        snapshot.added_rows = encoded.added_rows;
        self.used_paths = used_paths;
        Ok(snapshot)
    }

    /// Returns the files that it has written and that the last snapshot does not use.
    pub fn superseded_files(&self) -> Vec<Location> {
        let mut files = self.all_files();
        files.retain(|file| !self.used_paths.contains(&file.to_string()));
        files
    }

    /// Returns every file that it has written, or has started to write.
    pub fn all_files(&self) -> Vec<Location> {
        self.started_files().clone()
    }
}

/// Returns the error for a snapshot that must not be committed.
pub(super) fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::CommitFailed, message)
        .with_context("No snapshot was written.")
        .with_hint("Run again.")
}

fn next_sequence_number(table: &IcebergTable, layout: &Layout) -> Result<Option<i64>, Error> {
    if layout.format_version == 1 {
        return Ok(None);
    }
    let snapshots = table.metadata.snapshots.iter();
    let used = snapshots.filter_map(|snapshot| snapshot.sequence_number);
    let next = used
        .fold(layout.last_sequence_number, i64::max)
        .checked_add(1);
    next.map(Some)
        .ok_or_else(|| refusal("The table's last-sequence-number has the highest possible value."))
}

/// Returns the table's `next-row-id`. Fails if a snapshot has already assigned ids from there on.
fn first_row_id(table: &IcebergTable) -> Result<Option<i64>, Error> {
    let metadata = &table.metadata;
    if !metadata.has_row_lineage() {
        return Ok(None);
    }
    let next = metadata.next_row_id.unwrap_or(0);
    for snapshot in &metadata.snapshots {
        if let (Some(first), Some(rows)) = (snapshot.first_row_id, snapshot.added_rows)
            && first.saturating_add(rows) > next
        {
            let message = format!(
                "The next-row-id in {} is below the row ids of the snapshot {}.",
                table.metadata_location, snapshot.snapshot_id
            );
            return Err(Error::new(ErrorKind::UnsupportedTable, message)
                .with_hint("Repair the table with its own engine."));
        }
    }
    Ok(Some(next))
}

/// Returns the present, unless another writer's clock is ahead of ours. Java refuses to load a
/// table whose snapshot log or metadata log goes back in time by more than a minute.
fn next_timestamp_ms(table: &IcebergTable) -> i64 {
    let metadata = &table.metadata;
    let logged = metadata.snapshot_log.iter().map(|entry| entry.timestamp_ms);
    let latest_ms = logged.fold(metadata.last_updated_ms, i64::max);
    host::utc_now()
        .timestamp_millis()
        .max(latest_ms.saturating_add(1))
}
