//! Runs the passes of a compaction, and commits the groups of each as they finish.

use std::time::Duration;

use futures::FutureExt;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::commit::{FinishedGroup, GroupCommitter};
use super::executor::{Executor, discard_groups};
use super::group::{GroupOutcome, GroupReport};
use super::pass::Pass;
use super::schedule::CommitSchedule;
use super::source::Source;
use super::tally::Tally;
use crate::api::RewriteDataFilesResult;
use crate::api::task::RewriteDataFilesSettings;
use crate::common::{Error, ErrorKind};
use crate::table::TableIdentity;
use crate::tasks::context::{PendingWrite, WriteContext};
use crate::tasks::due::next_due_time;

const MAX_FURTHER_PASSES: usize = 2;

pub struct Passes<'a> {
    pub context: &'a WriteContext,
    pub settings: &'a RewriteDataFilesSettings,
    pub commit_interval: Duration,
}

/// Receives the reports of one pass, and commits its finished groups.
pub struct Collector<'a, S: Source> {
    context: &'a WriteContext,
    write: &'a PendingWrite,
    committer: Box<dyn GroupCommitter<S::NewFile> + 'a>,
    tally: &'a mut Tally,
    uncommitted: Vec<FinishedGroup<S::NewFile>>,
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

impl<'a, S: Source> Collector<'a, S> {
    pub fn new(executor: &Executor<'a, S>, tally: &'a mut Tally) -> Self {
        let Executor {
            context,
            source,
            write,
        } = *executor;
        Self {
            context,
            write,
            committer: source.committer(context, write),
            tally,
            uncommitted: Vec::new(),
            has_budget: source.settings().max_bytes.is_some(),
            has_called_committer: false,
            leaves_work: false,
        }
    }

    pub fn record(&mut self, report: GroupReport<S::NewFile>) {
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
        self.committer.commit(groups).await
    }

    /// Records reports until the executor ends, and commits whenever the schedule says so.
    async fn commit_while_running(
        &mut self,
        reports: &mut UnboundedReceiver<GroupReport<S::NewFile>>,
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

        let totals = self.committer.totals();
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
    pub async fn run<S: Source>(
        &self,
        first: Pass<S>,
        output: &mut Option<RewriteDataFilesResult>,
    ) -> Result<(), Error> {
        let context = self.context;
        let tally = first.new_tally();
        if first.groups.is_empty() {
            let counting = first.source.count_removed_deletes(&[], context);
            if context.unless_stopped(counting).await? == 0 {
                *output = Some(tally.report());
                return Ok(());
            }
        }
        let identity = first.source.identity();
        let write = context.begin_write(&identity).await?;
        let cache = first.source.cache();
        // The commits so far must be counted even if a stopped run drops this future.
        let mut tally = scopeguard::guard(tally, |tally| *output = Some(self.report(&tally)));
        let result = match self.run_pass(first, &write, &mut tally).await {
            Ok(AfterPass::PlanAgain) => {
                self.run_further::<S>(&identity, Some(cache), &write, &mut tally)
                    .await
            }
            ended => ended.map(drop),
        };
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

    async fn run_pass<S: Source>(
        &self,
        pass: Pass<S>,
        write: &PendingWrite,
        tally: &mut Tally,
    ) -> Result<AfterPass, Error> {
        let executor = Executor {
            context: self.context,
            source: &*pass.source,
            write,
        };
        let mut collector = Collector::new(&executor, tally);
        let mut schedule = CommitSchedule::new(pass.groups.len(), self.commit_interval);
        if pass.source.allows_only_one_commit() {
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

    /// Plans again on the latest version. That merges the remainders of a partition that was
    /// split into several groups or that received rows of older specs, and redoes conflicted
    /// groups.
    pub async fn run_further<S: Source>(
        &self,
        identity: &TableIdentity,
        mut earlier: Option<S::Cache>,
        write: &PendingWrite,
        tally: &mut Tally,
    ) -> Result<(), Error> {
        let context = self.context;
        for _ in 0..MAX_FURTHER_PASSES {
            let reading = S::read_latest(identity, self.settings, earlier.take(), context);
            let Some(source) = context.unless_stopped(reading).await? else {
                return Ok(());
            };
            let planning = Pass::further(source, write.id, tally, context);
            let pass = context.unless_stopped(planning.boxed()).await?;
            pass.count_skipped(tally);
            earlier = Some(pass.source.cache());
            if pass.groups.is_empty() || self.run_pass(pass, write, tally).await? == AfterPass::Done
            {
                return Ok(());
            }
        }
        tally.has_work_left = true;
        Ok(())
    }

    /// Returns the result of a run that has had all of its passes.
    pub fn report(&self, tally: &Tally) -> RewriteDataFilesResult {
        let mut result = tally.report();
        let started = self.context.started;
        // Without a commit, another run would only meet the same obstacles.
        // With `rewriteAll`, another run would start from the beginning instead of continuing.
        let may_have_hit_budget = self.settings.max_bytes.is_some() && !self.settings.rewrite_all;
        if result.commits > 0 && (tally.has_work_left || may_have_hit_budget) {
            result.next_due_time = next_due_time(started, [started]);
        }
        result
    }
}
