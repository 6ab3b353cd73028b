//! The first step of a sharded copy's last Job, which checks that every shard has finished.

use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};

use super::records::{PlannedVersion, ShardPlan, ShardStore, find_target};
use crate::api::task::CopyTableSettings;
use crate::common::{Error, ErrorKind, host};
use crate::state::replica::is_shard_file_of;
use crate::storage::Entry;
use crate::tasks::context::WriteContext;
use crate::tasks::copy::files::{CONCURRENT_FILES, CopyCounts};

/// The age at which another run's shard records count as abandoned, and are deleted.
const ABANDONED_AFTER: Duration = Duration::from_hours(7 * 24);

/// Adds the shards' counts to `copied`, and deletes their records. Fails if a receipt is missing.
///
/// Returns the version that the shards have copied, or `None` if some of its files were deleted at
/// the source before they could be copied.
pub async fn collect_receipts(
    context: &WriteContext,
    settings: &CopyTableSettings,
    plan: &str,
    copied: &CopyCounts,
) -> Result<Option<PlannedVersion>, Error> {
    let target = find_target(context, settings).await?;
    let store = ShardStore::new(context, &target);
    let plan: ShardPlan = store.read(plan).await?;
    let mut is_complete = true;
    for shard in 0..plan.lists.len() {
        let Some(receipt) = store.read_receipt(shard).await? else {
            let message = format!("Shard {shard} is not done. Nothing was published.");
            return Err(Error::new(ErrorKind::VerificationFailed, message).with_hint("Copy again."));
        };
        copied.add(receipt.files, receipt.bytes);
        is_complete &= receipt.deleted_at_source == 0;
    }
    context.ledger.resume(&plan.attempts);
    if let Err(error) = delete_records(&store).await {
        let error = error.with_context("The shards' records were not deleted.");
        tracing::warn!("{}", target.handle.connection.to_failure(&error).message);
    }
    Ok(is_complete.then_some(plan.planned_version))
}

/// Deletes this run's shard records, and those that other runs have abandoned.
async fn delete_records(store: &ShardStore<'_>) -> Result<(), Error> {
    let stores = store.records.stores;
    let folder = &store.records.state.shards();
    let cutoff_micros = DateTime::<Utc>::from(host::now() - ABANDONED_AFTER).timestamp_micros();
    let mut files = stores.children_with_stats(folder).await?;
    files.retain(|file| {
        let is_abandoned = file
            .stat
            .is_some_and(|stat| stat.modified_micros < cutoff_micros);
        is_abandoned || is_shard_file_of(&file.key, store.run_id)
    });
    let delete = |file: Entry| async move { stores.delete_own_file(&folder.join(&file.key)).await };
    stream::iter(files)
        .map(Ok)
        .try_for_each_concurrent(CONCURRENT_FILES, delete)
        .await
}
