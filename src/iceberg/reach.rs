//! Everything that a table's metadata reaches, with each manifest list and manifest read once.

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::manifest::ManifestFile;
use super::metadata::{Snapshot, TableMetadata};
use super::reader::{CONCURRENT_READS, Found, Listed, Reader, whole};
use super::totals::Shortfalls;
use super::{FormatError, absolute};
use crate::common::Error;
use crate::common::location::{Location, LocationRef};
use crate::common::progress::Progress;
use crate::common::references::{Role, Visit};
use crate::storage::Stores;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layer {
    /// A manifest list, a manifest or a statistics file.
    Metadata,
    /// A data file, a delete file or a file of deletion vectors.
    Data,
}

/// Counts the manifest lists and manifests of expiring snapshots that are missing or damaged.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unreadable {
    pub files: i64,
}

impl Unreadable {
    /// A file that we do not support is not damaged, and still refuses the table.
    fn unless_damaged<T>(&mut self, found: Found<T>, file: &Location) -> Result<Option<T>, Error> {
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

/// Remembers what it has read, so that walking a newer version of the table reads only what is new.
pub struct Walker<'a> {
    reader: Reader<'a>,
    progress: &'a Progress,
    // Whole paths: a collision of hashes here would skip a manifest, and its files would look orphaned.
    read_lists: HashSet<String>,
    read_manifests: HashSet<String>,
    shortfalls: Shortfalls,
}

impl<'a> Walker<'a> {
    pub fn new(stores: &'a Stores, progress: &'a Progress) -> Self {
        Self {
            reader: Reader::new(stores),
            progress,
            read_lists: HashSet::new(),
            read_manifests: HashSet::new(),
            shortfalls: Shortfalls::default(),
        }
    }

    /// Visits each file that `metadata`, read from `holder`, reaches: some more than once, none if an earlier walk did.
    pub async fn walk(
        &mut self,
        metadata: &TableMetadata,
        holder: &Location,
        visit: &mut impl Visit,
    ) -> Result<(), Error> {
        self.walk_part(metadata, holder, visit).await?;
        self.check_lists_are_whole(metadata, holder)
    }

    /// Visits what the snapshots of `expiring` reference, except through a list or manifest that was walked before.
    ///
    /// A list or manifest that is missing or damaged is skipped, so this must only be used to find files to delete:
    /// skipping can then only keep more. Nothing is remembered, so a later walk reads these files again.
    pub async fn walk_expiring(
        &mut self,
        expiring: &TableMetadata,
        holder: &Location,
        visit: &mut (impl FnMut(&LocationRef<'_>, Layer, i64) -> Result<(), Error> + Send),
    ) -> Result<Unreadable, Error> {
        for file in expiring
            .statistics
            .iter()
            .chain(&expiring.partition_statistics)
        {
            visit(
                &absolute(&file.statistics_path, holder)?,
                Layer::Metadata,
                file.file_size_in_bytes.unwrap_or(0),
            )?;
        }
        let mut unreadable = Unreadable::default();
        let is_unread = |snapshot: &&Snapshot| {
            snapshot
                .manifest_list
                .as_ref()
                .is_none_or(|list| !self.read_lists.contains(list))
        };
        let unread = expiring.snapshots.iter().filter(is_unread).collect();
        let reader = &self.reader;
        let mut manifests: BTreeMap<String, ManifestFile> = BTreeMap::new();
        let mut lists = reader.lists(unread, holder).boxed();
        while let Some(Listed {
            snapshot,
            file,
            found,
        }) = lists.try_next().await?
        {
            if let (Some(list), Some((_, size))) = (&snapshot.manifest_list, &found) {
                visit(&absolute(list, holder)?, Layer::Metadata, *size)?;
            }
            let Some(named) = unreadable.unless_damaged(found, &file)? else {
                continue;
            };
            self.shortfalls.note(snapshot, &named);
            for manifest in named {
                if !self.read_manifests.contains(&manifest.path)
                    && !manifests.contains_key(&manifest.path)
                {
                    manifests.insert(manifest.path.clone(), manifest);
                }
            }
        }

        self.progress.manifests.add(manifests.len());
        let mut read = stream::iter(manifests.into_values())
            .map(|manifest| async move {
                let file = absolute(&manifest.path, holder)?.to_location();
                let found = reader
                    .find(&file, manifest.length, move |bytes| {
                        manifest.read_whole(bytes)
                    })
                    .await?;
                Ok::<_, Error>((file, found))
            })
            .buffer_unordered(CONCURRENT_READS);
        while let Some((manifest, found)) = read.try_next().await? {
            if let Some((_, size)) = &found {
                visit(&manifest.as_ref(), Layer::Metadata, *size)?;
            }
            for (path, size) in unreadable
                .unless_damaged(found, &manifest)?
                .unwrap_or_default()
            {
                visit(&absolute(&path, &manifest)?, Layer::Data, size)?;
            }
            self.progress.read_manifests.add(1);
        }
        Ok(unreadable)
    }

    /// For some of a table's snapshots. Once all have been walked, call [`Walker::check_lists_are_whole`].
    pub async fn walk_part(
        &mut self,
        metadata: &TableMetadata,
        holder: &Location,
        visit: &mut impl Visit,
    ) -> Result<(), Error> {
        for entry in &metadata.metadata_log {
            visit(&absolute(&entry.metadata_file, holder)?, Role::Metadata, 0)?;
        }
        for file in metadata
            .statistics
            .iter()
            .chain(&metadata.partition_statistics)
        {
            visit(
                &absolute(&file.statistics_path, holder)?,
                Role::Metadata,
                file.file_size_in_bytes.unwrap_or(0),
            )?;
        }
        let manifests = self.new_manifests(metadata, holder, visit).await?;
        self.progress.manifests.add(manifests.len());

        let reader = &self.reader;
        let mut read = stream::iter(manifests)
            .map(|(manifest, role)| async move {
                let file = absolute(&manifest.path, holder)?.to_location();
                let read = reader
                    .decode(&file, manifest.length, move |bytes| {
                        manifest.read_whole(bytes)
                    })
                    .await?;
                Ok::<_, Error>((file, read, role))
            })
            .buffer_unordered(CONCURRENT_READS);
        while let Some((manifest, (files, size), role)) = read.try_next().await? {
            visit(&manifest.as_ref(), role, size)?;
            files
                .iter()
                .try_for_each(|(path, size)| visit(&absolute(path, &manifest)?, role, *size))?;
            self.progress.read_manifests.add(1);
        }
        Ok(())
    }

    async fn new_manifests(
        &mut self,
        metadata: &TableMetadata,
        holder: &Location,
        visit: &mut impl Visit,
    ) -> Result<Vec<(ManifestFile, Role)>, Error> {
        let heads = metadata.heads();
        let mut unread: Vec<&Snapshot> = metadata.snapshots.iter().collect();
        // Heads first, so that two snapshots that share a list give it the stronger role.
        unread.sort_by_key(|snapshot| !heads.contains(&snapshot.snapshot_id));
        unread.retain(|snapshot| {
            snapshot
                .manifest_list
                .as_ref()
                .is_none_or(|list| self.read_lists.insert(list.clone()))
        });

        let mut found: BTreeMap<String, (ManifestFile, Role)> = BTreeMap::new();
        let mut lists = self.reader.lists(unread, holder).boxed();
        while let Some(Listed {
            snapshot,
            file,
            found: listed,
        }) = lists.try_next().await?
        {
            let (manifests, size) = whole(listed, &file)?;
            let role = if heads.contains(&snapshot.snapshot_id) {
                Role::Head
            } else {
                Role::History
            };
            if let Some(list) = &snapshot.manifest_list {
                visit(&absolute(list, holder)?, role, size)?;
            }
            self.shortfalls.note(snapshot, &manifests);
            for manifest in manifests
                .into_iter()
                .filter(|manifest| !self.read_manifests.contains(&manifest.path))
            {
                match found.get_mut(&manifest.path) {
                    Some(known) if role == Role::Head => known.1 = role,
                    Some(_) => {}
                    None => _ = found.insert(manifest.path.clone(), (manifest, role)),
                }
            }
        }
        drop(lists);
        self.read_manifests.extend(found.keys().cloned());
        Ok(found.into_values().collect())
    }

    pub fn check_lists_are_whole(
        &self,
        metadata: &TableMetadata,
        holder: &Location,
    ) -> Result<(), Error> {
        self.shortfalls.check(metadata, holder)
    }
}
