//! Finds out which of many files exist, and how large they are, with few requests.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::{EntryKind, ListDepth, Store, StoreError, Stores};
use crate::common::Error;
use crate::common::location::{Location, LocationHash};
use crate::common::progress::Progress;

/// Up to this many files are looked up individually, which is cheaper than listing a large table.
const MAX_FILES_WITHOUT_LISTING: usize = 200;
const CONCURRENT_LOOKUPS: usize = 32;
const FILES_PER_THREAD: usize = 512;

/// Looks up the sizes of files, either in a listing that is made once or with a request for each.
pub struct FileSizes<'a> {
    stores: &'a Stores,
    root_store: Arc<dyn Store>,
    listing: Option<Listing>,
}

/// The sizes of all files under `root`.
struct Listing {
    root: Location,
    sizes: HashMap<LocationHash, i64>,
}

impl<'a> FileSizes<'a> {
    /// Prepares to look up about `expected_files` files, most of which are under `root`.
    ///
    /// If there are many and `root` is in an object store, this lists `root`. Lookups under `root`
    /// then do not see later changes.
    pub async fn prepare(
        stores: &'a Stores,
        root: &Location,
        expected_files: usize,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let root_store = stores.store_for(root).await?;
        if expected_files <= MAX_FILES_WITHOUT_LISTING || root_store.has_symbolic_links() {
            return Ok(Self {
                stores,
                root_store,
                listing: None,
            });
        }
        let mut sizes = HashMap::new();
        let mut pages = root_store
            .clone()
            .list(root, ListDepth::Tree(Arc::new(|_| true)));
        while let Some(page) = pages
            .try_next()
            .await
            .map_err(|error| error.to_read_error(root))?
        {
            progress.listed_files.add(page.len());
            for entry in page {
                if entry.kind == EntryKind::File
                    && let Some(stat) = entry.stat
                {
                    sizes.insert(root.join(&entry.key).location_hash(), stat.size);
                }
            }
        }
        Ok(Self {
            stores,
            root_store,
            listing: Some(Listing {
                root: root.clone(),
                sizes,
            }),
        })
    }

    /// Returns the size of each file, in order, or `None` for a file that does not exist.
    pub async fn sizes(&self, files: &[Location]) -> Result<Vec<Option<i64>>, Error> {
        let bulk_lookups = files
            .chunks(FILES_PER_THREAD)
            .map(|chunk| self.root_store.known_sizes(chunk));
        let mut sizes = futures::future::join_all(bulk_lookups).await.concat();
        let unknown_indexes: Vec<usize> = (0..files.len())
            .filter(|index| sizes[*index].is_none())
            .collect();
        let look_up =
            |index: usize| async move { self.size(&files[index]).await.map(|size| (index, size)) };
        let mut lookups = stream::iter(unknown_indexes)
            .map(look_up)
            .buffer_unordered(CONCURRENT_LOOKUPS);
        while let Some((index, size)) = lookups.try_next().await? {
            sizes[index] = size;
        }
        Ok(sizes)
    }

    /// Returns the size of a file, or `None` if it does not exist.
    pub async fn size(&self, file: &Location) -> Result<Option<i64>, Error> {
        if let Some(listing) = &self.listing
            && listing.root.contains(file)
        {
            return Ok(listing.sizes.get(&file.location_hash()).copied());
        }
        match self.stores.store_for(file).await?.size(file).await {
            Ok(size) => Ok(Some(size)),
            Err(StoreError::NotFound) => Ok(None),
            Err(error) => Err(error.to_read_error(file)),
        }
    }
}
