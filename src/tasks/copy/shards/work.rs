//! The work of one shard, which copies the data files that the plan has assigned to it.

use futures::{StreamExt, TryStreamExt, stream};

use super::records::{AssignedFile, AssignedList, Receipt, ShardPlan, find_target, shard_store};
use crate::api::task::CopyTableSettings;
use crate::common::progress::Counter;
use crate::common::{Error, ErrorKind};
use crate::replica::ReplicaRecords;
use crate::storage::file_sizes::FileSizes;
use crate::table::ReferencedFiles;
use crate::tasks::context::WriteContext;
use crate::tasks::copy::files::{CONCURRENT_FILES, Copier, CopyCounts};
use crate::tasks::copy::target_checks::check_not_promoted;

/// Copies the shard's files, and writes its receipt. `plan` is the digest of the stored plan.
///
/// If Kubernetes retries the shard, the second pod skips the files that the first has copied, but
/// still counts them.
pub async fn copy_assigned_files(
    context: &WriteContext,
    settings: &CopyTableSettings,
    plan: &str,
    shard: usize,
    copied: &CopyCounts,
) -> Result<(), Error> {
    let target = &find_target(context, settings).await?;
    let store = shard_store(context, target);
    let records = ReplicaRecords::of(&target.handle.connection, &target.identity);
    let plan: ShardPlan = store.read(plan).await?;
    let Some(lists) = plan.lists.into_iter().nth(shard) else {
        let message = format!("The plan has no shard {shard}.");
        return Err(Error::new(ErrorKind::WorkerFailed, message));
    };

    // A file that the plan found missing is always counted, so its copier must not count it again.
    // Any other file is counted only if it fails verification and is replaced.
    let no_files = ReferencedFiles::default();
    let ignored_counts = CopyCounts::default();
    let access = context.access();
    let copier = &Copier::new(access, target, &no_files, settings.verify, &ignored_counts);
    let verifier = &Copier::new(access, target, &no_files, settings.verify, copied);
    let progress = &context.progress;
    let directory = &target.identity.location;
    let target_sizes = &FileSizes::prepare(records.stores, directory, 0, progress).await?;
    let deleted_at_source = &Counter::default();

    let copy = |assigned: AssignedFile| async move {
        let planned = assigned.planned;
        let source = planned.file.source_location()?;
        let size = planned.size.unwrap_or_default();
        let copier = if assigned.is_missing {
            copier
        } else {
            verifier
        };
        if let Err(error) = copier.copy_if_missing(planned, target_sizes).await {
            let exists = context.table.connection.stores().exists(&source).await;
            if !matches!(exists, Ok(false)) {
                return Err(error);
            }
            // The last Job sees this count, and plans again from the source's current version.
            deleted_at_source.add(1);
            return Ok(());
        }
        if assigned.is_missing {
            copied.add(1, size);
        }
        progress.finished_copies.add(1);
        Ok(())
    };
    for digest in lists {
        check_not_promoted(&records, &target.identity).await?;
        let list: AssignedList = store.read(&digest).await?;
        progress.total_copies.add(list.files.len());
        stream::iter(list.files)
            .map(copy)
            .buffer_unordered(CONCURRENT_FILES)
            .try_collect::<()>()
            .await?;
    }
    let receipt = Receipt {
        files: copied.files.get().cast_signed(),
        bytes: copied.bytes.get().cast_signed(),
        deleted_at_source: deleted_at_source.get(),
    };
    store.write_receipt(shard, &receipt).await
}
