//! Reads the Iceberg metadata files that are not in the table's metadata log. They are the only
//! evidence of a table in a catalog that we have no access to.

mod cache;
mod content;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Mutex;

use self::cache::Cache;
pub use self::content::{History, LogExtent, MetadataContent, NO_UUID, Version, json_of};
use super::ScanContext;
use crate::common::Error;
use crate::common::location::Location;
use crate::state::StateLocation;
use crate::storage::{Entry, EntryKind, FileStat, ListDepth, StoreError, Stores, run_blocking_io};
use crate::table::TableIdentity;

/// Metadata files can be large, so fewer are read at once than manifests.
const CONCURRENT_READS: usize = 8;
/// Files that are larger than this are read one at a time, to bound memory.
const MAX_SMALL_FILE_BYTES: u64 = 8 << 20;
/// A compressed file is assumed to grow by this factor.
const COMPRESSION_RATIO: u64 = 16;
const CHECKSUM_AND_LOCK_EXTENSIONS: [&str; 5] = ["crc", "md5", "sha1", "sha256", "lock"];

/// Returns true if a file with this name may be Iceberg metadata. The extension of an unknown codec
/// may follow `.metadata.json`.
pub fn may_be_metadata(name: &str) -> bool {
    let has_codec = |(stem, extension): (&str, &str)| {
        stem.ends_with(".metadata.json") && !CHECKSUM_AND_LOCK_EXTENSIONS.contains(&extension)
    };
    name.ends_with(".metadata.json") || name.rsplit_once('.').is_some_and(has_codec)
}

#[derive(Clone)]
pub struct ListedFile {
    pub location: Location,
    /// It is `None` for a symbolic link, whose own size and time say nothing about its content.
    pub stat: Option<FileStat>,
}

impl ListedFile {
    /// Adds sizes and modification times to entries from a listing of `directory`. Entries that
    /// have been deleted since the listing are dropped.
    pub async fn describe(
        stores: &Stores,
        directory: &Location,
        entries: Vec<Entry>,
    ) -> Result<Vec<Self>, Error> {
        let store = stores.store_for(directory).await?;
        let entries = store
            .fill_stats(directory, entries)
            .await
            .map_err(|error| error.to_read_error(directory))?;
        let describe = |entry: Entry| Self {
            location: directory.join(&entry.key),
            stat: entry.stat.filter(|_| entry.kind == EntryKind::File),
        };
        Ok(entries.into_iter().map(describe).collect())
    }

    /// Lists the files directly in `directory` for whose names `is_wanted` returns true.
    pub async fn list(
        stores: &Stores,
        directory: &Location,
        is_wanted: fn(&str) -> bool,
    ) -> Result<Vec<Self>, Error> {
        let mut pages = stores
            .store_for(directory)
            .await?
            .list(directory, ListDepth::Children);
        let mut files = Vec::new();
        while let Some(mut page) = pages
            .try_next()
            .await
            .map_err(|error| error.to_read_error(directory))?
        {
            page.retain(|entry| entry.kind != EntryKind::Directory && is_wanted(&entry.key));
            files.extend(Self::describe(stores, directory, page).await?);
        }
        Ok(files)
    }

    pub fn name(&self) -> &str {
        self.location.name()
    }
}

/// Reads and parses one file. Returns `None` if it has been deleted since it was listed.
async fn read_file(
    stores: &Stores,
    file: &Location,
    large_file_lock: &Mutex<()>,
) -> Result<Option<MetadataContent>, Error> {
    let store = stores.store_for(file).await?;
    let is_compressed = file.name().contains(".gz");
    let max_small_bytes = if is_compressed {
        MAX_SMALL_FILE_BYTES / COMPRESSION_RATIO
    } else {
        MAX_SMALL_FILE_BYTES
    };
    let (read, _guard) = match store.read_if_small(file, max_small_bytes).await.transpose() {
        Some(read) => (read, None),
        None => {
            let guard = large_file_lock.lock().await;
            (store.read(file).await, Some(guard))
        }
    };
    if read == Err(StoreError::NotFound) {
        return Ok(None);
    }
    let bytes = read.map_err(|error| error.to_read_error(file))?;
    let content = run_blocking_io(move || MetadataContent::parse(&bytes))
        .await
        .map_err(|error| error.to_read_error(file))?;
    content.map(Some).map_err(|error| error.in_file(file))
}

/// Reads metadata files through the cache.
pub struct MetadataFileReader<'a> {
    context: &'a dyn ScanContext,
    cache: Cache,
}

impl<'a> MetadataFileReader<'a> {
    /// Creates a reader for the files that may be versions of this table.
    pub async fn open(context: &'a dyn ScanContext, identity: &TableIdentity) -> Self {
        let state = StateLocation::of(&context.handle().connection, identity);
        Self::with_cache(context, state.own_metadata_cache()).await
    }

    async fn with_cache(context: &'a dyn ScanContext, location: Location) -> Self {
        Self {
            context,
            cache: Cache::load(context, location).await,
        }
    }

    pub fn cached(&self, file: &ListedFile) -> Option<&MetadataContent> {
        self.cache.get(file)
    }

    /// Passes the content of each file that still exists to `visit`, which may remove the parts
    /// that need not be cached. A cached file is read again if `is_sufficient` returns false for
    /// its content.
    pub async fn read(
        &mut self,
        files: &[&ListedFile],
        is_sufficient: impl Fn(&MetadataContent) -> bool + Send,
        mut visit: impl FnMut(&ListedFile, &mut MetadataContent) -> Result<(), Error> + Send,
    ) -> Result<(), Error> {
        let mut unread = Vec::new();
        for (index, file) in files.iter().enumerate() {
            match self
                .cache
                .get(file)
                .filter(|content| is_sufficient(content))
                .cloned()
            {
                Some(mut content) => {
                    visit(file, &mut content)?;
                    self.cache.insert(file, &content);
                }
                None => unread.push(index),
            }
        }

        let stores = self.context.handle().connection.stores();
        let large_file_lock = &Mutex::new(());
        let read = |index: usize| async move {
            Ok::<_, Error>((
                index,
                read_file(stores, &files[index].location, large_file_lock).await?,
            ))
        };
        let mut contents = stream::iter(unread)
            .map(read)
            .buffered(CONCURRENT_READS)
            .boxed();
        while let Some((index, content)) = contents.try_next().await? {
            let Some(mut content) = content else { continue };
            visit(files[index], &mut content)?;
            self.cache.insert(files[index], &content);
        }
        Ok(())
    }

    pub async fn save_cache(&self) {
        self.cache.save(self.context).await;
    }
}

/// Passes the content of each file to `visit`, without its history. This is for files outside the
/// table's own metadata directories, which have a separate cache.
pub async fn read_nested(
    context: &dyn ScanContext,
    identity: &TableIdentity,
    files: &[&ListedFile],
    mut visit: impl FnMut(&Location, &MetadataContent) -> Result<(), Error> + Send,
) -> Result<(), Error> {
    if files.is_empty() {
        return Ok(());
    }
    let state = StateLocation::of(&context.handle().connection, identity);
    let mut reader = MetadataFileReader::with_cache(context, state.nested_metadata_cache()).await;
    let without_history = |file: &ListedFile, content: &mut MetadataContent| {
        if let MetadataContent::Metadata(summary) = content {
            summary.history = None;
        }
        visit(&file.location, content)
    };
    reader.read(files, |_| true, without_history).await?;
    reader.save_cache().await;
    Ok(())
}
