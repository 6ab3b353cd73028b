//! The files that are kept for versions of the table which may be current in a catalog that we cannot see.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};

use crate::common::Error;
use crate::common::location::Location;
use crate::iceberg::metadata::{Snapshot, TableMetadata};
use crate::iceberg::reader::{CONCURRENT_READS, Found, Reader};
use crate::iceberg::{FormatError, absolute, manifest};
use crate::removal::orphans::KeptPaths;
use crate::removal::orphans::strays::{self, ListedFile};
use crate::storage::Stores;

#[derive(Default)]
pub struct OtherHistories {
    /// The last version of each chain behind a gap. All of its snapshots are kept.
    pub chain_tips: Vec<Location>,
    /// The earlier versions of those chains. Only the metadata files themselves are kept.
    pub chain_files: Vec<Location>,
    /// Commits that have a snapshot which our table lacks. Most of them have failed, so only the current snapshots of
    /// their branches and tags are kept, and only until the orphan scan moves the metadata file to the trash.
    pub single_commits: Vec<ListedFile>,
}

impl OtherHistories {
    /// Reads the manifests of these versions. It skips a manifest or a manifest list that `is_live` in our own table,
    /// because everything that such a file references is live too.
    pub async fn kept_paths(
        &self,
        stores: &Stores,
        is_live: impl Fn(&Location) -> bool + Send + Sync,
    ) -> Result<KeptPaths, Error> {
        let mut walk = Walk {
            reader: Reader::new(stores),
            is_live,
            read: HashSet::new(),
            kept: KeptPaths::default(),
        };
        if let Some(tip) = self.chain_tips.first() {
            tracing::warn!(
                "Some metadata files are missing, so nothing shows whether {tip} is an earlier version of this table. \
                 Its history and its files are kept. If no other catalog uses it, add the table's own UUID to \
                 ignoreTableUuids for one orphan scan."
            );
        }
        for file in self.chain_tips.iter().chain(&self.chain_files) {
            walk.kept.insert(&file.to_string());
        }
        for tip in &self.chain_tips {
            let Some(metadata) = walk.read_metadata(tip).await? else {
                continue;
            };
            for file in metadata
                .statistics
                .iter()
                .chain(&metadata.partition_statistics)
            {
                walk.kept.insert(&file.statistics_path);
            }
            for snapshot in &metadata.snapshots {
                walk.keep_snapshot(snapshot, tip).await?;
            }
        }
        for commit in &self.single_commits {
            let Some(metadata) = walk.read_metadata(&commit.location).await? else {
                continue;
            };
            let heads = metadata.heads();
            for snapshot in metadata
                .snapshots
                .iter()
                .filter(|snapshot| heads.contains(&snapshot.snapshot_id))
            {
                walk.keep_snapshot(snapshot, &commit.location).await?;
            }
        }
        Ok(walk.kept)
    }
}

/// An abandoned history has usually lost files. No reader gets past a missing or damaged one, so neither need we.
fn if_readable<T>(found: Found<T>, file: &Location) -> Result<Option<T>, Error> {
    match found {
        None | Some((Err(FormatError::Damaged(_)), _)) => Ok(None),
        Some((decoded, _)) => decoded.map(Some).map_err(|error| error.in_file(file)),
    }
}

struct Walk<'a, F> {
    reader: Reader<'a>,
    is_live: F,
    /// The manifest lists and manifests that have been read, by their whole paths.
    read: HashSet<String>,
    kept: KeptPaths,
}

impl<F: Fn(&Location) -> bool + Send + Sync> Walk<'_, F> {
    async fn read_metadata(&self, file: &Location) -> Result<Option<TableMetadata>, Error> {
        let found = self
            .reader
            .find(file, None, |bytes| {
                TableMetadata::parse(&strays::json_of(bytes)?)
            })
            .await?;
        if_readable(found, file)
    }

    /// Keeps a manifest or a manifest list, and returns its location if it has yet to be read.
    fn keep_unread(&mut self, path: &str, holder: &Location) -> Result<Option<Location>, Error> {
        let file = absolute(path, holder)?.to_location();
        if (self.is_live)(&file) || !self.read.insert(path.to_owned()) {
            return Ok(None);
        }
        self.kept.insert(path);
        Ok(Some(file))
    }

    async fn keep_snapshot(&mut self, snapshot: &Snapshot, holder: &Location) -> Result<(), Error> {
        if let Some(list) = &snapshot.manifest_list
            && self.keep_unread(list, holder)?.is_none()
        {
            return Ok(());
        }
        let listed = self.reader.list(snapshot, holder).await?;
        let mut unread = Vec::new();
        for manifest in if_readable(listed.found, &listed.file)?.unwrap_or_default() {
            if let Some(file) = self.keep_unread(&manifest.path, holder)? {
                unread.push((file, manifest.length));
            }
        }
        let reader = &self.reader;
        let mut manifests = stream::iter(unread)
            .map(|(file, length)| async move {
                if_readable(
                    reader
                        .find(&file, length, |bytes| manifest::read_live_files(bytes))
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
