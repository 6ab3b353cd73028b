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
    ) -> Result<T, Failure> {
        let bytes = length.unwrap_or(0).clamp(0, READ_AHEAD_BYTES.into()) as u32;
        // No single manifest takes so much of the budget that it must be read alone.
        let _memory = self.read_ahead.acquire_many(bytes.min(READ_AHEAD_BYTES / 4)).await;
        let content = self.stores.read(file).await?;
        let _core = self.cores.acquire().await;
        let decoded = blocking(move || decode(&content)).await.map_err(|error| error.reading(file))?;
        decoded.map_err(|error| error.in_file(file))
    }

    async fn manifests_of(&self, snapshot: &Snapshot, holder: &Location) -> Result<Vec<ManifestFile>, Failure> {
        match (&snapshot.manifest_list, &snapshot.manifests) {
            (Some(list), _) => self.decode(&absolute(list, holder)?.to_location(), None, manifest::read_list).await,
            (None, Some(paths)) => Ok(paths
                .iter()
                .map(|path| ManifestFile { path: path.clone(), length: None, live_files: None })
                .collect()),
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
        visit: &mut (impl FnMut(&LocationRef<'_>, Role) -> Result<(), Failure> + Send),
    ) -> Result<(), Failure> {
        let log = metadata.metadata_log.iter().map(|entry| entry.metadata_file.as_str());
        for path in log.chain(metadata.statistics_files()) {
            visit(&absolute(path, holder)?, Role::Metadata)?;
        }
        let manifests = self.new_manifests(metadata, holder, visit).await?;
        self.progress.manifests.add(manifests.len());

        let reader = &self.reader;
        let mut read = stream::iter(manifests)
            .map(|(manifest, role)| async move {
                let file = absolute(&manifest.path, holder)?.to_location();
                let paths = reader.decode(&file, manifest.length, move |bytes| manifest.read_whole(bytes)).await?;
                Ok::<_, Failure>((file, paths, role))
            })
            .buffer_unordered(CONCURRENT_READS);
        while let Some((file, paths, role)) = read.try_next().await? {
            visit(&file.as_ref(), role)?;
            paths.iter().try_for_each(|path| visit(&absolute(path, &file)?, role))?;
            self.progress.read_manifests.add(1);
        }
        Ok(())
    }

    /// Reads the manifest lists, dropping each at once: together they can be quadratic in the number of snapshots.
    async fn new_manifests(
        &mut self,
        metadata: &TableMetadata,
        holder: &Location,
        visit: &mut (impl FnMut(&LocationRef<'_>, Role) -> Result<(), Failure> + Send),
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
        while let Some((snapshot, manifests)) = lists.try_next().await? {
            let role = if heads.contains(&snapshot.snapshot_id) { Role::Head } else { Role::History };
            if let Some(list) = &snapshot.manifest_list {
                visit(&absolute(list, holder)?, role)?;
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
        self.check_lists_are_whole(metadata, holder)?;
        self.read_manifests.extend(found.keys().cloned());
        Ok(found.into_values().collect())
    }

    /// Nothing records a manifest list's length, and one that is cut between two blocks is valid Avro. Its snapshot's
    /// totals are the only witness. Totals that are merely wrong are carried from parent to child; a cut is not.
    fn check_lists_are_whole(&self, metadata: &TableMetadata, holder: &Location) -> Result<(), Failure> {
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
