//! Rewrites the files of a plan with their new paths.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};

use super::Destination;
use super::plan::{RelocationPlan, Rewritten};
use crate::api::prefixes::Prefixes;
use crate::common::Error;
use crate::iceberg::FormatError;
use crate::iceberg::reader::Reader;
use crate::iceberg::rewrite::delete_file_stats::DeleteFileStats;
use crate::iceberg::rewrite::deletes::DeleteFormat;
use crate::iceberg::rewrite::manifest::{rewrite_manifest, rewrite_manifest_list};
use crate::storage::run_blocking_io;

/// How many files are rewritten at once. Both versions of each file are held in memory.
const CONCURRENT_FILES: usize = 8;

/// Runs `work` on each file, and returns the results by the files' source paths.
async fn map_concurrently<'a, A: Send + Sync, T: Send>(
    files: Vec<&'a Rewritten<A>>,
    work: impl Fn(&'a Rewritten<A>) -> BoxFuture<'a, Result<T, Error>> + Send,
) -> Result<HashMap<String, T>, Error> {
    let count = files.len();
    let work_on_file = move |index: usize| {
        let source = files[index].file.source.clone();
        work(files[index]).map_ok(|output| (source, output))
    };
    stream::iter(0..count)
        .map(work_on_file)
        .buffer_unordered(CONCURRENT_FILES)
        .try_collect()
        .await
}

struct Rewriter<'a, D> {
    reader: &'a Reader<'a>,
    destination: &'a D,
    prefixes: Arc<Prefixes>,
}

impl<D: Destination> Rewriter<'_, D> {
    /// Reads and rewrites a source file, and stores the result unless the target has the file.
    async fn rewrite<A: Sync>(
        &self,
        entry: &Rewritten<A>,
        length: Option<i64>,
        rewrite: impl FnOnce(&Bytes, &Prefixes) -> Result<Vec<u8>, FormatError> + Send + 'static,
    ) -> Result<Bytes, Error> {
        let prefixes = self.prefixes.clone();
        let (content, _) = self
            .reader
            .read(&entry.file.source_location()?, length, move |original| {
                rewrite(original, &prefixes)
            })
            .await?;
        self.store(entry, content.into()).await
    }

    async fn store<A: Sync>(&self, entry: &Rewritten<A>, content: Bytes) -> Result<Bytes, Error> {
        if !entry.is_at_target {
            self.destination.put(&entry.file, content.clone()).await?;
        }
        Ok(content)
    }

    /// Rewrites a delete file, and returns what its manifest entries must record about the result.
    async fn rewrite_delete_file(
        &self,
        entry: &Rewritten<DeleteFormat>,
    ) -> Result<DeleteFileStats, Error> {
        let format = entry.details;
        let target = entry.file.target_location()?;
        let existing = if entry.is_at_target {
            self.destination.existing_content(&entry.file).await?
        } else {
            None
        };
        let content = match existing {
            Some(content) => content,
            None => {
                self.rewrite(entry, None, move |original, prefixes| {
                    format.rewrite(original, prefixes)
                })
                .await?
            }
        };
        let facts = run_blocking_io(move || format.describe(&content))
            .await
            .map_err(|error| error.to_read_error(&target))?;
        facts.map_err(|error| error.in_file(&target))
    }
}

impl RelocationPlan {
    /// Rewrites the delete files, then the manifests, and then the manifest lists.
    ///
    /// New paths change the size of a file, and each level records the sizes of the files that it
    /// references. This order makes those sizes known in time.
    pub async fn write(
        &self,
        prefixes: &Prefixes,
        reader: &Reader<'_>,
        destination: &impl Destination,
    ) -> Result<(), Error> {
        let rewriter = &Rewriter {
            reader,
            destination,
            prefixes: Arc::new(prefixes.clone()),
        };

        let delete_facts = map_concurrently(self.delete_files.values().collect(), |entry| {
            rewriter.rewrite_delete_file(entry).boxed()
        })
        .await?;
        let delete_facts = &Arc::new(delete_facts);

        let mut manifest_lengths = map_concurrently(self.manifests.iter().collect(), |entry| {
            let delete_facts = delete_facts.clone();
            let rewritten = async move {
                if let Some(content) = self.early_manifests.get(&entry.file.source)? {
                    return rewriter.store(entry, content).await;
                }
                let rewrite = move |original: &Bytes, prefixes: &Prefixes| {
                    rewrite_manifest(original, prefixes, &delete_facts)
                };
                rewriter.rewrite(entry, entry.details, rewrite).await
            };
            rewritten.map_ok(|content| content.len() as i64).boxed()
        })
        .await?;
        manifest_lengths.extend(self.existing_manifest_lengths.clone());
        let manifest_lengths = &Arc::new(manifest_lengths);

        map_concurrently(self.manifest_lists.iter().collect(), |entry| {
            let manifest_lengths = manifest_lengths.clone();
            let rewritten = rewriter.rewrite(entry, None, move |original, prefixes| {
                rewrite_manifest_list(original, prefixes, &manifest_lengths)
            });
            rewritten.map_ok(drop).boxed()
        })
        .await?;
        Ok(())
    }
}
