//! The first step of a sharded copy's last Job, which checks that every shard has finished.

use super::records::{PlannedVersion, Receipt, ShardPlan, find_target, shard_store};
use crate::api::task::CopyTableSettings;
use crate::common::{Error, ErrorKind};
use crate::tasks::context::WriteContext;
use crate::tasks::copy::files::CopyCounts;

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
    let store = shard_store(context, &target);
    let plan: ShardPlan = store.read(plan).await?;
    let mut is_complete = true;
    for shard in 0..plan.lists.len() {
        let Some(receipt) = store.read_receipt::<Receipt>(shard).await? else {
            let message = format!("Shard {shard} is not done. Nothing was published.");
            return Err(Error::new(ErrorKind::VerificationFailed, message).with_hint("Copy again."));
        };
        copied.add(receipt.files, receipt.bytes);
        is_complete &= receipt.deleted_at_source == 0;
    }
    context.ledger.resume(&plan.attempts);
    store.delete_records(&target.handle.connection).await;
    Ok(is_complete.then_some(plan.planned_version))
}
