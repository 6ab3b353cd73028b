//! Everything that a table's metadata reaches, with each manifest list and manifest read once.

use std::collections::{HashMap, HashSet};
use std::num::NonZero;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;

use super::manifest::{self, ManifestFile};
use super::metadata::{Snapshot, TableMetadata};
use super::{FormatError, absolute};
use crate::api::Failure;
use crate::api::location::{Location, LocationRef};
use crate::api::progress::Progress;
use crate::storage::{Stores, blocking};

pub const CONCURRENT_READS: usize = 32;
/// Bounds the compressed bytes of the manifests in flight, by the lengths that their lists record.
const READ_AHEAD_BYTES: u32 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A metadata or statistics file, which a healthy table may name and yet lack.
    Metadata,
    /// Part of some snapshot.
    History,
    /// Part of the current snapshot of a branch or tag.
    Head,
}

/// Takes each reached file, with its size in bytes, or 0 where nothing records that.
pub trait Visit: FnMut(&LocationRef<'_>, Role, i64) -> Result<(), Failure> + Send {}
impl<F: FnMut(&LocationRef<'_>, Role, i64) -> Result<(), Failure> + Send> Visit for F {}

/// Remembers what it has read, so that walking a newer version of the table reads only what is new.
pub struct Walker<'a> {
    reader: Reader<'a>,
    progress: &'a Progress,
    // Whole paths: a collision of hashes here would skip a manifest, and its files would look orphaned.
    read_lists: HashSet<String>,
    read_manifests: HashSet<String>,
    /// How many more files a snapshot's summary counts than its manifest list does.
    shortfalls: HashMap<i64, i64>,
}

struct Reader<'a> {
    stores: &'a Stores,
    read_ahead: Semaphore,
    cores: Semaphore,
}

impl Reader<'_> {
    async fn decode<T: Send + 'static>(
        &self,
        file: &Location,
        length: Option<i64>,
        decode: impl FnOnce(&[u8]) -> Result<T, FormatError> + Send + 'static,
    ) -> Result<(T, i64), Failure> {
        let bytes = length.unwrap_or(0).clamp(0, READ_AHEAD_BYTES.into()) as u32;
        // No single manifest takes so much of the budget that it must be read alone.
        let _memory = self.read_ahead.acquire_many(bytes.min(READ_AHEAD_BYTES / 4)).await;
        let content = self.stores.read(file).await?;
        let size = content.len() as i64;
        let _core = self.cores.acquire().await;
        let decoded = blocking(move || decode(&content)).await.map_err(|error| error.reading(file))?;
        Ok((decoded.map_err(|error| error.in_file(file))?, size))
    }

    async fn manifests_of(&self, snapshot: &Snapshot, holder: &Location) -> Result<(Vec<ManifestFile>, i64), Failure> {
        match (&snapshot.manifest_list, &snapshot.manifests) {
            (Some(list), _) => self.decode(&absolute(list, holder)?.to_location(), None, manifest::read_list).await,
            (None, Some(paths)) => Ok((
                paths.iter().map(|path| ManifestFile { path: path.clone(), length: None, live_files: None }).collect(),
                0,
            )),
            (None, None) => Err(FormatError::Unsupported("a snapshot without manifests".to_owned()).in_file(holder)),
        }
    }
}

impl<'a> Walker<'a> {
    pub fn new(stores: &'a Stores, progress: &'a Progress) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            reader: Reader {
                stores,
                read_ahead: Semaphore::new(READ_AHEAD_BYTES as usize),
                cores: Semaphore::new(cores),
            },
            progress,
            read_lists: HashSet::new(),
            read_manifests: HashSet::new(),
            shortfalls: HashMap::new(),
        }
    }

    /// Visits each file that `metadata`, read from `holder`, reaches: some more than once, none if an earlier walk did.
    pub async fn walk(
        &mut self,
        metadata: &TableMetadata,
        holder: &Location,
        visit: &mut impl Visit,
    ) -> Result<(), Failure> {
        self.walk_part(metadata, holder, visit).await?;
        self.check_lists_are_whole(metadata, holder)
    }

    /// As [`Walker::walk_part`], but a later walk reads these files again.
    pub async fn walk_and_forget(
        &mut self,
        metadata: &TableMetadata,
        holder: &Location,
        visit: &mut impl Visit,
    ) -> Result<(), Failure> {
        let remembered = (self.read_lists.clone(), self.read_manifests.clone());
        let walked = self.walk_part(metadata, holder, visit).await;
        (self.read_lists, self.read_manifests) = remembered;
        walked
    }

    /// For some of a table's snapshots. Once all have been walked, call [`Walker::check_lists_are_whole`].
    pub async fn walk_part(
        &mut self,
        metadata: &TableMetadata,
        holder: &Location,
        visit: &mut impl Visit,
    ) -> Result<(), Failure> {
        for entry in &metadata.metadata_log {
            visit(&absolute(&entry.metadata_file, holder)?, Role::Metadata, 0)?;
        }
        for file in metadata.statistics.iter().chain(&metadata.partition_statistics) {
            visit(&absolute(&file.statistics_path, holder)?, Role::Metadata, file.file_size_in_bytes.unwrap_or(0))?;
        }
        let manifests = self.new_manifests(metadata, holder, visit).await?;
        self.progress.manifests.add(manifests.len());

        let reader = &self.reader;
        let mut read = stream::iter(manifests)
            .map(|(manifest, role)| async move {
                let file = absolute(&manifest.path, holder)?.to_location();
                let read = reader.decode(&file, manifest.length, move |bytes| manifest.read_whole(bytes)).await?;
                Ok::<_, Failure>((file, read, role))
            })
            .buffer_unordered(CONCURRENT_READS);
        while let Some((manifest, (files, size), role)) = read.try_next().await? {
            visit(&manifest.as_ref(), role, size)?;
            files.iter().try_for_each(|(path, size)| visit(&absolute(path, &manifest)?, role, *size))?;
            self.progress.read_manifests.add(1);
        }
        Ok(())
    }

    /// Reads the manifest lists, dropping each at once: together they can be quadratic in the number of snapshots.
    async fn new_manifests(
        &mut self,
        metadata: &TableMetadata,
        holder: &Location,
        visit: &mut impl Visit,
    ) -> Result<Vec<(ManifestFile, Role)>, Failure> {
        let heads = metadata.heads();
        let mut unread: Vec<&Snapshot> = metadata.snapshots.iter().collect();
        // Heads first, so that two snapshots that share a list give it the stronger role.
        unread.sort_by_key(|snapshot| !heads.contains(&snapshot.snapshot_id));
        unread
            .retain(|snapshot| snapshot.manifest_list.as_ref().is_none_or(|list| self.read_lists.insert(list.clone())));

        let mut found: HashMap<String, (ManifestFile, Role)> = HashMap::new();
        let reader = &self.reader;
        let mut lists = stream::iter(0..unread.len())
            .map(|index| {
                let snapshot = unread[index];
                async move { Ok::<_, Failure>((snapshot, reader.manifests_of(snapshot, holder).await?)) }
            })
            .buffer_unordered(CONCURRENT_READS);
        while let Some((snapshot, (manifests, size))) = lists.try_next().await? {
            let role = if heads.contains(&snapshot.snapshot_id) { Role::Head } else { Role::History };
            if let Some(list) = &snapshot.manifest_list {
                visit(&absolute(list, holder)?, role, size)?;
            }
            let listed = manifests.iter().try_fold(0_i64, |sum, manifest| sum.checked_add(manifest.live_files?));
            if let (Some(total), Some(listed)) = (snapshot.summary.total_files(), listed) {
                self.shortfalls.insert(snapshot.snapshot_id, total.saturating_sub(listed));
            }
            for manifest in manifests.into_iter().filter(|manifest| !self.read_manifests.contains(&manifest.path)) {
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

    /// Nothing records a manifest list's length, and one that is cut between two blocks is valid Avro. Its snapshot's
    /// totals are the only witness. Totals that are merely wrong are carried from parent to child; a cut is not.
    pub fn check_lists_are_whole(&self, metadata: &TableMetadata, holder: &Location) -> Result<(), Failure> {
        let shortfall = |id: i64| self.shortfalls.get(&id).copied().filter(|missing| *missing > 0);
        let mut carried = HashSet::new();
        for snapshot in &metadata.snapshots {
            if let Some(parent) =
                snapshot.parent_snapshot_id.filter(|id| shortfall(*id) == shortfall(snapshot.snapshot_id))
            {
                carried.extend([parent, snapshot.snapshot_id]);
            }
        }
        for snapshot in metadata.snapshots.iter().filter(|snapshot| !carried.contains(&snapshot.snapshot_id)) {
            if let (Some(missing), Some(list)) = (shortfall(snapshot.snapshot_id), &snapshot.manifest_list) {
                let problem = format!(
                    "it names {missing} fewer files than the summary of snapshot {} counts \
                     (if the summary is what is wrong, a commit on top of that snapshot clears this)",
                    snapshot.snapshot_id
                );
                return Err(FormatError::Damaged(problem).in_file(&absolute(list, holder)?.to_location()));
            }
        }
        Ok(())
    }
}
