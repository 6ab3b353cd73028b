//! Rewrites from the bottom up, so that each file records the real sizes of those below it.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::Destination;
use super::plan::{Relocation, Rewritten};
use crate::api::prefixes::Prefixes;
use crate::common::Error;
use crate::iceberg::FormatError;
use crate::iceberg::reader::Reader;
use crate::iceberg::rewrite::delete_facts::DeleteFacts;
use crate::iceberg::rewrite::deletes::DeleteFormat;
use crate::iceberg::rewrite::manifest::{rewrite_list, rewrite_manifest};
use crate::storage::blocking;

/// Each is in memory twice.
const CONCURRENT_FILES: usize = 8;

/// The outcome of `work` on each file, by its old path.
async fn each<'a, A: Send + Sync, T: Send>(
    files: Vec<&'a Rewritten<A>>,
    work: impl Fn(&'a Rewritten<A>) -> BoxFuture<'a, Result<T, Error>> + Send,
) -> Result<HashMap<String, T>, Error> {
    let count = files.len();
    let keyed = move |index: usize| {
        let source = files[index].file.source.clone();
        work(files[index]).map(|outcome| outcome.map(|outcome| (source, outcome)))
    };
    stream::iter(0..count)
        .map(keyed)
        .buffer_unordered(CONCURRENT_FILES)
        .try_collect()
        .await
}

struct Writer<'a, D> {
    reader: &'a Reader<'a>,
    destination: &'a D,
    prefixes: Arc<Prefixes>,
}

impl<D: Destination> Writer<'_, D> {
    async fn rewrite<A: Sync>(
        &self,
        file: &Rewritten<A>,
        length: Option<i64>,
        rewrite: impl FnOnce(&Bytes, &Prefixes) -> Result<Vec<u8>, FormatError> + Send + 'static,
    ) -> Result<Bytes, Error> {
        let prefixes = self.prefixes.clone();
        let (content, _) = self
            .reader
            .decode(&file.file.from()?, length, move |old| {
                rewrite(old, &prefixes)
            })
            .await?;
        let content = Bytes::from(content);
        if !file.is_held {
            self.destination.put(&file.file, content.clone()).await?;
        }
        Ok(content)
    }

    async fn delete_file(&self, file: &Rewritten<DeleteFormat>) -> Result<DeleteFacts, Error> {
        let (format, target) = (file.about, file.file.to()?);
        let held = if file.is_held {
            self.destination.held_content(&file.file).await?
        } else {
            None
        };
        let content = match held {
            Some(content) => content,
            None => {
                self.rewrite(file, None, move |old, prefixes| {
                    format.rewrite(old, prefixes)
                })
                .await?
            }
        };
        let facts = blocking(move || format.describe(&content))
            .await
            .map_err(|error| error.reading(&target))?;
        facts.map_err(|error| error.in_file(&target))
    }
}

impl Relocation {
    pub async fn write(
        &self,
        prefixes: &Prefixes,
        reader: &Reader<'_>,
        destination: &impl Destination,
    ) -> Result<(), Error> {
        let writer = &Writer {
            reader,
            destination,
            prefixes: Arc::new(prefixes.clone()),
        };
        let deletes = &Arc::new(
            each(self.deletes.values().collect(), |file| {
                writer.delete_file(file).boxed()
            })
            .await?,
        );

        let manifests = each(self.manifests.iter().collect(), |file| {
            let deletes = deletes.clone();
            let written = writer.rewrite(file, file.about, move |old, prefixes| {
                rewrite_manifest(old, prefixes, &deletes)
            });
            written
                .map(|content| content.map(|content| content.len() as i64))
                .boxed()
        });
        let mut lengths = manifests.await?;
        lengths.extend(self.lengths.clone());
        let lengths = &Arc::new(lengths);

        let lists = each(self.lists.iter().collect(), |file| {
            let lengths = lengths.clone();
            let written = writer.rewrite(file, None, move |old, prefixes| {
                rewrite_list(old, prefixes, &lengths)
            });
            written.map(|content| content.map(drop)).boxed()
        });
        lists.await.map(drop)
    }
}
