//! Runs the groups of a pass or of a shard, several at a time.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc::UnboundedSender;

use super::allotment::Allotment;
use super::commit::{FinishedGroup, NewFile, locations};
use super::group::{GroupOutcome, GroupReport, GroupWork};
use super::new_files::NewFiles;
use super::source::{DataGroup, Source};
use crate::common::Error;
use crate::data::resources::Resources;
use crate::tasks::context::{PendingWrite, WriteContext};

/// After this many groups in a row have failed, the cause is unlikely to be in their files, and no
/// further group starts.
const MAX_FAILURES_IN_A_ROW: usize = 10;
const RENEWAL_INTERVAL: Duration = Duration::from_mins(1);

pub struct Executor<'a, S> {
    pub context: &'a WriteContext,
    pub source: &'a S,
    pub write: &'a PendingWrite,
}

/// The new files of each group that has not been reported yet, by the group's number.
type Unreported = BTreeMap<usize, Arc<NewFiles>>;

impl<S: Source> Executor<'_, S> {
    /// Rewrites the groups, and sends a report as each one ends. The receiver then owns the files
    /// of that group. All other new files are deleted before this returns.
    ///
    /// It abandons the running groups if the receiver is closed, if the run is stopped, or if the
    /// new files have lost their protection from the orphan scan.
    pub async fn run(
        &self,
        groups: Vec<(usize, DataGroup<S>)>,
        reports: UnboundedSender<GroupReport<S::NewFile>>,
    ) -> Result<(), Error> {
        let mut unreported = Unreported::new();
        let work = async {
            tokio::select! {
                biased;
                () = reports.closed() => Ok(()),
                error = self.keep_renewing() => Err(error),
                () = self.run_groups(groups, &reports, &mut unreported) => Ok(()),
            }
        };
        let result = self.context.unless_stopped(work.boxed()).await;
        drop(reports);
        let files = unreported.values().flat_map(|files| files.take()).collect();
        self.context.discard_files(self.write, files).await;
        result
    }

    /// Returns only if the record of the pending write cannot be renewed any more.
    async fn keep_renewing(&self) -> Error {
        loop {
            tokio::time::sleep(RENEWAL_INTERVAL).await;
            if let Err(error) = self.context.renew_write(self.write).await {
                if !error.is_retryable {
                    return error;
                }
                let failure = self.context.table.connection.to_failure(&error);
                tracing::warn!("{}", failure.message);
            }
        }
    }

    async fn run_groups(
        &self,
        groups: Vec<(usize, DataGroup<S>)>,
        reports: &UnboundedSender<GroupReport<S::NewFile>>,
        unreported: &mut Unreported,
    ) {
        let rewriter = self.source.rewriter();
        let connection = &self.context.table.connection;
        for (_, group) in &groups {
            self.context.progress.total_rows.add(group.rows() as usize);
        }
        let all = Resources::of_this_process();
        let field_count = rewriter.write.schema.named_fields().len();
        let mut allotment = Allotment::new(all, &rewriter.order, field_count, groups.len());
        let live_paths = &tokio::sync::Mutex::default();
        let mut waiting = groups.into_iter().peekable();
        let mut running = FuturesUnordered::new();
        let mut failures_in_a_row = 0;
        loop {
            while failures_in_a_row < MAX_FAILURES_IN_A_ROW
                && let Some((_, next)) = waiting.peek()
                && let Some(resources) = allotment.take(next.facts())
                && let Some((number, group)) = waiting.next()
            {
                let locator = self.source.locator(&group);
                let new_files = NewFiles::new(connection, locator, self.write.id);
                unreported.insert(number, new_files.clone());
                let work = GroupWork::new(self.source, self.context, number, group);
                let report = self.run_group(work, new_files, resources, live_paths);
                running.push(report.map(move |report| (report, resources)).boxed());
            }
            let Some((report, resources)) = running.next().await else {
                return;
            };
            allotment.give_back(resources);
            match report.outcome {
                GroupOutcome::Failed(_) => failures_in_a_row += 1,
                _ => failures_in_a_row = 0,
            }
            // Nothing may be awaited between these steps, or the files would have two owners.
            let number = report.number;
            if reports.send(report).is_ok() {
                unreported.remove(&number);
            }
        }
    }

    async fn run_group(
        &self,
        mut work: GroupWork<'_, S>,
        new_files: Arc<NewFiles>,
        resources: Resources,
        live_paths: &tokio::sync::Mutex<Option<HashSet<u64>>>,
    ) -> GroupReport<S::NewFile> {
        let result = work
            .rewrite(&new_files, resources, self.context, self.write)
            .await;
        let outcome = match result {
            Ok(outcome) => outcome,
            Err(error) => {
                let mut live_paths = live_paths.lock().await;
                if self.has_lost_input(&work.group, &mut live_paths).await {
                    work.log(None, "Another writer has removed a file of a group.");
                    GroupOutcome::Conflicted
                } else {
                    GroupOutcome::Failed(work.report_failure(&error))
                }
            }
        };
        if !matches!(outcome, GroupOutcome::Finished { .. }) {
            let files = new_files.take();
            self.context.discard_files(self.write, files).await;
        }
        GroupReport {
            number: work.number,
            skipped: work.skipped,
            outcome,
        }
    }

    /// Returns whether one of the group's data files or delete files has left the table. A clean-up
    /// may then have deleted it, so a failure to read it is not a fault of the table.
    ///
    /// `live_paths` keeps the last reading of the table, which spares a reading for each of the
    /// many groups that one overwrite affects.
    async fn has_lost_input(
        &self,
        group: &DataGroup<S>,
        live_paths: &mut Option<HashSet<u64>>,
    ) -> bool {
        let lacks_input = |live: &HashSet<u64>| {
            let files = group.files().iter();
            let mut inputs = files.flat_map(|file| self.source.input_hashes(file));
            inputs.any(|input| !live.contains(&input))
        };
        if live_paths.as_ref().is_some_and(lacks_input) {
            return true;
        }
        // If the table cannot be read either, the group's own error is the one to report.
        *live_paths = self.source.read_live_hashes(self.context).await.ok();
        live_paths.as_ref().is_some_and(lacks_input)
    }
}

/// Deletes the new files of groups that have never been passed to a committer or stored in a
/// receipt that another Job may commit.
pub async fn discard_groups<N: NewFile>(
    context: &WriteContext,
    write: &PendingWrite,
    groups: Vec<FinishedGroup<N>>,
) {
    let outputs = groups.iter().flat_map(|group| &group.outputs);
    let files = locations(outputs);
    context.discard_files(write, files).await;
}
