//! Executes the tasks of one run in order, and sums up what they did.

use std::collections::BTreeMap;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::log;
use crate::api::protocol::{Stage, Summary};
use crate::api::{MaintenanceRunSpec, TableSpec, Task};
use crate::catalog::Connection;
use crate::commit::Ledger;
use crate::common::progress::Progress;
use crate::common::{Failure, Reason, duration};
use crate::removal::Pause;
use crate::removal::ownership::OwnershipChecker;
use crate::tasks::{self, RunContext};

/// One run, in a Job or on the command line.
pub struct Run<'a> {
    pub name: &'a str,
    pub spec: &'a MaintenanceRunSpec,
    pub table: &'a TableSpec,
    pub connection: &'a Connection,
    /// The Catalogs that hold the run's replicas, by name.
    pub catalogs: Arc<BTreeMap<String, Connection>>,
    pub report_directory: Option<&'a Path>,
    pub progress: &'a Arc<Progress>,
    pub ledger: Arc<Ledger>,
    pub ownership: Arc<OwnershipChecker>,
    pub pause: Pause,
    pub stage: Stage,
}

impl Run<'_> {
    /// Executes the tasks until they end, `timeout` passes or `stop` is cancelled.
    ///
    /// A task that is stopped lets its requests in flight finish, so that its report is accurate.
    pub async fn execute(&self, timeout: Duration, stop: &CancellationToken) -> Summary {
        let stop = stop.child_token();
        let span = log::run_span(self.name, self.connection, self.table);
        let mut tasks = pin!(self.run_tasks(&stop).instrument(span));
        if let Ok(summary) = tokio::time::timeout(timeout, &mut tasks).await {
            return summary;
        }
        stop.cancel();
        let mut summary = tasks.await;
        if let Some(failure) = &mut summary.failure
            && failure.reason == Reason::Interrupted
        {
            let limit = duration::format(self.spec.timeout());
            let message = format!(
                "The timeout of {limit} passed. {} Raise timeout.",
                failure.message
            );
            *failure = Failure::new(Reason::TimedOut, message);
        }
        summary
    }

    /// Returns the tasks of this stage of the run.
    fn tasks_of_stage(&self) -> &[Task] {
        let tasks = &self.spec.tasks;
        let Some((sharded, _)) = self.spec.sharded_task() else {
            return tasks;
        };
        match self.stage {
            Stage::Whole | Stage::Plan => tasks,
            Stage::Work { .. } => &tasks[sharded..=sharded],
            Stage::Finish { .. } => &tasks[sharded..],
        }
    }

    async fn run_tasks(&self, stop: &CancellationToken) -> Summary {
        let table = match self.connection.find_table(self.table).await {
            Ok(table) => table,
            // A validation message can quote the Table's spec, which may contain a secret.
            Err(failure) => return self.connection.to_failure(&failure.into()).into(),
        };
        let context = RunContext {
            table,
            catalogs: self.catalogs.clone(),
            run_name: self.name.to_owned(),
            dry_run: self.spec.dry_run,
            report_directory: self.report_directory.map(Path::to_owned),
            fallback_report_directory: None,
            delete_function: None,
            ownership: self.ownership.clone(),
            pause: self.pause.clone(),
            stop: stop.clone(),
            progress: self.progress.clone(),
            ledger: self.ledger.clone(),
            stage: self.stage.clone(),
        };
        let mut summary = run_in_order(self.tasks_of_stage(), &context).await;
        summary.ownership_warning = self.ownership.warning();
        summary.commits = self.ledger.update();
        // The run's own commit goes last, where it is never dropped to fit a termination message.
        summary
            .commits
            .sort_by_key(|update| update.id == self.ledger.id);
        summary
    }
}

/// Runs the tasks until one fails or fans out to shards.
///
/// A task that the pause stops fails the run, but the later tasks still run, so that copies and
/// restores go on while deletion is paused.
async fn run_in_order(tasks: &[Task], context: &RunContext) -> Summary {
    let mut summary = Summary::default();
    for task in tasks {
        let Some(spec) = task.spec() else {
            let message = "An entry of spec.tasks does not name exactly one task that this \
                           version knows.";
            summary.failure = Some(Failure::new(Reason::InvalidSpec, message));
            break;
        };
        let outcome = tasks::run(spec, context).await;
        if outcome.shard_plan.is_some() {
            // The Job that finishes the task reports its result.
            summary.shard_plan = outcome.shard_plan;
            break;
        }
        let error = match outcome.result {
            Ok(output) => {
                summary.tasks.push(output.into());
                continue;
            }
            Err(error) => error,
        };
        if let Some(output) = error.result {
            summary.tasks.push((*output).into());
        }
        if error.failure.reason != Reason::DeletionPaused {
            summary.failure = Some(error.failure);
            break;
        }
        summary.failure.get_or_insert(error.failure);
    }
    summary
}
