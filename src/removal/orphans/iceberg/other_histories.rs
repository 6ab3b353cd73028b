//! Collects the files of those versions of the table that may be current in a catalog that we have
//! no access to.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};

use crate::common::Error;
use crate::common::location::Location;
use crate::iceberg::metadata::{Snapshot, TableMetadata};
use crate::iceberg::reader::{CONCURRENT_READS, ReadOutcome, Reader};
use crate::iceberg::{FormatError, manifest, parse_absolute};
use crate::removal::orphans::KeptPaths;
use crate::removal::orphans::metadata_files::{self, ListedFile};
use crate::storage::Stores;

/// The versions with the table's UUID that are neither proven ancestors nor part of a proven fork.
#[derive(Default)]
pub struct OtherHistories {
    /// The last version of each chain behind a gap. All of its snapshots are kept.
    pub chain_tips: Vec<Location>,
    /// The earlier versions of those chains. Only the metadata files themselves are kept.
    pub chain_files: Vec<Location>,
    /// Single commits that have a snapshot which our table does not have. Most of them are failed
    /// commits, so only the current snapshots of their branches and tags are kept, and only until
    /// the orphan scan moves the metadata file to the trash.
    pub single_commits: Vec<ListedFile>,
}

impl OtherHistories {
    /// Reads the manifests of these versions, and returns the files to keep.
    ///
    /// A manifest or a manifest list is skipped if `is_referenced` says that our own table
    /// references it, because our table then references all of its files too.
    pub async fn kept_paths(
        &self,
        stores: &Stores,
        is_referenced: impl Fn(&Location) -> bool + Send + Sync,
    ) -> Result<KeptPaths, Error> {
        let mut collector = PathCollector {
            reader: Reader::new(stores),
            is_referenced,
            read: HashSet::new(),
            kept: KeptPaths::default(),
        };
        if let Some(tip) = self.chain_tips.first() {
            tracing::warn!(
                "Some metadata files are missing, so nothing shows whether {tip} is an earlier \
                 version of this table. Its history and its files are kept. If no other catalog \
                 uses it, add the table's own UUID to ignoreTableUuids for one orphan scan."
            );
        }
        for file in self.chain_tips.iter().chain(&self.chain_files) {
            collector.kept.insert(&file.to_string());
        }
        for tip in &self.chain_tips {
            let Some(metadata) = collector.read_metadata(tip).await? else {
                continue;
            };
            for file in metadata
                .statistics
                .iter()
                .chain(&metadata.partition_statistics)
            {
                collector.kept.insert(&file.statistics_path);
            }
            for snapshot in &metadata.snapshots {
                collector.keep_snapshot(snapshot, tip).await?;
            }
        }
        for commit in &self.single_commits {
            let Some(metadata) = collector.read_metadata(&commit.location).await? else {
                continue;
            };
            let heads = metadata.ref_snapshot_ids();
            for snapshot in metadata
                .snapshots
                .iter()
                .filter(|snapshot| heads.contains(&snapshot.snapshot_id))
            {
                collector.keep_snapshot(snapshot, &commit.location).await?;
            }
        }
        Ok(collector.kept)
    }
}

/// Maps a missing or damaged file to `None`. An abandoned history has usually lost files. No reader
/// can find the files that such a file referenced, so they need not be kept.
fn if_readable<T>(found: ReadOutcome<T>, file: &Location) -> Result<Option<T>, Error> {
    match found {
        None | Some((Err(FormatError::Damaged(_)), _)) => Ok(None),
        Some((decoded, _)) => decoded.map(Some).map_err(|error| error.in_file(file)),
    }
}

struct PathCollector<'a, F> {
    reader: Reader<'a>,
    is_referenced: F,
    /// The full paths of the manifest lists and manifests that have been read.
    read: HashSet<String>,
    kept: KeptPaths,
}

impl<F: Fn(&Location) -> bool + Send + Sync> PathCollector<'_, F> {
    async fn read_metadata(&self, file: &Location) -> Result<Option<TableMetadata>, Error> {
        let found = self
            .reader
            .try_read(file, None, |bytes| {
                TableMetadata::parse(&metadata_files::json_of(bytes)?)
            })
            .await?;
        if_readable(found, file)
    }

    /// Keeps a manifest or a manifest list and returns its location, unless it has already been
    /// read or our own table references it.
    fn keep_if_unread(
        &mut self,
        path: &str,
        metadata_location: &Location,
    ) -> Result<Option<Location>, Error> {
        let file = parse_absolute(path, metadata_location)?.to_location();
        if (self.is_referenced)(&file) || !self.read.insert(path.to_owned()) {
            return Ok(None);
        }
        self.kept.insert(path);
        Ok(Some(file))
    }

    async fn keep_snapshot(
        &mut self,
        snapshot: &Snapshot,
        metadata_location: &Location,
    ) -> Result<(), Error> {
        if let Some(list) = &snapshot.manifest_list
            && self.keep_if_unread(list, metadata_location)?.is_none()
        {
            return Ok(());
        }
        let listed = self
            .reader
            .read_manifest_list(snapshot, metadata_location)
            .await?;
        let mut unread = Vec::new();
        for manifest in if_readable(listed.outcome, &listed.file)?.unwrap_or_default() {
            if let Some(file) = self.keep_if_unread(&manifest.path, metadata_location)? {
                unread.push((file, manifest.length));
            }
        }
        let reader = &self.reader;
        let mut manifests = stream::iter(unread)
            .map(|(file, length)| async move {
                if_readable(
                    reader
                        .try_read(&file, length, |bytes| manifest::read_live_files(bytes))
                        .await?,
                    &file,
                )
            })
            .buffer_unordered(CONCURRENT_READS);
        while let Some(files) = manifests.try_next().await? {
            for (path, _size) in files.unwrap_or_default() {
                self.kept.insert(&path);
            }
        }
        Ok(())
    }
}
