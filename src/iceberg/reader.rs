//! Fetches and decodes manifest lists and manifests, with bounds on memory and CPU use.

use std::num::NonZero;

use bytes::Bytes;
use futures::stream::{self, Stream, StreamExt};
use tokio::sync::Semaphore;

use super::manifest::{self, ManifestFile};
use super::metadata::Snapshot;
use super::{FormatError, absolute};
use crate::common::Error;
use crate::common::location::Location;
use crate::storage::{StoreError, Stores, blocking};

pub const CONCURRENT_READS: usize = 32;
/// The limit on the total recorded length of the files that are being fetched or decoded.
const READ_AHEAD_BYTES: u32 = 16 << 20;

/// The result of decoding a file, and the file's size. It is `None` if the file does not exist.
pub type Found<T> = Option<(Result<T, FormatError>, i64)>;

pub struct Reader<'a> {
    pub stores: &'a Stores,
    read_ahead: Semaphore,
    cores: Semaphore,
}

/// Returns the decoded content and the size. Fails if the file is missing or cannot be decoded.
pub fn whole<T>(found: Found<T>, file: &Location) -> Result<(T, i64), Error> {
    let (decoded, size) = found.ok_or_else(|| StoreError::NotFound.reading(file))?;
    Ok((decoded.map_err(|error| error.in_file(file))?, size))
}

/// The result of reading a snapshot's list of manifests.
pub struct Listed<'s> {
    pub snapshot: &'s Snapshot,
    /// The manifest list, or the metadata file if a version 1 snapshot lists its manifests there.
    pub file: Location,
    pub found: Found<Vec<ManifestFile>>,
}

impl<'a> Reader<'a> {
    pub fn new(stores: &'a Stores) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            stores,
            read_ahead: Semaphore::new(READ_AHEAD_BYTES as usize),
            cores: Semaphore::new(cores),
        }
    }

    /// Fetches a file and decodes it on a blocking thread. `length` is its recorded size.
    ///
    /// A missing or corrupt file is reported in the [`Found`] value, so the caller decides whether
    /// to go on. Only a failure of the store is an error.
    pub async fn find<T: Send + 'static>(
        &self,
        file: &Location,
        length: Option<i64>,
        decode: impl FnOnce(&Bytes) -> Result<T, FormatError> + Send + 'static,
    ) -> Result<Found<T>, Error> {
        // A file takes at most a quarter of the budget, so large files are still read in parallel.
        let reserved_bytes = length.unwrap_or(0).clamp(0, (READ_AHEAD_BYTES / 4).into());
        let _memory = self.read_ahead.acquire_many(reserved_bytes as u32).await;
        let Some(content) = self.stores.read_if_present(file).await? else {
            return Ok(None);
        };
        let size = content.len() as i64;
        let _core = self.cores.acquire().await;
        let decoded = blocking(move || decode(&content))
            .await
            .map_err(|error| error.reading(file))?;
        Ok(Some((decoded, size)))
    }

    /// Does what [`Reader::find`] does, but fails if the file is missing or cannot be decoded.
    pub async fn decode<T: Send + 'static>(
        &self,
        file: &Location,
        length: Option<i64>,
        decode: impl FnOnce(&Bytes) -> Result<T, FormatError> + Send + 'static,
    ) -> Result<(T, i64), Error> {
        whole(self.find(file, length, decode).await?, file)
    }

    /// Reads the manifest lists of these snapshots concurrently, and yields them in any order.
    ///
    /// The caller should drop each list once it has used it. The total size of the lists can be
    /// quadratic in the number of snapshots.
    pub fn lists<'s>(
        &'s self,
        snapshots: Vec<&'s Snapshot>,
        metadata_file: &'s Location,
    ) -> impl Stream<Item = Result<Listed<'s>, Error>> + Send + 's {
        stream::iter(0..snapshots.len())
            .map(move |index| self.list(snapshots[index], metadata_file))
            .buffer_unordered(CONCURRENT_READS)
    }

    /// Reads one snapshot's list of manifests. `metadata_file` is the file that holds the snapshot.
    pub async fn list<'s>(
        &self,
        snapshot: &'s Snapshot,
        metadata_file: &Location,
    ) -> Result<Listed<'s>, Error> {
        let inline = |path: &String| ManifestFile {
            path: path.clone(),
            ..Default::default()
        };
        match (&snapshot.manifest_list, &snapshot.manifests) {
            (Some(list), _) => {
                let file = absolute(list, metadata_file)?.to_location();
                let found = self
                    .find(&file, None, |bytes| manifest::read_list(bytes))
                    .await?;
                Ok(Listed {
                    snapshot,
                    file,
                    found,
                })
            }
            (None, Some(paths)) => Ok(Listed {
                snapshot,
                file: metadata_file.clone(),
                found: Some((Ok(paths.iter().map(inline).collect()), 0)),
            }),
            (None, None) => Err(FormatError::Unsupported(
                "a snapshot without manifests".to_owned(),
            )
            .in_file(metadata_file)),
        }
    }
}
