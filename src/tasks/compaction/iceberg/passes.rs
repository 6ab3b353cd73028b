//! Runs the passes of a compaction, and commits the groups of each as they finish.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::commit::{FinishedGroup, GroupCommitter, count_obsolete_deletes};
use super::executor::{Executor, discard_groups};
use super::group::{GroupOutcome, GroupReport};
use super::pass::Pass;
use super::setup::Setup;
use super::source::Source;
use crate::api::RewriteDataFilesResult;
use crate::api::task::RewriteDataFilesSettings;
use crate::common::{Error, ErrorKind};
use crate::iceberg::snapshot::SnapshotFiles;
use crate::iceberg::version::Version;
use crate::removal::guards;
use crate::table::TableIdentity;
use crate::tasks::compaction::schedule::CommitSchedule;
use crate::tasks::compaction::tally::Tally;
use crate::tasks::context::{PendingWrite, WriteContext};

const MAX_FURTHER_PASSES: usize = 2;

pub struct Passes<'a> {
    pub context: &'a WriteContext,
    pub settings: &'a RewriteDataFilesSettings,
    pub commit_interval: Duration,
}

/// Receives the reports of one pass, and commits its finished groups.
pub struct Collector<'a> {
    context: &'a WriteContext,
    write: &'a PendingWrite,
    committer: GroupCommitter<'a>,
    tally: &'a mut Tally,
    uncommitted: Vec<FinishedGroup>,
    has_budget: bool,
    has_called_committer: bool,
    leaves_work: bool,
}

/// Whether planning again may find more to do.
#[derive(PartialEq)]
pub enum AfterPass {
    Done,
    PlanAgain,
}

impl<'a> Collector<'a> {
    pub fn new(executor: Executor<'a>, tally: &'a mut Tally) -> Self {
        let Executor {
            context,
            source,
            write,
        } = executor;
        Self {
            context,
            write,
            committer: GroupCommitter::new(context, source.starting_point(), write),
            tally,
            uncommitted: Vec::new(),
            has_budget: source.setup.settings.max_bytes.is_some(),
            has_called_committer: false,
            leaves_work: false,
        }
    }

    pub fn record(&mut self, report: GroupReport) {
        for file in &report.skipped {
            self.tally.skip(&file.path, &file.reason);
        }
        // A group that is dropped leaves its part of the budget to others.
        match report.outcome {
            GroupOutcome::Finished { group, leaves_work } => {
                self.tally.counts.groups += 1;
                self.leaves_work |= leaves_work;
                self.uncommitted.push(group);
            }
            GroupOutcome::NotWorthwhile => self.leaves_work |= self.has_budget,
            GroupOutcome::NoImprovement { inputs } => {
                self.leaves_work |= self.has_budget;
                for path in &inputs {
                    self.tally.leave_alone(path);
                }
            }
            GroupOutcome::Conflicted => {
                self.tally.counts.groups += 1;
                self.tally.counts.conflicted_groups += 1;
                self.leaves_work = true;
            }
            GroupOutcome::Failed(failure) => self.tally.fail_group(failure),
        }
    }

    async fn commit(&mut self) -> Result<(), Error> {
        self.has_called_committer = true;
        let groups = std::mem::take(&mut self.uncommitted);
        self.committer.commit(groups).boxed().await
    }

    /// Records reports until the executor ends, and commits whenever the schedule says so.
    async fn commit_while_running(
        &mut self,
        reports: &mut UnboundedReceiver<GroupReport>,
        mut schedule: CommitSchedule,
    ) -> Result<(), Error> {
        loop {
            let received = match schedule.due_time(self.uncommitted.len()) {
                // A report that has already arrived is taken even if the commit is overdue.
                Some(due) => tokio::time::timeout_at(due, reports.recv()).await,
                None => Ok(reports.recv().await),
            };
            match received {
                Ok(Some(report)) => self.record(report),
                Ok(None) => return Ok(()),
                Err(_elapsed) => {
                    let groups = self.uncommitted.len();
                    self.commit().await?;
                    schedule.record_commit(groups);
                }
            }
        }
    }

    /// Commits the remaining groups, or discards them if `so_far` is an error. Either way, it adds
    /// what the pass has committed to the tally.
    pub async fn finish(mut self, so_far: Result<(), Error>) -> Result<AfterPass, Error> {
        // A commit without groups removes obsolete delete files. A pass in which nothing but
        // failures happened must leave the table as it is.
        let needs_cleanup = !self.has_called_committer && self.tally.counts.failed_groups == 0;
        let mut result = so_far;
        if result.is_err() {
            let groups = std::mem::take(&mut self.uncommitted);
            discard_groups(self.context, self.write, groups).await;
        } else if needs_cleanup || !self.uncommitted.is_empty() {
            result = self.commit().await;
        }

        let totals = self.committer.totals;
        let counts = &mut self.tally.counts;
        counts.rewritten_files += totals.rewritten_files;
        counts.rewritten_bytes += totals.rewritten_bytes;
        counts.added_files += totals.added_files;
        counts.added_bytes += totals.added_bytes;
        counts.removed_delete_files += totals.removed_delete_files;
        counts.commits += totals.commits;
        counts.conflicted_groups += totals.conflicted_groups;
        result?;
        self.tally.check_no_group_failed()?;
        if self.leaves_work || totals.conflicted_groups > 0 {
            Ok(AfterPass::PlanAgain)
        } else {
            Ok(AfterPass::Done)
        }
    }
}

impl Passes<'_> {
    /// Runs the whole compaction in this process.
    pub async fn run(
        &self,
        first: Pass,
        output: &mut Option<RewriteDataFilesResult>,
    ) -> Result<(), Error> {
        let context = self.context;
        let mut tally = first.new_tally();
        if first.groups.is_empty() {
            let start = first.source.starting_point();
            let no_inputs = HashSet::new();
            let counting = count_obsolete_deletes(&start, &no_inputs, context);
            if context.unless_stopped(counting.boxed()).await? == 0 {
                *output = Some(tally.report());
                return Ok(());
            }
        }
        let identity = first.source.setup.table.identity();
        let write = context.begin_write(&identity).await?;
        let files = first.source.files.clone();
        let result = match self.run_pass(first, &write, &mut tally).await {
            Ok(AfterPass::PlanAgain) => {
                self.run_further(&identity, Some(files), &write, &mut tally)
                    .await
            }
            ended => ended.map(drop),
        };
        *output = Some(tally.report());
        self.end(write, result).await
    }

    /// Removes the record of the pending write, unless a commit of its files may still land.
    pub async fn end(&self, write: PendingWrite, result: Result<(), Error>) -> Result<(), Error> {
        let kind = result.as_ref().err().map(|error| error.kind);
        if kind != Some(ErrorKind::CommitStateUnknown) {
            self.context.end_write(write).await;
        }
        result
    }

    async fn run_pass(
        &self,
        pass: Pass,
        write: &PendingWrite,
        tally: &mut Tally,
    ) -> Result<AfterPass, Error> {
        let executor = Executor {
            context: self.context,
            source: &pass.source,
            write,
        };
        let mut collector = Collector::new(executor, tally);
        let mut schedule = CommitSchedule::new(pass.groups.len(), self.commit_interval);
        // The first commit after an upgrade to format version 3 gives row ids to all other files.
        // Every later group would lack those ids, and so would conflict.
        let mut data_files = pass.source.data_files();
        if pass.source.setup.table.metadata.has_row_lineage()
            && data_files.any(|file| file.first_row_id.is_none())
        {
            schedule.allow_only_one_commit();
        }
        let groups = pass.groups.into_iter().enumerate().collect();
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let committing = async {
            let result = collector
                .commit_while_running(&mut receiver, schedule)
                .await;
            // After a failed commit, this stops the executor.
            receiver.close();
            while let Ok(report) = receiver.try_recv() {
                collector.record(report);
            }
            result
        };
        let (executed, committed) =
            futures::future::join(executor.run(groups, sender).boxed(), committing.boxed()).await;
        // The error of a commit comes first, because it may say that the outcome is unknown.
        collector.finish(committed.and(executed)).await
    }

    /// Plans again on the branch's new head. That merges the remainders of a partition that was
    /// split into several groups or that received rows of older specs, and redoes conflicted
    /// groups.
    pub async fn run_further(
        &self,
        identity: &TableIdentity,
        mut earlier: Option<SnapshotFiles>,
        write: &PendingWrite,
        tally: &mut Tally,
    ) -> Result<(), Error> {
        let context = self.context;
        for _ in 0..MAX_FURTHER_PASSES {
            let reading = self.read_head(identity, earlier.take());
            let Some(source) = context.unless_stopped(reading.boxed()).await? else {
                break;
            };
            let planning = Pass::further(source, write.id, tally, context);
            let pass = context.unless_stopped(planning.boxed()).await?;
            pass.count_skipped(tally);
            earlier = Some(pass.source.files.clone());
            if pass.groups.is_empty() || self.run_pass(pass, write, tally).await? == AfterPass::Done
            {
                break;
            }
        }
        Ok(())
    }

    /// Returns `None` if the table has been emptied or replaced. The runner has checked only the
    /// version on which the run started, so the locations of this one are checked here.
    async fn read_head(
        &self,
        identity: &TableIdentity,
        earlier: Option<SnapshotFiles>,
    ) -> Result<Option<Arc<Source>>, Error> {
        let context = self.context;
        let connection = &context.table.connection;
        let table = context.table.load_iceberg().await?;
        if !table.identity().is_same_table(identity) {
            return Ok(None);
        }
        let version = Version::read_for_table(&table, connection.stores()).await?;
        let setup = Setup::new(&version, self.settings, context)?;
        drop(version);
        for location in setup.written_locations(&table, context)? {
            guards::check_allowed(connection, &location).await?;
        }
        let Some(head) = setup.head()? else {
            return Ok(None);
        };
        let source = Source::read(setup, head, earlier.as_ref(), context).await?;
        Ok(Some(source))
    }
}
