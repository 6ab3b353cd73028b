//! Finds the sizes of many files, by one listing or by a request for each.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::{Depth, EntryKind, Store, StoreError, Stores};
use crate::common::Error;
use crate::common::location::{Location, PlaceKey};
use crate::common::progress::Progress;

/// Up to this many files are asked about one by one, which is cheaper than listing a large table.
const FEW_FILES: usize = 200;
const CONCURRENT_SIZES: usize = 32;
const FILES_PER_THREAD: usize = 512;

/// The sizes of the files in a store, as of now.
pub struct Holdings<'a> {
    stores: &'a Stores,
    /// That of the root.
    store: Arc<dyn Store>,
    listed: Option<(Location, HashMap<PlaceKey, i64>)>,
}

impl<'a> Holdings<'a> {
    /// For questions about some `expected` number of files, most of them under `root`.
    pub async fn of(
        stores: &'a Stores,
        root: &Location,
        expected: usize,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let store = stores.holding(root).await?;
        if expected <= FEW_FILES || store.has_aliases() {
            return Ok(Self {
                stores,
                store,
                listed: None,
            });
        }
        let (mut sizes, mut pages) = (
            HashMap::new(),
            store.clone().list(root, Depth::Tree(Arc::new(|_| true))),
        );
        while let Some(page) = pages
            .try_next()
            .await
            .map_err(|error| error.reading(root))?
        {
            progress.listed_files.add(page.len());
            let files = page
                .into_iter()
                .filter(|entry| entry.kind == EntryKind::File);
            sizes.extend(
                files.filter_map(|entry| Some((root.join(&entry.key).key(), entry.stat?.size))),
            );
        }
        Ok(Self {
            stores,
            store,
            listed: Some((root.clone(), sizes)),
        })
    }

    /// As [`Holdings::size`] for each, in order.
    pub async fn sizes(&self, files: &[Location]) -> Result<Vec<Option<i64>>, Error> {
        let known = futures::future::join_all(
            files
                .chunks(FILES_PER_THREAD)
                .map(|files| self.store.known_sizes(files)),
        );
        let mut sizes = known.await.concat();
        let unknown: Vec<usize> = (0..files.len())
            .filter(|index| sizes[*index].is_none())
            .collect();
        let ask =
            |index: usize| async move { self.size(&files[index]).await.map(|size| (index, size)) };
        let mut asked = stream::iter(unknown)
            .map(ask)
            .buffer_unordered(CONCURRENT_SIZES);
        while let Some((index, size)) = asked.try_next().await? {
            sizes[index] = size;
        }
        Ok(sizes)
    }

    /// `None` if the file does not exist.
    pub async fn size(&self, file: &Location) -> Result<Option<i64>, Error> {
        if let Some((_, sizes)) = self.listed.as_ref().filter(|(root, _)| root.contains(file)) {
            return Ok(sizes.get(&file.key()).copied());
        }
        match self.stores.holding(file).await?.size(file).await {
            Err(StoreError::NotFound) => Ok(None),
            size => size.map(Some).map_err(|error| error.reading(file)),
        }
    }
}
