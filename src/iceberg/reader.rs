//! Fetches and decodes a table's files, within bounds on memory and cores.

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
/// Bounds the compressed bytes of the files in flight, by their recorded lengths.
const READ_AHEAD_BYTES: u32 = 16 << 20;

/// What a file decodes to, and its size. `None` if the file does not exist.
pub type Found<T> = Option<(Result<T, FormatError>, i64)>;

pub struct Reader<'a> {
    pub stores: &'a Stores,
    read_ahead: Semaphore,
    cores: Semaphore,
}

/// For a file that must be there and whole.
pub fn whole<T>(found: Found<T>, file: &Location) -> Result<(T, i64), Error> {
    let (decoded, size) = found.ok_or_else(|| StoreError::NotFound.reading(file))?;
    Ok((decoded.map_err(|error| error.in_file(file))?, size))
}

/// A snapshot's manifests, and the file that names them: its list, or in version 1 perhaps the metadata.
pub struct Listed<'s> {
    pub snapshot: &'s Snapshot,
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

    pub async fn find<T: Send + 'static>(
        &self,
        file: &Location,
        length: Option<i64>,
        decode: impl FnOnce(&Bytes) -> Result<T, FormatError> + Send + 'static,
    ) -> Result<Found<T>, Error> {
        // No single file takes so much of the budget that it must be read alone.
        let _memory = self
            .read_ahead
            .acquire_many(length.unwrap_or(0).clamp(0, (READ_AHEAD_BYTES / 4).into()) as u32)
            .await;
        let Some(content) = self.stores.read_if_present(file).await? else {
            return Ok(None);
        };
        let size = content.len() as i64;
        let _core = self.cores.acquire().await;
        Ok(Some((
            blocking(move || decode(&content))
                .await
                .map_err(|error| error.reading(file))?,
            size,
        )))
    }

    pub async fn decode<T: Send + 'static>(
        &self,
        file: &Location,
        length: Option<i64>,
        decode: impl FnOnce(&Bytes) -> Result<T, FormatError> + Send + 'static,
    ) -> Result<(T, i64), Error> {
        whole(self.find(file, length, decode).await?, file)
    }

    /// In no order. Drop each at once: together the lists can be quadratic in the number of snapshots.
    pub fn lists<'s>(
        &'s self,
        snapshots: Vec<&'s Snapshot>,
        holder: &'s Location,
    ) -> impl Stream<Item = Result<Listed<'s>, Error>> + Send + 's {
        stream::iter(0..snapshots.len())
            .map(move |index| self.list(snapshots[index], holder))
            .buffer_unordered(CONCURRENT_READS)
    }

    pub async fn list<'s>(
        &self,
        snapshot: &'s Snapshot,
        holder: &Location,
    ) -> Result<Listed<'s>, Error> {
        let inline = |path: &String| ManifestFile {
            path: path.clone(),
            ..Default::default()
        };
        match (&snapshot.manifest_list, &snapshot.manifests) {
            (Some(list), _) => {
                let file = absolute(list, holder)?.to_location();
                Ok(Listed {
                    snapshot,
                    found: self
                        .find(&file, None, |bytes| manifest::read_list(bytes))
                        .await?,
                    file,
                })
            }
            (None, Some(paths)) => Ok(Listed {
                snapshot,
                file: holder.clone(),
                found: Some((Ok(paths.iter().map(inline).collect()), 0)),
            }),
            (None, None) => Err(FormatError::Unsupported(
                "a snapshot without manifests".to_owned(),
            )
            .in_file(holder)),
        }
    }
}
