//! The last Job of a sharded compaction, which commits what the shards have written.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::FutureExt;
use uuid::Uuid;

use super::records::{AssignedGroup, Assignment, StoredPlan};
use crate::api::RewriteDataFilesResult;
use crate::common::location::file_name;
use crate::common::{Error, ErrorKind};
use crate::tasks::compaction::commit::{FinishedGroup, NewFile};
use crate::tasks::compaction::executor::{Executor, discard_groups};
use crate::tasks::compaction::group::{GroupOutcome, GroupReport};
use crate::tasks::compaction::passes::{Collector, Passes};
use crate::tasks::compaction::source::Source;
use crate::tasks::compaction::tally::Tally;
use crate::tasks::context::PendingWrite;

/// The receipts of all shards, with at most one report for each group.
struct Reports<N> {
    planned_groups: usize,
    by_number: BTreeMap<usize, GroupReport<N>>,
    /// The groups that a second pod of their shard has also finished.
    duplicates: Vec<FinishedGroup<N>>,
    /// A shard that has not reported all of its groups.
    unfinished_shard: Option<usize>,
}

impl<N: NewFile> Reports<N> {
    fn new() -> Self {
        Self {
            planned_groups: 0,
            by_number: BTreeMap::new(),
            duplicates: Vec::new(),
            unfinished_shard: None,
        }
    }

    /// Adds one shard's reports. Of several for one group, it keeps the one that got furthest.
    fn add(
        &mut self,
        shard: usize,
        assigned: &[AssignedGroup],
        reports: Vec<GroupReport<N>>,
        write_id: Uuid,
    ) -> Result<(), Error> {
        let planned: BTreeMap<usize, &AssignedGroup> =
            assigned.iter().map(|group| (group.number, group)).collect();
        let write_id = write_id.to_string();
        let mut outputs = HashSet::new();
        for report in reports {
            let group = planned.get(&report.number);
            if !group.is_some_and(|group| fits_plan(&report, group, &write_id, &mut outputs)) {
                let message = format!(
                    "A receipt of shard {shard} does not match the plan. Nothing was committed."
                );
                return Err(
                    Error::new(ErrorKind::VerificationFailed, message).with_hint("Run again.")
                );
            }
            let known = self.by_number.get(&report.number);
            if known.is_none_or(|known| rank(known) < rank(&report)) {
                self.by_number.insert(report.number, report);
            } else if let GroupOutcome::Finished { group, .. } = report.outcome {
                self.duplicates.push(group);
            }
        }
        self.planned_groups += planned.len();
        if !planned.keys().all(|key| self.by_number.contains_key(key)) {
            self.unfinished_shard.get_or_insert(shard);
        }
        Ok(())
    }
}

fn rank<N>(report: &GroupReport<N>) -> u8 {
    match report.outcome {
        GroupOutcome::Failed(_) => 0,
        GroupOutcome::NotWorthwhile
        | GroupOutcome::NoImprovement { .. }
        | GroupOutcome::Conflicted => 1,
        GroupOutcome::Finished { .. } => 2,
    }
}

/// Returns whether a finished group has only inputs that were planned for it, each once, and only
/// outputs of this write that are not in `outputs` yet. The files of a duplicate are deleted, so
/// they must not also be those of a group that is committed.
fn fits_plan<N: NewFile>(
    report: &GroupReport<N>,
    planned: &AssignedGroup,
    write_id: &str,
    outputs: &mut HashSet<String>,
) -> bool {
    let GroupOutcome::Finished { group, .. } = &report.outcome else {
        return true;
    };
    let mut unused: HashSet<&String> = planned.paths.iter().collect();
    group.inputs.iter().all(|path| unused.remove(path))
        && group.outputs.iter().all(|file| {
            let location = file.location();
            file_name(location).contains(write_id) && outputs.insert(location.to_owned())
        })
}

/// What the last Job has taken over from the earlier ones.
struct Handover<'a, S: Source> {
    stored: StoredPlan<'a, S>,
    /// It is `None` if the planned version has expired.
    source: Option<Arc<S>>,
    reports: Reports<S::NewFile>,
    write: PendingWrite,
}

async fn take_over<'a, S: Source>(
    digest: &str,
    passes: &Passes<'a>,
) -> Result<Handover<'a, S>, Error> {
    let context = passes.context;
    let stored = StoredPlan::<S>::read(digest, context).await?;
    let write_id = stored.plan.write_id;
    let source = stored.source(passes.settings).await?;
    let mut reports = Reports::new();
    for shard in 0..stored.plan.assignments.len() {
        let assigned = stored.assignment(shard).await?.groups;
        reports.add(shard, &assigned, stored.reports(shard).await?, write_id)?;
    }
    if source.is_some()
        && let Some(shard) = reports.unfinished_shard
    {
        let message = format!("Shard {shard} is not done. Nothing was committed.");
        return Err(Error::new(ErrorKind::VerificationFailed, message).with_hint("Run again."));
    }
    let identity = stored.table.identity();
    let write = context.resume_write(&identity, write_id).await?;
    // A second pod would see the groups conflict with our commit, and could delete their files.
    stored.store.consume::<Assignment>(digest).await?;
    stored.store.delete_records(&context.table.connection).await;
    context.ledger.resume(&stored.plan.attempts);
    Ok(Handover {
        stored,
        source,
        reports,
        write,
    })
}

/// Commits the groups of the receipts, and runs the further passes. `plan` is the digest of the
/// stored plan.
pub async fn commit_shards<S: Source>(
    plan: &str,
    passes: &Passes<'_>,
    output: &mut Option<RewriteDataFilesResult>,
) -> Result<(), Error> {
    let context = passes.context;
    let taking_over = take_over::<S>(plan, passes);
    let Handover {
        stored,
        source,
        reports,
        write,
    } = context.unless_stopped(taking_over.boxed()).await?;
    let tally = Tally::new(stored.plan.data_files);
    // The commits so far must be counted even if a stopped run drops this future.
    let mut tally = scopeguard::guard(tally, |tally| *output = Some(passes.report(&tally)));
    let mut result = commit_reports(source.as_deref(), reports, passes, &write, &mut tally).await;
    if result.is_ok() {
        // This also counts the files that the plan Job has skipped, which it did not store.
        let earlier = source.map(|source| source.cache());
        let identity = stored.table.identity();
        result = passes
            .run_further::<S>(&identity, earlier, &write, &mut tally)
            .await;
    }
    passes.end(write, result).await
}

async fn commit_reports<S: Source>(
    source: Option<&S>,
    reports: Reports<S::NewFile>,
    passes: &Passes<'_>,
    write: &PendingWrite,
    tally: &mut Tally,
) -> Result<(), Error> {
    let context = passes.context;
    let mut unused = reports.duplicates;
    let Some(source) = source else {
        // Without the planned version, nothing shows which deletes the new files have missed.
        for report in reports.by_number.into_values() {
            if let GroupOutcome::Finished { group, .. } = report.outcome {
                unused.push(group);
            }
        }
        discard_groups(context, write, unused).await;
        tally.counts.groups = reports.planned_groups as i64;
        tally.counts.conflicted_groups = reports.planned_groups as i64;
        return Ok(());
    };
    discard_groups(context, write, unused).await;
    let executor = Executor {
        context,
        source,
        write,
    };
    let mut collector = Collector::new(&executor, tally);
    for report in reports.by_number.into_values() {
        collector.record(report);
    }
    collector.finish(Ok(())).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::common::location::Location;
    use crate::common::{Failure, Reason};
    use crate::data::write::WrittenFile;
    use crate::iceberg::snapshot::NewDataFile;

    const WRITE_ID: Uuid = Uuid::max();

    fn finished(number: usize, inputs: &[&str], output: &str) -> GroupReport<NewDataFile> {
        let file = WrittenFile {
            location: Location::parse(&format!("s3://b/{WRITE_ID}-{output}")).unwrap(),
            partition: Vec::new(),
            size_bytes: 1,
            record_count: 1,
            split_offsets: Vec::new(),
            metrics: BTreeMap::new(),
        };
        let group = FinishedGroup {
            inputs: inputs.iter().map(|path| (*path).to_owned()).collect(),
            outputs: vec![NewDataFile::new(file, 0, 0)],
            deleted_rows: 0,
        };
        GroupReport {
            number,
            skipped: Vec::new(),
            outcome: GroupOutcome::Finished {
                group,
                leaves_work: false,
            },
        }
    }

    fn collect(reports: Vec<GroupReport<NewDataFile>>) -> Result<Reports<NewDataFile>, Error> {
        let assigned = [(0, ["a", "b"]), (1, ["c", "d"])].map(|(number, paths)| AssignedGroup {
            number,
            paths: paths.map(str::to_owned).into(),
            is_part: false,
        });
        let mut collected = Reports::new();
        collected.add(7, &assigned, reports, WRITE_ID)?;
        Ok(collected)
    }

    #[test]
    fn a_group_that_two_pods_have_finished_counts_once() {
        let failed = GroupReport {
            number: 0,
            skipped: Vec::new(),
            outcome: GroupOutcome::Failed(Failure::new(Reason::ReadFailed, "No.")),
        };
        let first = finished(0, &["a", "b"], "first");
        let second = finished(0, &["a", "b"], "second");
        let reports = collect(vec![failed, first, second]).unwrap();
        let GroupOutcome::Finished { group, .. } = &reports.by_number[&0].outcome else {
            panic!("the failure was kept");
        };
        assert!(group.outputs[0].path.ends_with("first"));
        assert_eq!(reports.duplicates.len(), 1);
        assert!(reports.duplicates[0].outputs[0].path.ends_with("second"));
        assert_eq!(reports.unfinished_shard, Some(7));
    }

    #[test]
    fn a_receipt_that_departs_from_the_plan_is_refused() {
        for reports in [
            vec![finished(2, &["a"], "x")],
            vec![finished(0, &["a", "c"], "x")],
            vec![finished(0, &["a", "a"], "x")],
            vec![finished(0, &["a"], "x"), finished(0, &["a"], "x")],
        ] {
            let error = collect(reports).err().unwrap();
            assert_eq!(error.kind, ErrorKind::VerificationFailed);
        }
    }
}
