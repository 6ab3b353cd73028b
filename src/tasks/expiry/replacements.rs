//! Checks that the files which replaced the expiring ones exist.
//!
//! If a compaction's output is lost, or a manifest names it wrongly, the old snapshots are the only way back, and
//! expiring them would turn damage into loss. Asking the store about every live file would be slow on a large table.
//! A file that was already there when the expiring history began cannot have replaced anything in it, so only the
//! files that the branches have gained since then are checked.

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

/// Where the expiring history begins in more places than this, comparing them costs more than it saves.
const MAX_STARTS: usize = 8;
/// Listing the table is cheaper than asking about each file, once more than one in this many of its files is checked.
const FILES_PER_REQUEST: usize = 100;

type Manifests = BTreeMap<String, ManifestFile>;

pub struct Replacements<'a> {
    pub stores: &'a Stores,
    pub progress: &'a Progress,
    pub table: &'a IcebergTable,
    pub expiring: &'a BTreeSet<i64>,
    /// About how many files the table references.
    pub table_files: usize,
}

impl Replacements<'_> {
    /// Fails with `LiveFilesMissing` if a branch lacks a file that it has gained since the `expiring` snapshots began.
    pub async fn check(&self) -> Result<(), Error> {
        let reader = Reader::new(self.stores);
        let mut current = self.current_manifests(&reader).await?;
        let mut starts = self.manifests_at_starts(&reader).await?;
        let is_unchanged = |path: &&String| {
            !starts.is_empty() && starts.iter().all(|start| start.contains_key(*path))
        };
        let unchanged: HashSet<String> = current.keys().filter(is_unchanged).cloned().collect();
        for manifests in starts.iter_mut().chain([&mut current]) {
            manifests.retain(|path, _| !unchanged.contains(path));
        }

        // A rewritten manifest also lists files that were there all along.
        let mut old_files: Option<HashSet<u64>> = None;
        for start in starts {
            let mut in_every_start = HashSet::new();
            self.each_file(&reader, start, |path| {
                let key = hash_path_text(&path);
                if old_files.as_ref().is_none_or(|known| known.contains(&key)) {
                    in_every_start.insert(key);
                }
                Ok(())
            })
            .await?;
            old_files = Some(in_every_start);
        }

        let mut skipped = old_files.unwrap_or_default();
        let mut gained = Spool::default();
        let mut count = 0;
        self.each_file(&reader, current, |path| {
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

    /// The manifests of each expiring snapshot whose parent does not expire. A list that cannot be read counts as empty.
    async fn manifests_at_starts(&self, reader: &Reader<'_>) -> Result<Vec<Manifests>, Error> {
        let is_start = |snapshot: &&Snapshot| {
            self.expiring.contains(&snapshot.snapshot_id)
                && snapshot
                    .parent_snapshot_id
                    .is_none_or(|parent| !self.expiring.contains(&parent))
        };
        let starts: Vec<&Snapshot> = self
            .table
            .metadata
            .snapshots
            .iter()
            .filter(is_start)
            .collect();
        let mut manifests = Vec::new();
        if starts.len() <= MAX_STARTS {
            for snapshot in starts {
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

    /// Visits the live files of `manifests`. One that is missing or damaged belongs to an expiring snapshot, and is
    /// skipped: the caller has already read all that the retained snapshots reference.
    async fn each_file(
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
                files.into_iter().try_for_each(|(path, _)| visit(path))?;
            }
        }
        Ok(())
    }

    async fn check_exist(&self, mut paths: Spool<String>, count: usize) -> Result<(), Error> {
        let root = &self.table.location;
        let worth_listing = if count > self.table_files / FILES_PER_REQUEST {
            count
        } else {
            0
        };
        let holdings = FileSizes::prepare(self.stores, root, worth_listing, self.progress).await?;
        let mut owned = OwnedLocations::of(self.table, false);
        for batch in paths.batches(4096)? {
            let files = batch?
                .into_iter()
                .filter_map(|path| Location::parse(&path).ok());
            let reachable = files.filter(|file| {
                root.contains(file) || self.stores.has_identity_for(root, &file.store_id())
            });
            let (own, imported): (Vec<Location>, Vec<Location>) =
                reachable.partition(|file| owned.contains(file));
            check_found(&own, &holdings.sizes(&own).await?)?;
            // The credentials of a table need not cover the files that it has imported.
            match holdings.sizes(&imported).await {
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

fn check_found(files: &[Location], sizes: &[Option<i64>]) -> Result<(), Error> {
    match files.iter().zip(sizes).find(|(_, size)| size.is_none()) {
        None => Ok(()),
        Some((file, _)) => Err(Error::new(
            ErrorKind::LiveFilesMissing,
            format!(
                "{file} belongs to a current snapshot but is not in the store, and the snapshots that would expire may be \
             the only way back. Restore the file (restoreFiles looks in the trash), roll the table back, or set \
             allowMissingFiles: true."
            ),
        )),
    }
}
