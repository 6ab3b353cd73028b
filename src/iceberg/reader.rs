//! Fetches and decodes manifest lists and manifests, with bounds on memory and CPU use.

use std::num::NonZero;

use bytes::Bytes;
use futures::stream::{self, Stream, StreamExt};
use tokio::sync::Semaphore;

use super::manifest::{self, ManifestFile};
use super::metadata::Snapshot;
use super::{FormatError, parse_absolute};
use crate::common::Error;
use crate::common::location::Location;
use crate::storage::memory::MemoryBudget;
use crate::storage::{StoreError, Stores, run_blocking_io};

pub const CONCURRENT_READS: usize = 32;
/// The share of the process's buffers for the files that are being fetched or decoded. It is small,
/// because a decoded file is several times as large.
const READ_AHEAD_PERCENT: u64 = 7;
const MAX_READ_AHEAD_BYTES: u64 = 32 << 20;

/// The result of decoding a file, and the file's size. It is `None` if the file does not exist.
pub type ReadOutcome<T> = Option<(Result<T, FormatError>, i64)>;

pub struct Reader<'a> {
    pub stores: &'a Stores,
    read_ahead: MemoryBudget,
    cores: Semaphore,
}

/// Returns the decoded content and the size. Fails if the file is missing or cannot be decoded.
pub fn require_decoded<T>(found: ReadOutcome<T>, file: &Location) -> Result<(T, i64), Error> {
    let (decoded, size) = found.ok_or_else(|| StoreError::NotFound.to_read_error(file))?;
    Ok((decoded.map_err(|error| error.in_file(file))?, size))
}

/// The result of reading a snapshot's list of manifests.
pub struct SnapshotManifests<'s> {
    pub snapshot: &'s Snapshot,
    /// The manifest list, or the metadata file if a version 1 snapshot lists its manifests there.
    pub file: Location,
    pub outcome: ReadOutcome<Vec<ManifestFile>>,
}

impl<'a> Reader<'a> {
    pub fn new(stores: &'a Stores) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            stores,
            read_ahead: MemoryBudget::new(READ_AHEAD_PERCENT, MAX_READ_AHEAD_BYTES),
            cores: Semaphore::new(cores),
        }
    }

    /// Fetches a file and decodes it on a blocking thread. `length` is its recorded size.
    ///
    /// A missing or corrupt file is reported in the [`ReadOutcome`] value, so the caller decides
    /// whether to go on. Only a failure of the store is an error.
    pub async fn try_read<T: Send + 'static>(
        &self,
        file: &Location,
        length: Option<i64>,
        decode: impl FnOnce(&Bytes) -> Result<T, FormatError> + Send + 'static,
    ) -> Result<ReadOutcome<T>, Error> {
        // A file takes at most a quarter of the budget, so large files are still read in parallel.
        let reserve = |bytes: u64| {
            self.read_ahead
                .reserve(bytes.min(self.read_ahead.bytes / 4))
        };
        let mut _memory = reserve(length.unwrap_or(0).max(0).cast_unsigned()).await;
        let object = match self.stores.store_for(file).await?.open(file).await {
            Err(StoreError::NotFound) => return Ok(None),
            object => object.map_err(|error| error.to_read_error(file))?,
        };
        // No length is recorded for a manifest list.
        if length.is_none() {
            _memory = reserve(object.meta.size).await;
        }
        let content = object.bytes().await;
        let content = content.map_err(|error| StoreError::from(error).to_read_error(file))?;
        let size = content.len() as i64;
        let _core = self.cores.acquire().await;
        let decoded = run_blocking_io(move || decode(&content))
            .await
            .map_err(|error| error.to_read_error(file))?;
        Ok(Some((decoded, size)))
    }

    /// Does what [`Reader::try_read`] does, but fails if the file is missing or cannot be decoded.
    pub async fn read<T: Send + 'static>(
        &self,
        file: &Location,
        length: Option<i64>,
        decode: impl FnOnce(&Bytes) -> Result<T, FormatError> + Send + 'static,
    ) -> Result<(T, i64), Error> {
        require_decoded(self.try_read(file, length, decode).await?, file)
    }

    /// Reads the manifest lists of these snapshots concurrently, and yields them in any order.
    ///
    /// The caller should drop each list once it has used it. The total size of the lists can be
    /// quadratic in the number of snapshots.
    pub fn read_manifest_lists<'s>(
        &'s self,
        snapshots: Vec<&'s Snapshot>,
        metadata_file: &'s Location,
    ) -> impl Stream<Item = Result<SnapshotManifests<'s>, Error>> + Send + 's {
        stream::iter(0..snapshots.len())
            .map(move |index| self.read_manifest_list(snapshots[index], metadata_file))
            .buffer_unordered(CONCURRENT_READS)
    }

    /// Reads one snapshot's list of manifests. `metadata_file` is the file that holds the snapshot.
    pub async fn read_manifest_list<'s>(
        &self,
        snapshot: &'s Snapshot,
        metadata_file: &Location,
    ) -> Result<SnapshotManifests<'s>, Error> {
        let inline = |path: &String| ManifestFile {
            path: path.clone(),
            ..Default::default()
        };
        match (&snapshot.manifest_list, &snapshot.manifests) {
            (Some(list), _) => {
                let file = parse_absolute(list, metadata_file)?.to_location();
                let found = self
                    .try_read(&file, None, |bytes| manifest::read_manifest_list(bytes))
                    .await?;
                Ok(SnapshotManifests {
                    snapshot,
                    file,
                    outcome: found,
                })
            }
            (None, Some(paths)) => Ok(SnapshotManifests {
                snapshot,
                file: metadata_file.clone(),
                outcome: Some((Ok(paths.iter().map(inline).collect()), 0)),
            }),
            (None, None) => Err(FormatError::Unsupported(
                "a snapshot without manifests".to_owned(),
            )
            .in_file(metadata_file)),
        }
    }
}
