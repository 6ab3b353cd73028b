//! The work of one shard, which rewrites the groups that the plan has assigned to it.

use std::collections::{HashMap, HashSet};

use futures::FutureExt;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::records::{AssignedGroup, Receipt, StoredPlan};
use crate::api::task::RewriteDataFilesSettings;
use crate::common::{Error, ErrorKind, Failure};
use crate::data::resources::compute;
use crate::tasks::compaction::commit::NewFile;
use crate::tasks::compaction::executor::{Executor, discard_groups};
use crate::tasks::compaction::group::{GroupOutcome, GroupReport};
use crate::tasks::compaction::source::{DataGroup, Source};
use crate::tasks::context::WriteContext;
use crate::tasks::shards::ShardStore;

const MAX_RECEIPT_GROUPS: usize = 100;

/// Rewrites those of the shard's groups that no earlier pod has ended, and stores receipts for
/// them. `plan` is the digest of the stored plan.
///
/// A group that fails does not fail the shard, because then no group of any shard would be
/// committed. Its failure goes into a receipt, and the last Job reports it.
pub async fn rewrite_assigned_groups<S: Source>(
    plan: &str,
    shard: usize,
    settings: &RewriteDataFilesSettings,
    context: &WriteContext,
) -> Result<(), Error> {
    let reading = StoredPlan::<S>::read(plan, context);
    let stored = context.unless_stopped(reading.boxed()).await?;
    let finding = unfinished_groups(&stored, shard);
    let assigned = context.unless_stopped(finding.boxed()).await?;
    if assigned.is_empty() {
        return Ok(());
    }
    let reading = stored.source(settings);
    // The last Job also finds that the version has expired, and then expects no receipt.
    let Some(source) = context.unless_stopped(reading.boxed()).await? else {
        return Ok(());
    };
    let shared_source = source.clone();
    let groups = compute(move || find_files(&*shared_source, assigned)).await?;
    let identity = source.identity();
    let write = context
        .resume_write(&identity, stored.plan.write_id)
        .await?;

    let executor = Executor {
        context,
        source: &*source,
        write: &write,
    };
    let group_count = groups.len();
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let storing = async {
        let result = store_receipts(&stored.store, shard, &mut receiver).await;
        receiver.close();
        result
    };
    let (executed, receipts) =
        futures::future::join(executor.run(groups, sender).boxed(), storing.boxed()).await;
    let mut unstored = Vec::new();
    while let Ok(report) = receiver.try_recv() {
        if let GroupOutcome::Finished { group, .. } = report.outcome {
            unstored.push(group);
        }
    }
    discard_groups(context, &write, unstored).await;
    let receipts = receipts?;
    executed?;
    match receipts.last_failure {
        // The executor has given up, because group after group failed.
        Some(failure) if receipts.groups < group_count => Err(failure.into()),
        _ => Ok(()),
    }
}

/// A group that has failed in an earlier pod is tried again.
async fn unfinished_groups<S: Source>(
    stored: &StoredPlan<'_, S>,
    shard: usize,
) -> Result<Vec<AssignedGroup>, Error> {
    let mut groups = stored.assignment(shard).await?.groups;
    let mut ended = HashSet::new();
    for report in stored.reports(shard).await? {
        if !matches!(report.outcome, GroupOutcome::Failed(_)) {
            ended.insert(report.number);
        }
    }
    groups.retain(|group| !ended.contains(&group.number));
    Ok(groups)
}

/// Looks up the assigned paths in the planned version.
fn find_files<S: Source>(
    source: &S,
    assigned: Vec<AssignedGroup>,
) -> Result<Vec<(usize, DataGroup<S>)>, Error> {
    let files = source.data_files();
    let by_path: HashMap<&str, _> = files.map(|file| (S::path(file), file)).collect();
    let mut groups = Vec::new();
    for planned in assigned {
        let mut group = DataGroup::<S>::default();
        group.is_part = planned.is_part;
        for path in &planned.paths {
            let Some(&file) = by_path.get(path.as_str()) else {
                let message = format!("The planned version does not have the file {path}.");
                return Err(Error::new(ErrorKind::WorkerFailed, message).with_hint("Run again."));
            };
            let assessment = source.assess(file, source.settings().rewrite_all)?;
            group.push(file.clone(), assessment.facts);
        }
        groups.push((planned.number, group));
    }
    Ok(groups)
}

#[derive(Default)]
struct StoredReceipts {
    groups: usize,
    last_failure: Option<Failure>,
}

/// Stores the reports as they arrive. If a write fails, the files of its groups are kept, because
/// the receipt may exist all the same, and the last Job would then commit them.
async fn store_receipts<N: NewFile>(
    store: &ShardStore<'_>,
    shard: usize,
    reports: &mut UnboundedReceiver<GroupReport<N>>,
) -> Result<StoredReceipts, Error> {
    let mut stored = StoredReceipts::default();
    loop {
        let mut groups = Vec::new();
        if reports.recv_many(&mut groups, MAX_RECEIPT_GROUPS).await == 0 {
            return Ok(stored);
        }
        stored.groups += groups.len();
        for report in &groups {
            if let GroupOutcome::Failed(failure) = &report.outcome {
                stored.last_failure = Some(failure.clone());
            }
        }
        store.add_receipt(shard, &Receipt { groups }).await?;
    }
}
