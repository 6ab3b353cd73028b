//! Assigns the data files to the shards, so that each has about the same number of bytes to copy.

use std::cmp::Reverse;

use futures::{StreamExt, TryStreamExt, stream};

use super::records::{AssignedFile, AssignedList, PlannedVersion, ShardPlan, shard_store};
use crate::api::Verification;
use crate::api::task::CopyTableSettings;
use crate::common::Error;
use crate::replica::Target;
use crate::replica::relocation::VerbatimFile;
use crate::storage::file_sizes::FileSizes;
use crate::storage::spool::Spool;
use crate::tasks::context::WriteContext;
use crate::tasks::copy::files::{CONCURRENT_FILES, source_size};
use crate::tasks::shards::{FILE_OVERHEAD_BYTES, ShardLoads, ShardStore};

/// The most files in one stored list. The plan Job keeps one list for each shard in memory.
const MAX_LIST_FILES: usize = 1000;
/// A file counts as large if this many files of its size exceed one shard's share. There are
/// therefore few large files, and they can be sorted in memory.
const LARGE_FILES_PER_SHARD: u64 = 64;

/// Estimates the work of copying a file, in bytes.
fn weight(file: &AssignedFile) -> u64 {
    let size = file.planned.size.unwrap_or_default();
    size.unsigned_abs().saturating_add(FILE_OVERHEAD_BYTES)
}

/// Gives each file to the shard that has the least work so far.
struct ShardAssigner<'a> {
    store: &'a ShardStore<'a>,
    loads: ShardLoads,
    /// For each shard, the files that are not in a stored list yet.
    unwritten: Vec<Vec<AssignedFile>>,
    /// For each shard, the digests of its stored lists.
    lists: Vec<Vec<String>>,
}

impl<'a> ShardAssigner<'a> {
    fn new(store: &'a ShardStore<'a>, shards: usize) -> Self {
        Self {
            store,
            loads: ShardLoads::new(shards),
            unwritten: (0..shards).map(|_| Vec::new()).collect(),
            lists: vec![Vec::new(); shards],
        }
    }

    async fn assign(&mut self, file: AssignedFile) -> Result<(), Error> {
        let shard = self.loads.add_to_lightest(weight(&file));
        self.unwritten[shard].push(file);
        if self.unwritten[shard].len() >= MAX_LIST_FILES {
            self.write_list(shard).await?;
        }
        Ok(())
    }

    async fn write_list(&mut self, shard: usize) -> Result<(), Error> {
        let files = std::mem::take(&mut self.unwritten[shard]);
        let digest = self.store.write(&AssignedList { files }).await?;
        self.lists[shard].push(digest);
        Ok(())
    }

    /// Writes the remaining files, and returns the digests of each shard's lists.
    async fn finish(mut self) -> Result<Vec<Vec<String>>, Error> {
        for shard in 0..self.lists.len() {
            self.write_list(shard).await?;
        }
        Ok(self.lists)
    }
}

/// The files that the shards must copy or verify.
#[derive(Default)]
struct Workload {
    files: Spool<AssignedFile>,
    total_weight: u64,
}

/// Assigns the `count` planned files to shards, and returns the digest of the stored plan. Returns
/// `None` unless this is the plan Job and there are files to copy or verify.
pub async fn assign_to_shards(
    context: &WriteContext,
    settings: &CopyTableSettings,
    target: &Target,
    files: &mut Spool<VerbatimFile>,
    count: usize,
    planned_version: PlannedVersion,
) -> Result<Option<String>, Error> {
    let Some(shards) = context.shards() else {
        return Ok(None);
    };
    let mut workload = find_workload(context, settings, target, files, count).await?;
    if workload.total_weight == 0 {
        return Ok(None);
    }

    // The largest files are assigned first, so that the small ones can even out the loads.
    let large_weight = workload.total_weight / (shards as u64 * LARGE_FILES_PER_SHARD);
    let is_large = |file: &AssignedFile| weight(file) > large_weight;
    let mut large_files = Vec::new();
    for batch in workload.files.batches(MAX_LIST_FILES)? {
        large_files.extend(batch?.into_iter().filter(is_large));
    }
    large_files.sort_by_key(|file| Reverse(weight(file)));

    let store = shard_store(context, target);
    let mut assigner = ShardAssigner::new(&store, shards);
    for file in large_files {
        assigner.assign(file).await?;
    }
    for batch in workload.files.batches(MAX_LIST_FILES)? {
        for file in batch? {
            if !is_large(&file) {
                assigner.assign(file).await?;
            }
        }
    }
    let plan = ShardPlan {
        planned_version,
        lists: assigner.finish().await?,
        attempts: context.ledger.attempts(),
    };
    Ok(Some(store.write(&plan).await?))
}

/// Returns the files that the target lacks. With `verify: Content`, it includes the others too.
async fn find_workload(
    context: &WriteContext,
    settings: &CopyTableSettings,
    target: &Target,
    files: &mut Spool<VerbatimFile>,
    count: usize,
) -> Result<Workload, Error> {
    let stores = target.handle.connection.stores();
    let directory = &target.identity.location;
    let target_sizes = &FileSizes::prepare(stores, directory, count, &context.progress).await?;
    let compare_sizes = |planned: VerbatimFile| async move {
        let size = Some(source_size(context, &planned).await?);
        let target_size = target_sizes.size(&planned.file.target_location()?).await?;
        Ok::<_, Error>(AssignedFile {
            planned: VerbatimFile { size, ..planned },
            is_missing: target_size != size,
        })
    };
    let mut workload = Workload::default();
    for batch in files.batches(MAX_LIST_FILES)? {
        let batch: Vec<AssignedFile> = stream::iter(batch?)
            .map(compare_sizes)
            .buffered(CONCURRENT_FILES)
            .try_collect()
            .await?;
        for file in &batch {
            if file.is_missing || settings.verify == Verification::Content {
                workload.total_weight = workload.total_weight.saturating_add(weight(file));
                workload.files.push(file)?;
            }
        }
    }
    Ok(workload)
}
