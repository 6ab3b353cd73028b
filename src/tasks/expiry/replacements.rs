//! Checks that the files which replaced the expiring ones exist.
//!
//! If a compaction's output is lost, or a manifest names it wrongly, the old snapshots hold the
//! only copy of its rows. Expiring them would make the loss permanent.
//!
//! Looking up every live file would be slow on a large table. A file that the oldest expiring
//! snapshots already had cannot have replaced any of their files, so only the files that the
//! branches have gained since then are checked. Those oldest snapshots are called baselines here.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, stream};

use crate::common::location::{Location, hash_path_text};
use crate::common::progress::Progress;
use crate::common::{Error, ErrorKind};
use crate::iceberg::manifest::ManifestFile;
use crate::iceberg::metadata::Snapshot;
use crate::iceberg::parse_absolute;
use crate::iceberg::reader::{CONCURRENT_READS, Reader, require_decoded};
use crate::iceberg::table::IcebergTable;
use crate::removal::OwnedLocations;
use crate::storage::Stores;
use crate::storage::file_sizes::FileSizes;
use crate::storage::spool::Spool;

/// With more baselines than this, comparing them costs more than it saves, so every live file is
/// checked.
const MAX_BASELINES: usize = 8;
/// Listing the table is cheaper than looking up each file, if more than one in this many of its
/// files is checked.
const FILES_PER_REQUEST: usize = 100;
const FILES_PER_BATCH: usize = 4096;

/// Manifests by their paths.
type Manifests = BTreeMap<String, ManifestFile>;

pub struct ReplacementCheck<'a> {
    pub stores: &'a Stores,
    pub progress: &'a Progress,
    pub table: &'a IcebergTable,
    pub expiring: &'a BTreeSet<i64>,
    /// The approximate number of files that the table references.
    pub table_file_count: usize,
}

impl ReplacementCheck<'_> {
    /// Fails with `LiveFilesMissing` if a file that a branch has gained since the baselines is
    /// missing from storage.
    pub async fn check(&self) -> Result<(), Error> {
        let reader = Reader::new(self.stores);
        let mut current = self.current_manifests(&reader).await?;
        let mut baselines = self.baseline_manifests(&reader).await?;
        let is_unchanged = |path: &&String| {
            !baselines.is_empty()
                && baselines
                    .iter()
                    .all(|baseline| baseline.contains_key(*path))
        };
        let unchanged: HashSet<String> = current.keys().filter(is_unchanged).cloned().collect();
        for manifests in baselines.iter_mut().chain([&mut current]) {
            manifests.retain(|path, _| !unchanged.contains(path));
        }

        // A rewritten manifest also lists files that the baselines already had, so the remaining
        // manifests are compared file by file.
        let mut old_files: Option<HashSet<u64>> = None;
        for baseline in baselines {
            let mut in_every_baseline = HashSet::new();
            self.for_each_file(&reader, baseline, |path| {
                let key = hash_path_text(&path);
                if old_files.as_ref().is_none_or(|known| known.contains(&key)) {
                    in_every_baseline.insert(key);
                }
                Ok(())
            })
            .await?;
            old_files = Some(in_every_baseline);
        }

        let mut skipped = old_files.unwrap_or_default();
        let mut gained = Spool::default();
        let mut count = 0;
        self.for_each_file(&reader, current, |path| {
            if skipped.insert(hash_path_text(&path)) {
                count += 1;
                gained.push(&path)?;
            }
            Ok(())
        })
        .await?;
        drop(skipped);
        self.check_exist(gained, count).await
    }

    /// Returns the manifests of the heads of all branches that are retained.
    async fn current_manifests(&self, reader: &Reader<'_>) -> Result<Manifests, Error> {
        let metadata = &self.table.metadata;
        let branches = metadata
            .refs()
            .into_values()
            .filter(|reference| !reference.is_tag());
        let heads: HashSet<i64> = branches
            .map(|branch| branch.snapshot_id)
            .filter(|id| !self.expiring.contains(id))
            .collect();
        let heads = metadata
            .snapshots
            .iter()
            .filter(|snapshot| heads.contains(&snapshot.snapshot_id));
        let mut manifests = Manifests::new();
        let mut lists = reader
            .read_manifest_lists(heads.collect(), &self.table.metadata_location)
            .boxed();
        while let Some(listed) = lists.try_next().await? {
            let (named, _) = require_decoded(listed.outcome, &listed.file)?;
            manifests.extend(by_path(named));
        }
        Ok(manifests)
    }

    /// Returns the manifests of each baseline, which is an expiring snapshot whose parent does not
    /// expire.
    ///
    /// A manifest list that is missing or damaged counts as empty. That is safe, because more files
    /// are then checked.
    async fn baseline_manifests(&self, reader: &Reader<'_>) -> Result<Vec<Manifests>, Error> {
        let is_baseline = |snapshot: &&Snapshot| {
            self.expiring.contains(&snapshot.snapshot_id)
                && snapshot
                    .parent_snapshot_id
                    .is_none_or(|parent| !self.expiring.contains(&parent))
        };
        let baselines: Vec<&Snapshot> = self
            .table
            .metadata
            .snapshots
            .iter()
            .filter(is_baseline)
            .collect();
        let mut manifests = Vec::new();
        if baselines.len() <= MAX_BASELINES {
            for snapshot in baselines {
                let listed = reader
                    .read_manifest_list(snapshot, &self.table.metadata_location)
                    .await?;
                manifests.push(by_path(
                    listed
                        .outcome
                        .and_then(|(named, _)| named.ok())
                        .unwrap_or_default(),
                ));
            }
        }
        Ok(manifests)
    }

    /// Visits the live files of `manifests`, and skips a manifest that is missing or damaged.
    ///
    /// Such a manifest can only belong to an expiring snapshot, because the caller has already read
    /// all manifests of the retained ones.
    async fn for_each_file(
        &self,
        reader: &Reader<'_>,
        manifests: Manifests,
        mut visit: impl FnMut(String) -> Result<(), Error> + Send,
    ) -> Result<(), Error> {
        let mut read = stream::iter(manifests.into_values())
            .map(|manifest| async move {
                let file =
                    parse_absolute(&manifest.path, &self.table.metadata_location)?.to_location();
                reader
                    .try_read(&file, manifest.length, move |bytes| {
                        manifest.read_complete(bytes)
                    })
                    .await
            })
            .buffer_unordered(CONCURRENT_READS);
        while let Some(found) = read.try_next().await? {
            if let Some((Ok(files), _)) = found {
                for (path, _) in files {
                    visit(path)?;
                }
            }
        }
        Ok(())
    }

    /// Fails if one of the `count` files in `paths` is missing. It skips the files in stores for
    /// which the Catalog has no credentials.
    async fn check_exist(&self, mut paths: Spool<String>, count: usize) -> Result<(), Error> {
        let root = &self.table.location;
        let expected_lookups = if count > self.table_file_count / FILES_PER_REQUEST {
            count
        } else {
            0
        };
        let file_sizes =
            FileSizes::prepare(self.stores, root, expected_lookups, self.progress).await?;
        let mut owned = OwnedLocations::of(self.table, false);
        for batch in paths.batches(FILES_PER_BATCH)? {
            let files = batch?
                .into_iter()
                .filter_map(|path| Location::parse(&path).ok());
            let accessible = files.filter(|file| {
                root.contains(file) || self.stores.has_identity_for(root, &file.store_id())
            });
            let (own, imported): (Vec<Location>, Vec<Location>) =
                accessible.partition(|file| owned.contains(file));
            check_found(&own, &file_sizes.sizes(&own).await?)?;
            // A table's credentials may not give access to the files that it has imported.
            match file_sizes.sizes(&imported).await {
                Ok(sizes) => check_found(&imported, &sizes)?,
                Err(_) => tracing::warn!(
                    "Files outside the table could not be looked up, and are assumed to exist."
                ),
            }
        }
        Ok(())
    }
}

fn by_path(manifests: Vec<ManifestFile>) -> Manifests {
    manifests
        .into_iter()
        .map(|manifest| (manifest.path.clone(), manifest))
        .collect()
}

/// Fails if one of `files` has no size, which means that it is missing.
fn check_found(files: &[Location], sizes: &[Option<i64>]) -> Result<(), Error> {
    let Some((file, _)) = files.iter().zip(sizes).find(|(_, size)| size.is_none()) else {
        return Ok(());
    };
    let message = format!(
        "{file} belongs to a current snapshot but is not in the store. The snapshots that would \
         expire may hold the only copy of its rows."
    );
    let hint = "Restore the file (restoreFiles looks in the trash), roll the table back, or set \
                allowMissingFiles: true.";
    Err(Error::new(ErrorKind::LiveFilesMissing, message).with_hint(hint))
}
