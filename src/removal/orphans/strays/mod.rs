//! Reads stray metadata files, which are those that the table's metadata log does not name. They are the only sign
//! of a table in a catalog that we cannot see.

mod cache;
mod content;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Mutex;

use self::cache::Cache;
pub use self::content::{Content, History, LogExtent, NO_UUID, Version, json_of};
use super::ScanContext;
use crate::common::Error;
use crate::common::location::Location;
use crate::state::StateLocation;
use crate::storage::{Depth, Entry, EntryKind, Stat, StoreError, Stores, blocking};
use crate::table::TableIdentity;

/// Metadata files can be large, so fewer are read at once than manifests.
const CONCURRENT_READS: usize = 8;
/// Larger ones are read one at a time.
const SMALL_BYTES: u64 = 8 << 20;
const CHECKSUM_AND_LOCK_EXTENSIONS: [&str; 5] = ["crc", "md5", "sha1", "sha256", "lock"];

/// Whether a file may be Iceberg metadata. The name of a codec that we do not know may follow `.metadata.json`.
pub fn may_be_metadata(name: &str) -> bool {
    let has_codec = |(stem, extension): (&str, &str)| {
        stem.ends_with(".metadata.json") && !CHECKSUM_AND_LOCK_EXTENSIONS.contains(&extension)
    };
    name.ends_with(".metadata.json") || name.rsplit_once('.').is_some_and(has_codec)
}

#[derive(Clone)]
pub struct ListedFile {
    pub location: Location,
    /// `None` for a symbolic link, whose own size and time say nothing about its content.
    pub stat: Option<Stat>,
}

impl ListedFile {
    /// Gives these entries of a listing of `directory` their sizes and times, and drops those that have vanished.
    pub async fn describe(
        stores: &Stores,
        directory: &Location,
        entries: Vec<Entry>,
    ) -> Result<Vec<Self>, Error> {
        let store = stores.holding(directory).await?;
        let entries = store
            .fill_stats(directory, entries)
            .await
            .map_err(|error| error.reading(directory))?;
        let describe = |entry: Entry| Self {
            location: directory.join(&entry.key),
            stat: entry.stat.filter(|_| entry.kind == EntryKind::File),
        };
        Ok(entries.into_iter().map(describe).collect())
    }

    /// The files directly in `directory` whose names are `wanted`.
    pub async fn list(
        stores: &Stores,
        directory: &Location,
        wanted: fn(&str) -> bool,
    ) -> Result<Vec<Self>, Error> {
        let mut pages = stores
            .holding(directory)
            .await?
            .list(directory, Depth::Children);
        let mut files = Vec::new();
        while let Some(mut page) = pages
            .try_next()
            .await
            .map_err(|error| error.reading(directory))?
        {
            page.retain(|entry| entry.kind != EntryKind::Directory && wanted(&entry.key));
            files.extend(Self::describe(stores, directory, page).await?);
        }
        Ok(files)
    }

    pub fn name(&self) -> &str {
        self.location.name()
    }
}

/// Returns `None` if the file has vanished.
async fn read_file(
    stores: &Stores,
    file: &Location,
    one_large: &Mutex<()>,
) -> Result<Option<Content>, Error> {
    let store = stores.holding(file).await?;
    let is_compressed = file.name().contains(".gz");
    let small = if is_compressed {
        SMALL_BYTES / 16
    } else {
        SMALL_BYTES
    };
    let (read, _turn) = match store.read_if_small(file, small).await.transpose() {
        Some(read) => (read, None),
        None => {
            let turn = one_large.lock().await;
            (store.read(file).await, Some(turn))
        }
    };
    if read == Err(StoreError::NotFound) {
        return Ok(None);
    }
    let bytes = read.map_err(|error| error.reading(file))?;
    let content = blocking(move || Content::parse(&bytes))
        .await
        .map_err(|error| error.reading(file))?;
    content.map(Some).map_err(|error| error.in_file(file))
}

/// Reads stray metadata files through the cache.
pub struct StrayReader<'a> {
    context: &'a dyn ScanContext,
    cache: Cache,
}

impl<'a> StrayReader<'a> {
    /// For the files that may be versions of this table.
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

    pub fn cached(&self, file: &ListedFile) -> Option<&Content> {
        self.cache.get(file)
    }

    /// Passes the content of each file that still exists to `visit`, which may drop what the cache need not hold.
    /// A file is read again if its cached content is not `sufficient`.
    pub async fn read(
        &mut self,
        files: &[&ListedFile],
        sufficient: impl Fn(&Content) -> bool + Send,
        mut visit: impl FnMut(&ListedFile, &mut Content) -> Result<(), Error> + Send,
    ) -> Result<(), Error> {
        let mut unread = Vec::new();
        for (index, file) in files.iter().enumerate() {
            match self
                .cache
                .get(file)
                .filter(|content| sufficient(content))
                .cloned()
            {
                Some(mut content) => {
                    visit(file, &mut content)?;
                    self.cache.keep(file, &content);
                }
                None => unread.push(index),
            }
        }

        let stores = self.context.handle().connection.stores();
        let one_large = &Mutex::new(());
        let read = |index: usize| async move {
            Ok::<_, Error>((
                index,
                read_file(stores, &files[index].location, one_large).await?,
            ))
        };
        let mut contents = stream::iter(unread)
            .map(read)
            .buffered(CONCURRENT_READS)
            .boxed();
        while let Some((index, content)) = contents.try_next().await? {
            let Some(mut content) = content else { continue };
            visit(files[index], &mut content)?;
            self.cache.keep(files[index], &content);
        }
        Ok(())
    }

    pub async fn save_cache(&self) {
        self.cache.save(self.context).await;
    }
}

/// Tells `visit` whose each of these files is. They lie where this table keeps no metadata of its
/// own.
pub async fn read_nested(
    context: &dyn ScanContext,
    identity: &TableIdentity,
    files: &[&ListedFile],
    mut visit: impl FnMut(&Location, &Content) -> Result<(), Error> + Send,
) -> Result<(), Error> {
    if files.is_empty() {
        return Ok(());
    }
    let state = StateLocation::of(&context.handle().connection, identity);
    let mut reader = StrayReader::with_cache(context, state.nested_metadata_cache()).await;
    let without_history = |file: &ListedFile, content: &mut Content| {
        if let Content::Metadata(summary) = content {
            summary.history = None;
        }
        visit(&file.location, content)
    };
    reader.read(files, |_| true, without_history).await?;
    reader.save_cache().await;
    Ok(())
}
