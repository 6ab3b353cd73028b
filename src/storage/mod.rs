//! Local disks, S3, GCS and Azure.
//!
//! `object_store` reads and writes. Listing and deleting are our own, because its listings follow symbolic links,
//! turn the key `a/` into `a` and fail on one odd key, and its bulk delete does not say what became of each file.

pub mod aws;
mod azure;
pub mod footer;
mod gcs;
pub mod holdings;
pub mod http;
pub mod leftovers;
mod local;
mod parts;
pub mod record;
mod redacting;
mod remote;
mod renewing;
mod s3;
pub mod shelf;
pub mod spool;
mod stores;
pub mod transfer;

use std::io::Read;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutMode, WriteMultipart};
use serde::{Deserialize, Serialize};

pub use self::local::RealPaths;
use self::parts::PART_BYTES;
pub use self::renewing::Vended;
pub use self::stores::{Stores, has_identity};
use crate::common::limits::{self, Limit};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StoreError {
    #[error("it does not exist")]
    NotFound,
    #[error("access was denied ({0}): check the Catalog's credentials and what they may do")]
    Denied(String),
    #[error("it is past {0}")]
    TooLarge(Limit),
    /// No connection could be made for a request that is sent only once, so the store cannot have acted on it.
    #[error("{0}")]
    NotSent(String),
    #[error("{0}")]
    Other(String),
}

impl StoreError {
    pub fn reading(&self, location: &Location) -> Error {
        let failure = match self {
            Self::TooLarge(limit) => limit.refusal(location),
            _ => Error::new(
                ErrorKind::ReadFailed,
                format!("Cannot read {location}: {self}."),
            ),
        };
        failure
            .with_file(location)
            .with_retryable(matches!(self, Self::Other(_)))
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory => Self::NotFound,
            std::io::ErrorKind::PermissionDenied => Self::Denied(error.to_string()),
            _ => Self::Other(error.to_string()),
        }
    }
}

impl From<object_store::Error> for StoreError {
    fn from(error: object_store::Error) -> Self {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        let text = remote::without_request_echo(&error.to_string());
        let causes =
            std::iter::successors(std::error::Error::source(&error), |cause| cause.source());
        let is_under_a_file = causes
            .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
            .any(|cause| cause.kind() == std::io::ErrorKind::NotADirectory);
        match error {
            _ if is_under_a_file => Self::NotFound,
            NotFound { .. } => Self::NotFound,
            PermissionDenied { .. } | Unauthenticated { .. } => Self::Denied(text),
            _ => Self::Other(text),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Below the listed directory, exactly as the store spells it.
    pub key: String,
    pub kind: EntryKind,
    /// Absent where it costs a call of its own: see [`Store::fill_stats`].
    pub stat: Option<Stat>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum EntryKind {
    File,
    /// A directory that the listing did not enter.
    Directory,
    SymbolicLink,
    /// Something that cannot be deleted by its listed name with certainty: a socket, or the key `a//b`.
    Irregular,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stat {
    pub size: i64,
    pub modified_micros: i64,
}

/// What a store can say about a file's content without sending it.
#[derive(Clone, Debug, PartialEq)]
pub struct Fingerprint {
    pub size: u64,
    /// A checksum that the store computed from the content, if it has one.
    pub digest: Option<String>,
}

/// Says from its key whether a directory is worth entering.
pub type DirectoryFilter = Arc<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Clone)]
pub enum Depth {
    Children,
    /// A store without directories ignores the filter.
    Tree(DirectoryFilter),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Put {
    Replace,
    IfAbsent,
    /// With no retry at any level, as a commit is sent.
    IfAbsentOnce,
}

/// What is provided suits an object store.
#[async_trait]
pub trait Store: Send + Sync {
    fn objects(&self) -> Arc<dyn ObjectStore>;

    /// A client that sends each request once.
    fn objects_without_retry(&self) -> Arc<dyn ObjectStore> {
        self.objects()
    }

    /// `false` if it was to be absent and something is there, which may be what a resent copy of this request wrote.
    async fn put(&self, file: &Location, content: Bytes, how: Put) -> Result<bool, StoreError> {
        let objects = if how == Put::IfAbsentOnce {
            self.objects_without_retry()
        } else {
            self.objects()
        };
        let mode = if how == Put::Replace {
            PutMode::Overwrite
        } else {
            PutMode::Create
        };
        match objects
            .put_opts(&object_path(file)?, content.into(), mode.into())
            .await
        {
            Err(object_store::Error::AlreadyExists { .. }) if how != Put::Replace => Ok(false),
            Err(error) if how == Put::IfAbsentOnce && is_failure_to_connect(&error) => {
                Err(StoreError::NotSent(StoreError::from(error).to_string()))
            }
            put => Ok(put.map(|_| true)?),
        }
    }

    /// Each part but the last must be whole MiBs.
    async fn start_upload(&self, file: &Location) -> Result<Box<dyn MultipartUpload>, StoreError> {
        Ok(self.objects().put_multipart(&object_path(file)?).await?)
    }

    /// Pages of entries, in no order. A directory that does not exist is empty; any other trouble is an error.
    fn list(
        self: Arc<Self>,
        directory: &Location,
        depth: Depth,
    ) -> BoxStream<'static, Result<Vec<Entry>, StoreError>>;

    /// Gives each entry its `stat`, and drops those that have vanished since they were listed.
    async fn fill_stats(
        &self,
        _directory: &Location,
        entries: Vec<Entry>,
    ) -> Result<Vec<Entry>, StoreError> {
        Ok(entries)
    }

    /// The sizes of many files in one go, where that is cheaper than asking for each. `None` for one that needs asking.
    async fn known_sizes(&self, files: &[Location]) -> Vec<Option<i64>> {
        vec![None; files.len()]
    }

    /// Whether one file can have several paths, as through a symbolic link.
    fn has_aliases(&self) -> bool {
        false
    }

    /// The real path of what `location` names, or `None` if nothing is there.
    async fn resolve(&self, location: &Location) -> Result<Option<Location>, StoreError> {
        match self
            .objects()
            .head(&object_path(location)?)
            .await
            .map_err(StoreError::from)
        {
            Err(StoreError::NotFound) => Ok(None),
            head => head.map(|_| Some(location.with_path(&location.as_stored(location.path())))),
        }
    }

    fn max_delete_batch(&self) -> usize;

    /// Deletes exactly these keys, and answers for each in order.
    async fn delete(&self, directory: &Location, keys: Vec<String>) -> Vec<Result<(), StoreError>>;

    /// Equal for two stores between which a server can copy.
    fn server(&self) -> Option<&str> {
        None
    }

    /// Has the server copy `source`, a file of any store on it, with this store's credentials.
    async fn copy_on_server(
        &self,
        _source: &Location,
        _target: &Location,
        _size: u64,
    ) -> Result<(), StoreError> {
        Err(StoreError::Other("this store has no server".to_owned()))
    }

    /// Like [`Store::copy_on_server`], for a target that nobody reads until this has returned. Returns `None`, and
    /// sends nothing, if `from` is on another server.
    async fn copy_to_unused_name(
        &self,
        from: &dyn Store,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Option<Result<(), StoreError>> {
        self.server()
            .filter(|server| from.server() == Some(server))?;
        Some(self.copy_on_server(source, target, size).await)
    }

    /// Gives each source a second name in `folder`, and says for each whether that worked. Only a local disk can.
    async fn link_into(
        &self,
        _folder: &Location,
        sources_and_names: Vec<(Location, String)>,
    ) -> Vec<bool> {
        vec![false; sources_and_names.len()]
    }

    /// Asks for the file's size and checksum.
    async fn fingerprint(&self, file: &Location) -> Result<Fingerprint, StoreError> {
        Ok(Fingerprint {
            size: self.objects().head(&object_path(file)?).await?.size,
            digest: None,
        })
    }

    /// Put-if-absent of a copy of `source`, which lies on the same machine or server. `false` if something is there.
    async fn create_copy(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<bool, StoreError>;

    /// Makes a file that [`Store::create_copy`] made as young as a written one, where it is not, and if it may.
    async fn touch(&self, _file: &Location) {}

    /// Sets a file's modification time, in milliseconds since the epoch.
    async fn set_modified(&self, _file: &Location, _millis: i64) -> Result<(), StoreError> {
        Err(StoreError::Other(
            "an object store gives each file the time of its upload".to_owned(),
        ))
    }

    /// For our own folders, where a store has such things.
    async fn remove_if_empty(&self, _directory: &Location) {}
}

fn is_failure_to_connect(error: &(dyn std::error::Error + 'static)) -> bool {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes
        .filter_map(|cause| cause.downcast_ref::<reqwest::Error>())
        .any(reqwest::Error::is_connect)
}

/// `Path::from` would percent-encode the key a second time.
fn object_path(location: &Location) -> Result<Path, StoreError> {
    Path::parse(location.path()).map_err(|error| StoreError::Other(error.to_string()))
}

impl dyn Store {
    pub async fn read(&self, location: &Location) -> Result<Bytes, StoreError> {
        let object = self.objects().get(&object_path(location)?).await?;
        limits::FILE_BYTES
            .check(object.meta.size)
            .map_err(StoreError::TooLarge)?;
        Ok(object.bytes().await?)
    }

    /// `None`, and nothing is read, if the file has more than `most` bytes.
    pub async fn read_if_small(
        &self,
        location: &Location,
        most: u64,
    ) -> Result<Option<Bytes>, StoreError> {
        let object = self.objects().get(&object_path(location)?).await?;
        Ok(if object.meta.size > most {
            None
        } else {
            Some(object.bytes().await?)
        })
    }

    pub async fn size(&self, location: &Location) -> Result<i64, StoreError> {
        Ok(self
            .objects()
            .head(&object_path(location)?)
            .await?
            .size
            .cast_signed())
    }

    /// Replaces the file in one step, and holds only a part of it in memory.
    pub async fn write(
        &self,
        location: &Location,
        mut content: impl Read + Send,
    ) -> Result<(), StoreError> {
        let mut next_part = || {
            let mut part = Vec::new();
            content
                .by_ref()
                .take(PART_BYTES)
                .read_to_end(&mut part)
                .map(|_| Bytes::from(part))
        };
        let mut part = next_part()?;
        if (part.len() as u64) < PART_BYTES {
            return self.put(location, part, Put::Replace).await.map(drop);
        }
        let mut upload =
            WriteMultipart::new_with_chunk_size(self.start_upload(location).await?, part.len());
        while !part.is_empty() {
            upload.wait_for_capacity(2).await?;
            upload.put(std::mem::replace(&mut part, next_part()?));
        }
        Ok(upload.finish().await.map(drop)?)
    }

    pub async fn children(self: Arc<Self>, directory: &Location) -> Result<Vec<Entry>, StoreError> {
        self.list(directory, Depth::Children).try_concat().await
    }

    /// `location` with its symbolic links followed, as far as it exists.
    pub async fn real_location(&self, location: &Location) -> Result<Location, Error> {
        let mut existing = Some(location.clone()).filter(|_| self.has_aliases());
        while let Some(ancestor) = existing {
            if let Some(real) = self
                .resolve(&ancestor)
                .await
                .map_err(|error| error.reading(&ancestor))?
            {
                return Ok(real.join(&location.path()[ancestor.path().len()..]));
            }
            existing = ancestor.parent();
        }
        Ok(location.clone())
    }
}

pub fn write_failure(file: &Location, error: &StoreError) -> Error {
    let advice = "Allow writes there; for a report, an intent or the trash, you can also set the Catalog's stateLocation";
    Error::new(
        ErrorKind::WriteFailed,
        format!("Cannot write {file}: {error}. {advice}."),
    )
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, StoreError> {
    crate::common::host::off_thread(work)
        .await
        .map_err(|error| StoreError::Other(error.to_string()))
}
