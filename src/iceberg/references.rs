//! Finds every file that a table's metadata references. Each manifest list and manifest is read
//! once.

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::manifest::ManifestFile;
use super::metadata::{Snapshot, TableMetadata};
use super::reader::{CONCURRENT_READS, ReadOutcome, Reader, SnapshotManifests, require_decoded};
use super::totals::FileCountCheck;
use super::{FormatError, parse_absolute};
use crate::common::Error;
use crate::common::location::{Location, LocationRef};
use crate::common::progress::Progress;
use crate::common::references::{Role, Visit};
use crate::storage::Stores;

/// Says whether a file is part of a table's metadata or of its data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileLayer {
    /// A manifest list, a manifest or a statistics file.
    Metadata,
    /// A data file, a delete file or a file of deletion vectors.
    Data,
}

/// Counts the manifest lists and manifests of expiring snapshots that are missing or damaged.
#[derive(Clone, Copy, Debug, Default)]
pub struct UnreadableFiles {
    pub files: i64,
}

impl UnreadableFiles {
    /// Returns the decoded content, or counts the file and returns `None` if it is missing or
    /// damaged. An unsupported feature or an exceeded limit is still an error.
    fn skip_if_damaged<T>(
        &mut self,
        found: ReadOutcome<T>,
        file: &Location,
    ) -> Result<Option<T>, Error> {
        match found {
            Some((Ok(decoded), _)) => Ok(Some(decoded)),
            None | Some((Err(FormatError::Damaged(_)), _)) => {
                tracing::debug!(
                    "{file} is missing or damaged, and only expiring snapshots reference it."
                );
                self.files += 1;
                Ok(None)
            }
            Some((Err(error), _)) => Err(error.in_file(file)),
        }
    }
}

/// Visits the files that a table references.
///
/// It remembers which manifest lists and manifests it has read. Those files are immutable, so a
/// walk of a newer version of the table reads only the new ones.
pub struct ManifestWalker<'a> {
    reader: Reader<'a>,
    progress: &'a Progress,
    // These sets hold full paths and not hashes. A collision would skip a manifest, and the files
    // in that manifest would then look like orphans.
    walked_lists: HashSet<String>,
    walked_manifests: HashSet<String>,
    shortfalls: FileCountCheck,
}

impl<'a> ManifestWalker<'a> {
    pub fn new(stores: &'a Stores, progress: &'a Progress) -> Self {
        Self {
            reader: Reader::new(stores),
            progress,
            walked_lists: HashSet::new(),
            walked_manifests: HashSet::new(),
            shortfalls: FileCountCheck::default(),
        }
    }

    /// Visits each file that `metadata` references. `metadata_file` is where it was read from.
    ///
    /// A file may be visited more than once. The contents of a manifest that an earlier walk has
    /// read are not visited again. The walk fails if a manifest list or a manifest is missing,
    /// damaged or truncated, because the caller may delete any file that is not visited.
    pub async fn walk(
        &mut self,
        metadata: &TableMetadata,
        metadata_file: &Location,
        visit: &mut impl Visit,
    ) -> Result<(), Error> {
        self.walk_some_snapshots(metadata, metadata_file, visit)
            .await?;
        self.check_no_truncated_lists(metadata, metadata_file)
    }

    /// Visits the files that the snapshots in `expiring` reference, except through a manifest list
    /// or manifest that an earlier walk has read.
    ///
    /// Use this only to find candidates for deletion. A manifest list or manifest that is missing
    /// or damaged is skipped. That is safe, because a file that is not visited is kept. This walk
    /// does not mark anything as read, so a later walk of the retained snapshots still reads every
    /// file that they share with the expiring ones.
    pub async fn walk_expiring(
        &mut self,
        expiring: &TableMetadata,
        metadata_file: &Location,
        visit: &mut (impl FnMut(&LocationRef<'_>, FileLayer, i64) -> Result<(), Error> + Send),
    ) -> Result<UnreadableFiles, Error> {
        for file in expiring
            .statistics
            .iter()
            .chain(&expiring.partition_statistics)
        {
            visit(
                &parse_absolute(&file.statistics_path, metadata_file)?,
                FileLayer::Metadata,
                file.file_size_in_bytes.unwrap_or(0),
            )?;
        }
        let mut unreadable = UnreadableFiles::default();
        let manifests = self
            .find_expiring_manifests(expiring, metadata_file, &mut unreadable, visit)
            .await?;
        self.progress.total_manifests.add(manifests.len());

        let reader = &self.reader;
        let mut read = stream::iter(manifests.into_values())
            .map(|manifest| async move {
                let file = parse_absolute(&manifest.path, metadata_file)?.to_location();
                let found = reader
                    .try_read(&file, manifest.length, move |bytes| {
                        manifest.read_complete(bytes)
                    })
                    .await?;
                Ok::<_, Error>((file, found))
            })
            .buffer_unordered(CONCURRENT_READS);
        while let Some((manifest, found)) = read.try_next().await? {
            if let Some((_, size)) = &found {
                visit(&manifest.as_ref(), FileLayer::Metadata, *size)?;
            }
            let files = unreadable.skip_if_damaged(found, &manifest)?;
            for (path, size) in files.unwrap_or_default() {
                visit(&parse_absolute(&path, &manifest)?, FileLayer::Data, size)?;
            }
            self.progress.read_manifests.add(1);
        }
        Ok(unreadable)
    }

    /// Visits the manifest lists of the expiring snapshots. Returns the manifests in those lists
    /// that no earlier walk has read, by their paths.
    async fn find_expiring_manifests(
        &mut self,
        expiring: &TableMetadata,
        metadata_file: &Location,
        unreadable: &mut UnreadableFiles,
        visit: &mut (impl FnMut(&LocationRef<'_>, FileLayer, i64) -> Result<(), Error> + Send),
    ) -> Result<BTreeMap<String, ManifestFile>, Error> {
        let is_unread = |snapshot: &&Snapshot| {
            snapshot
                .manifest_list
                .as_ref()
                .is_none_or(|list| !self.walked_lists.contains(list))
        };
        let unread = expiring.snapshots.iter().filter(is_unread).collect();
        let mut new_manifests: BTreeMap<String, ManifestFile> = BTreeMap::new();
        let mut lists = self
            .reader
            .read_manifest_lists(unread, metadata_file)
            .boxed();
        while let Some(SnapshotManifests {
            snapshot,
            file,
            outcome: found,
        }) = lists.try_next().await?
        {
            if let (Some(list), Some((_, size))) = (&snapshot.manifest_list, &found) {
                visit(
                    &parse_absolute(list, metadata_file)?,
                    FileLayer::Metadata,
                    *size,
                )?;
            }
            let Some(manifests) = unreadable.skip_if_damaged(found, &file)? else {
                continue;
            };
            self.shortfalls.record(snapshot, &manifests);
            for manifest in manifests {
                if !self.walked_manifests.contains(&manifest.path)
                    && !new_manifests.contains_key(&manifest.path)
                {
                    new_manifests.insert(manifest.path.clone(), manifest);
                }
            }
        }
        Ok(new_manifests)
    }

    /// Does what [`ManifestWalker::walk`] does for metadata that holds only some of a table's
    /// snapshots.
    ///
    /// It cannot detect a truncated manifest list, because that check compares a snapshot with its
    /// parent. Call [`ManifestWalker::check_no_truncated_lists`] once all snapshots have been
    /// walked.
    pub async fn walk_some_snapshots(
        &mut self,
        metadata: &TableMetadata,
        metadata_file: &Location,
        visit: &mut impl Visit,
    ) -> Result<(), Error> {
        for entry in &metadata.metadata_log {
            visit(
                &parse_absolute(&entry.metadata_file, metadata_file)?,
                Role::Metadata,
                0,
            )?;
        }
        for file in metadata
            .statistics
            .iter()
            .chain(&metadata.partition_statistics)
        {
            visit(
                &parse_absolute(&file.statistics_path, metadata_file)?,
                Role::Metadata,
                file.file_size_in_bytes.unwrap_or(0),
            )?;
        }
        let manifests = self
            .find_new_manifests(metadata, metadata_file, visit)
            .await?;
        self.progress.total_manifests.add(manifests.len());

        let reader = &self.reader;
        let mut read = stream::iter(manifests)
            .map(|(manifest, role)| async move {
                let file = parse_absolute(&manifest.path, metadata_file)?.to_location();
                let read = reader
                    .read(&file, manifest.length, move |bytes| {
                        manifest.read_complete(bytes)
                    })
                    .await?;
                Ok::<_, Error>((file, read, role))
            })
            .buffer_unordered(CONCURRENT_READS);
        while let Some((manifest, (files, size), role)) = read.try_next().await? {
            visit(&manifest.as_ref(), role, size)?;
            for (path, size) in &files {
                visit(&parse_absolute(path, &manifest)?, role, *size)?;
            }
            self.progress.read_manifests.add(1);
        }
        Ok(())
    }

    /// Visits the manifest lists that no earlier walk has read. Returns the new manifests in those
    /// lists, and marks them as read. A manifest has the role `Head` if any head lists it.
    async fn find_new_manifests(
        &mut self,
        metadata: &TableMetadata,
        metadata_file: &Location,
        visit: &mut impl Visit,
    ) -> Result<Vec<(ManifestFile, Role)>, Error> {
        let heads = metadata.ref_snapshot_ids();
        let mut unread: Vec<&Snapshot> = metadata.snapshots.iter().collect();
        // The heads come first, so a list that a head shares with an older snapshot gets the role
        // `Head`.
        unread.sort_by_key(|snapshot| !heads.contains(&snapshot.snapshot_id));
        unread.retain(|snapshot| {
            snapshot
                .manifest_list
                .as_ref()
                .is_none_or(|list| self.walked_lists.insert(list.clone()))
        });

        let mut new_manifests: BTreeMap<String, (ManifestFile, Role)> = BTreeMap::new();
        let mut lists = self
            .reader
            .read_manifest_lists(unread, metadata_file)
            .boxed();
        while let Some(SnapshotManifests {
            snapshot,
            file,
            outcome: found,
        }) = lists.try_next().await?
        {
            let (manifests, size) = require_decoded(found, &file)?;
            let role = if heads.contains(&snapshot.snapshot_id) {
                Role::Head
            } else {
                Role::History
            };
            if let Some(list) = &snapshot.manifest_list {
                visit(&parse_absolute(list, metadata_file)?, role, size)?;
            }
            self.shortfalls.record(snapshot, &manifests);
            for manifest in manifests {
                if self.walked_manifests.contains(&manifest.path) {
                    continue;
                }
                match new_manifests.get_mut(&manifest.path) {
                    Some((_, known_role)) if role == Role::Head => *known_role = role,
                    Some(_) => {}
                    None => {
                        new_manifests.insert(manifest.path.clone(), (manifest, role));
                    }
                }
            }
        }
        drop(lists);
        self.walked_manifests.extend(new_manifests.keys().cloned());
        Ok(new_manifests.into_values().collect())
    }

    /// Fails if a manifest list that has been read has fewer files than its snapshot's summary
    /// counts. See [`FileCountCheck`].
    pub fn check_no_truncated_lists(
        &self,
        metadata: &TableMetadata,
        metadata_file: &Location,
    ) -> Result<(), Error> {
        self.shortfalls.check(metadata, metadata_file)
    }
}
