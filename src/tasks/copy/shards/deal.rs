//! Shares the files that the target lacks among the shards, by their bytes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use futures::{StreamExt, TryStreamExt, stream};

use super::{Assigned, Folder, List, Pin, Plan};
use crate::api::Verification;
use crate::api::task::CopyTableSettings;
use crate::common::Error;
use crate::replica::Target;
use crate::replica::relocation::VerbatimFile;
use crate::storage::file_sizes::FileSizes;
use crate::storage::spool::Spool;
use crate::tasks::context::WriteContext;
use crate::tasks::copy::files::{CONCURRENT_FILES, source_size};

/// Each shard has a list of up to this many in memory.
const LIST_FILES: usize = 1000;
/// What a file's requests cost, in bytes, so that empty files are shared too.
const FILE_OVERHEAD: u64 = 64 << 10;
/// A file is large if a shard's share is fewer than this many of it. So there are few large ones.
const LARGE_FILES_PER_SHARD: u64 = 64;

fn weight(file: &Assigned) -> u64 {
    file.plain
        .size
        .unwrap_or_default()
        .unsigned_abs()
        .saturating_add(FILE_OVERHEAD)
}

struct Dealer<'a> {
    folder: Folder<'a>,
    /// Each shard's weight so far, the lightest on top.
    loads: BinaryHeap<Reverse<(u64, usize)>>,
    hands: Vec<Vec<Assigned>>,
    lists: Vec<Vec<String>>,
}

impl Dealer<'_> {
    async fn give(&mut self, file: Assigned) -> Result<(), Error> {
        let Reverse((load, shard)) = self.loads.pop().unwrap_or_default();
        self.loads
            .push(Reverse((load.saturating_add(weight(&file)), shard)));
        self.hands[shard].push(file);
        if self.hands[shard].len() < LIST_FILES {
            Ok(())
        } else {
            self.store(shard).await
        }
    }

    async fn store(&mut self, shard: usize) -> Result<(), Error> {
        let files = std::mem::take(&mut self.hands[shard]);
        self.lists[shard].push(self.folder.store(&List { files }).await?);
        Ok(())
    }
}

/// Assigns the files to shards, and returns the digest of the stored plan. Returns `None` unless
/// this is the plan Job and there are files to copy.
pub async fn deal(
    context: &WriteContext,
    settings: &CopyTableSettings,
    target: &Target,
    files: &mut Spool<VerbatimFile>,
    count: usize,
    pin: Pin,
) -> Result<Option<String>, Error> {
    let Some(shards) = context.shards() else {
        return Ok(None);
    };
    let folder = Folder::of(context, target);
    let holdings = &FileSizes::prepare(
        folder.records.stores,
        &target.identity.location,
        count,
        &context.progress,
    )
    .await?;
    let examine = |plain: VerbatimFile| async move {
        let size = Some(source_size(context, &plain).await?);
        let is_lacking = holdings.size(&plain.file.target_location()?).await? != size;
        Ok::<_, Error>(Assigned {
            plain: VerbatimFile { size, ..plain },
            is_lacking,
        })
    };
    let (mut work, mut total) = (Spool::default(), 0u64);
    for batch in files.batches(LIST_FILES)? {
        let batch: Vec<Assigned> = stream::iter(batch?)
            .map(examine)
            .buffered(CONCURRENT_FILES)
            .try_collect()
            .await?;
        for file in batch
            .iter()
            .filter(|file| file.is_lacking || settings.verify == Verification::Content)
        {
            total = total.saturating_add(weight(file));
            work.push(file)?;
        }
    }
    if total == 0 {
        return Ok(None);
    }

    // The largest first, so that the small ones can even out what those leave.
    let is_large = |file: &Assigned| weight(file) > total / (shards as u64 * LARGE_FILES_PER_SHARD);
    let mut large = Vec::new();
    for batch in work.batches(LIST_FILES)? {
        large.extend(batch?.into_iter().filter(is_large));
    }
    large.sort_by_key(|file| Reverse(weight(file)));
    let loads = (0..shards).map(|shard| Reverse((0, shard))).collect();
    let hands = (0..shards).map(|_| Vec::new()).collect();
    let mut dealer = Dealer {
        folder,
        loads,
        hands,
        lists: vec![Vec::new(); shards],
    };
    for file in large {
        dealer.give(file).await?;
    }
    for batch in work.batches(LIST_FILES)? {
        for file in batch?.into_iter().filter(|file| !is_large(file)) {
            dealer.give(file).await?;
        }
    }
    for shard in 0..shards {
        dealer.store(shard).await?;
    }
    let plan = Plan {
        pin,
        lists: dealer.lists,
        attempts: context.ledger.attempts(),
    };
    Ok(Some(dealer.folder.store(&plan).await?))
}
