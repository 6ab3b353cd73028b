//! Local disks and S3.
//!
//! `object_store` reads and writes. Listing and deleting are our own, because its listings follow symbolic links,
//! turn the key `a/` into `a` and fail on one odd key, and its bulk delete does not say what became of each file.

pub mod aws;
pub mod census;
pub mod holdings;
pub mod http;
mod local;
pub mod record;
mod s3;
pub mod spool;
pub mod transfer;

use std::collections::{HashMap, hash_map};
use std::io::Read;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::sync::{Mutex, RwLock};

use self::aws::Credentials;
pub use self::local::RealPaths;
use crate::api::limits::{self, Limit};
use crate::api::location::{Location, PlaceKey, StoreId, unsupported_store};
use crate::api::properties::Properties;
use crate::api::{Failure, Reason};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StoreError {
    #[error("it does not exist")]
    NotFound,
    #[error("access was denied ({0}): check the Catalog's credentials and what they may do")]
    Denied(String),
    #[error("it is past {0}")]
    TooLarge(Limit),
    #[error("{0}")]
    Other(String),
}

impl StoreError {
    pub fn reading(&self, location: &Location) -> Failure {
        match self {
            Self::TooLarge(limit) => limit.refusal(location),
            _ => Reason::ReadFailed.because(format!("Cannot read {location}: {self}.")),
        }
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
        let text = s3::without_request_echo(&error.to_string());
        let causes = std::iter::successors(std::error::Error::source(&error), |cause| cause.source());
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

/// Says from its key whether a directory is worth entering.
pub type DirectoryFilter = Arc<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Clone)]
pub enum Depth {
    Children,
    /// A store without directories ignores the filter.
    Tree(DirectoryFilter),
}

#[async_trait]
pub trait Store: Send + Sync {
    fn objects(&self) -> Arc<dyn ObjectStore>;

    /// A client that sends each request once.
    fn objects_without_retry(&self) -> Arc<dyn ObjectStore> {
        self.objects()
    }

    /// Pages of entries, in no order. A directory that does not exist is empty; any other trouble is an error.
    fn list(self: Arc<Self>, directory: &Location, depth: Depth) -> BoxStream<'static, Result<Vec<Entry>, StoreError>>;

    /// Gives each entry its `stat`, and drops those that have vanished since they were listed.
    async fn fill_stats(&self, directory: &Location, entries: Vec<Entry>) -> Result<Vec<Entry>, StoreError>;

    /// Whether one file can have several paths, as through a symbolic link.
    fn has_aliases(&self) -> bool;

    /// The real path of what `location` names, or `None` if nothing is there.
    async fn resolve(&self, location: &Location) -> Result<Option<Location>, StoreError>;

    fn max_delete_batch(&self) -> usize;

    /// Deletes exactly these keys, and answers for each in order.
    async fn delete(&self, directory: &Location, keys: Vec<String>) -> Vec<Result<(), StoreError>>;

    /// Equal for two stores between which a server can copy.
    fn server(&self) -> Option<&str> {
        None
    }

    /// Has the server copy `source`, a file of any store on it, with this store's credentials.
    async fn copy_on_server(&self, _source: &Location, _target: &Location, _size: u64) -> Result<(), StoreError> {
        Err(StoreError::Other("this store has no server".to_owned()))
    }

    /// Put-if-absent of a copy of `source`, which lies on the same machine or server. `false` if something is there.
    async fn create_copy(&self, source: &Location, target: &Location, size: u64) -> Result<bool, StoreError>;

    /// Makes a file that [`Store::create_copy`] made as young as a written one, where it is not, and if it may.
    async fn touch(&self, _file: &Location) {}

    /// For our own folders, where a store has such things.
    async fn remove_if_empty(&self, _directory: &Location) {}
}

/// `Path::from` would percent-encode the key a second time.
fn object_path(location: &Location) -> Result<Path, StoreError> {
    Path::parse(location.path()).map_err(|error| StoreError::Other(error.to_string()))
}

impl dyn Store {
    pub async fn read(&self, location: &Location) -> Result<Bytes, StoreError> {
        let object = self.objects().get(&object_path(location)?).await?;
        limits::FILE_BYTES.check(object.meta.size).map_err(StoreError::TooLarge)?;
        Ok(object.bytes().await?)
    }

    /// `None`, and nothing is read, if the file has more than `most` bytes.
    pub async fn read_if_small(&self, location: &Location, most: u64) -> Result<Option<Bytes>, StoreError> {
        let object = self.objects().get(&object_path(location)?).await?;
        Ok(if object.meta.size > most { None } else { Some(object.bytes().await?) })
    }

    pub async fn size(&self, location: &Location) -> Result<i64, StoreError> {
        Ok(self.objects().head(&object_path(location)?).await?.size.cast_signed())
    }

    /// Replaces the file in one step, and holds only a part of it in memory.
    pub async fn write(&self, location: &Location, mut content: impl Read + Send) -> Result<(), StoreError> {
        let mut writer = BufWriter::new(self.objects(), object_path(location)?).with_max_concurrency(2);
        loop {
            let mut chunk = Vec::new();
            if content.by_ref().take(1 << 20).read_to_end(&mut chunk)? == 0 {
                break;
            }
            writer.put(chunk.into()).await?;
        }
        writer.shutdown().await.map_err(|error| match error.downcast::<object_store::Error>() {
            Ok(error) => error.into(),
            Err(error) => error.into(),
        })
    }

    /// Put-if-absent. `false` if something is there, which may be what a resent copy of this request wrote.
    pub async fn create(&self, location: &Location, content: Bytes, retry: bool) -> Result<bool, StoreError> {
        let objects = if retry { self.objects() } else { self.objects_without_retry() };
        match objects.put_opts(&object_path(location)?, content.into(), PutMode::Create.into()).await {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            put => Ok(put.map(|_| true)?),
        }
    }

    pub async fn children(self: Arc<Self>, directory: &Location) -> Result<Vec<Entry>, StoreError> {
        self.list(directory, Depth::Children).try_concat().await
    }

    /// `location` with its symbolic links followed, as far as it exists.
    pub async fn real_location(&self, location: &Location) -> Result<Location, Failure> {
        let mut existing = Some(location.clone()).filter(|_| self.has_aliases());
        while let Some(ancestor) = existing {
            if let Some(real) = self.resolve(&ancestor).await.map_err(|error| error.reading(&ancestor))? {
                return Ok(real.join(&location.path()[ancestor.path().len()..]));
            }
            existing = ancestor.parent();
        }
        Ok(location.clone())
    }
}

/// The stores of one Catalog, each opened once.
pub struct Stores {
    properties: Properties,
    opened: Mutex<HashMap<StoreId, Arc<dyn Store>>>,
    /// Those that a catalog has given settings or credentials for, by the directory that they serve.
    lent: RwLock<HashMap<PlaceKey, Arc<dyn Store>>>,
}

impl Stores {
    pub fn new(properties: Properties) -> Self {
        Self { properties, opened: Mutex::default(), lent: RwLock::default() }
    }

    #[cfg(test)]
    pub fn opened(stores: HashMap<StoreId, Arc<dyn Store>>) -> Self {
        Self { opened: Mutex::new(stores), ..Self::new(Properties::default()) }
    }

    /// Whether it has been given keys or an endpoint for S3, as opposed to whatever the environment holds.
    pub fn is_set_up_for_s3(&self) -> bool {
        self.properties.first(&["s3.endpoint", "s3.access-key-id", "client.access-key-id"]).is_some()
    }

    /// From now on `directory` is reached with these properties, and with `credentials` or else what those give.
    /// A directory that has been lent stays as it is, since its credentials renew themselves.
    pub async fn lend(
        &self,
        directory: &Location,
        properties: &Properties,
        credentials: Option<Credentials>,
    ) -> Result<(), Failure> {
        let StoreId::S3 { bucket } = directory.store_id() else { return Ok(()) };
        if let hash_map::Entry::Vacant(slot) = self.lent.write().await.entry(directory.key()) {
            let credentials = credentials.map_or_else(|| aws::credentials(properties, "s3"), Ok)?;
            slot.insert(Arc::new(s3::S3Store::open(&bucket, properties, credentials)?));
        }
        Ok(())
    }

    async fn lent_for(&self, location: &Location) -> Option<Arc<dyn Store>> {
        let lent = Some(self.lent.read().await).filter(|lent| !lent.is_empty())?;
        std::iter::successors(Some(location.clone()), Location::parent)
            .find_map(|directory| lent.get(&directory.key()).cloned())
    }

    pub async fn holding(&self, location: &Location) -> Result<Arc<dyn Store>, Failure> {
        if let Some(store) = self.lent_for(location).await {
            return Ok(store);
        }
        let id = location.store_id();
        let mut opened = self.opened.lock().await;
        if let Some(store) = opened.get(&id) {
            return Ok(store.clone());
        }
        let store: Arc<dyn Store> = match &id {
            StoreId::Local => Arc::new(local::LocalStore::default()),
            StoreId::S3 { bucket } => {
                Arc::new(s3::S3Store::open(bucket, &self.properties, aws::credentials(&self.properties, "s3")?)?)
            }
            StoreId::Unsupported { prefix } => return Err(Reason::UnsupportedTable.because(unsupported_store(prefix))),
        };
        opened.insert(id, store.clone());
        Ok(store)
    }

    pub async fn exists(&self, file: &Location) -> Result<bool, Failure> {
        Ok(self.holding(file).await?.resolve(file).await.map_err(|error| error.reading(file))?.is_some())
    }

    /// `None` if the file does not exist.
    pub async fn read_if_present(&self, location: &Location) -> Result<Option<Bytes>, Failure> {
        match self.holding(location).await?.read(location).await {
            Err(StoreError::NotFound) => Ok(None),
            read => read.map(Some).map_err(|error| error.reading(location)),
        }
    }

    pub async fn read(&self, location: &Location) -> Result<Bytes, Failure> {
        self.holding(location).await?.read(location).await.map_err(|error| error.reading(location))
    }

    pub async fn write(&self, location: &Location, content: &[u8]) -> Result<(), Failure> {
        self.holding(location).await?.write(location, content).await.map_err(|error| write_failure(location, &error))
    }

    /// Removes a file of our own bookkeeping. A table's files go through `removal`.
    pub async fn discard(&self, file: &Location) -> Result<(), Failure> {
        let (store, directory) = (self.holding(file).await?, file.parent().unwrap_or_else(|| file.clone()));
        let outcomes = store.delete(&directory, vec![file.name().to_owned()]).await;
        outcomes.into_iter().collect::<Result<(), _>>().map_err(|error| write_failure(file, &error))
    }

    pub async fn children(&self, directory: &Location) -> Result<Vec<Entry>, Failure> {
        self.holding(directory).await?.children(directory).await.map_err(|error| error.reading(directory))
    }

    /// Each with its `stat`.
    pub async fn described_children(&self, directory: &Location) -> Result<Vec<Entry>, Failure> {
        let (store, listed) = (self.holding(directory).await?, self.children(directory).await?);
        store.fill_stats(directory, listed).await.map_err(|error| error.reading(directory))
    }
}

pub fn write_failure(file: &Location, error: &StoreError) -> Failure {
    let advice =
        "Allow writes there; for a report, an intent or the trash, you can also set the Catalog's stateLocation";
    Reason::WriteFailed.because(format!("Cannot write {file}: {error}. {advice}."))
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, StoreError> {
    crate::host::off_thread(work).await.map_err(|error| StoreError::Other(error.to_string()))
}
