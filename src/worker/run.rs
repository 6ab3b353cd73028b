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
use crate::api::{MaintenanceRunSpec, TableSpec, Task, TaskResult};
use crate::catalog::Connection;
use crate::commit::Ledger;
use crate::common::progress::Progress;
use crate::common::{Failure, Reason};
use crate::removal::Pause;
use crate::removal::ownership::Ownership;
use crate::tasks::{
    CopyTable, DeleteOrphanFiles, EnableRowTracking, ExpireSnapshots, PromoteReplica,
    ResolveCommits, RestoreFiles, RewriteTablePath, TaskContext, TaskError, UpdateInventory,
    VerifyTable,
};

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
    pub ownership: Arc<Ownership>,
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
        let mut tasks = pin!(self.tasks(&stop).instrument(span));
        if let Ok(summary) = tokio::time::timeout(timeout, &mut tasks).await {
            return summary;
        }
        stop.cancel();
        let mut summary = tasks.await;
        if let Some(failure) = &mut summary.failure
            && failure.reason == Reason::Interrupted
        {
            let limit = humantime::format_duration(self.spec.timeout());
            let message = format!(
                "The timeout of {limit} passed. {} Raise timeout.",
                failure.message
            );
            *failure = Failure::new(Reason::TimedOut, message);
        }
        summary
    }

    fn own_tasks(&self) -> &[Task] {
        match (&self.stage, self.spec.sharded_task()) {
            (Stage::Copy { .. }, Some((index, _))) => &self.spec.tasks[index..=index],
            (Stage::Publish { .. }, Some((index, _))) => &self.spec.tasks[index..],
            _ => &self.spec.tasks,
        }
    }

    async fn tasks(&self, stop: &CancellationToken) -> Summary {
        let table = match self.connection.find_table(self.table).await {
            Ok(table) => table,
            Err(failure) => return failure.into(),
        };
        let context = TaskContext {
            table,
            catalogs: self.catalogs.clone(),
            run_name: self.name.to_owned(),
            dry_run: self.spec.dry_run,
            report_directory: self.report_directory.map(Path::to_owned),
            fallback_report_directory: None,
            ownership: self.ownership.clone(),
            pause: self.pause.clone(),
            stop: stop.clone(),
            progress: self.progress.clone(),
            ledger: self.ledger.clone(),
            stage: self.stage.clone(),
            shard_plan: Arc::default(),
        };
        let mut summary = Summary::default();
        for task in self.own_tasks() {
            let mut result = TaskResult::default();
            let failure = perform(task.clone(), context.clone(), &mut result)
                .await
                .err();
            summary.shard_plan = context
                .shard_plan
                .get()
                .filter(|_| failure.is_none())
                .cloned();
            if summary.shard_plan.is_some() {
                break;
            }
            let is_paused = failure
                .as_ref()
                .is_some_and(|failure| failure.reason == Reason::DeletionPaused);
            if is_paused && result == TaskResult::default() {
                use crate::api::task::Output;
                let reason = "Deletion is paused.";
                result.delete_orphan_files = task
                    .delete_orphan_files
                    .as_ref()
                    .map(|_| Output::skipped(reason));
                result.expire_snapshots = task
                    .expire_snapshots
                    .as_ref()
                    .map(|_| Output::skipped(reason));
            }
            summary
                .tasks
                .extend((result != TaskResult::default()).then_some(result));
            match failure {
                // The copies and restores that come after it go on.
                Some(failure) if is_paused => _ = summary.failure.get_or_insert(failure),
                Some(failure) => {
                    summary.failure = Some(failure);
                    break;
                }
                None => {}
            }
        }
        summary.ownership_warning = self.ownership.warning();
        summary.commits = self.ledger.news();
        summary
            .commits
            .sort_by_key(|news| news.id == self.ledger.id);
        summary
    }
}

async fn perform(task: Task, context: TaskContext, result: &mut TaskResult) -> Result<(), Failure> {
    match task {
        Task {
            delete_orphan_files: Some(spec),
            ..
        } => keep(
            DeleteOrphanFiles::within(context, spec).execute().await,
            &mut result.delete_orphan_files,
        ),
        Task {
            expire_snapshots: Some(spec),
            ..
        } => keep(
            ExpireSnapshots { context, spec }.execute().await,
            &mut result.expire_snapshots,
        ),
        Task {
            resolve_commits: Some(spec),
            ..
        } => keep(
            ResolveCommits { context, spec }.execute().await,
            &mut result.resolve_commits,
        ),
        Task {
            rewrite_table_path: Some(spec),
            ..
        } => keep(
            RewriteTablePath { context, spec }.execute().await,
            &mut result.rewrite_table_path,
        ),
        Task {
            copy_table: Some(spec),
            ..
        } => keep(
            CopyTable { context, spec }.execute().await,
            &mut result.copy_table,
        ),
        Task {
            restore_files: Some(spec),
            ..
        } => keep(
            RestoreFiles { context, spec }.execute().await,
            &mut result.restore_files,
        ),
        Task {
            enable_row_tracking: Some(spec),
            ..
        } => keep(
            EnableRowTracking { context, spec }.execute().await,
            &mut result.enable_row_tracking,
        ),
        Task {
            update_inventory: Some(spec),
            ..
        } => keep(
            UpdateInventory { context, spec }.execute().await,
            &mut result.update_inventory,
        ),
        Task {
            verify_table: Some(_),
            ..
        } => keep(
            VerifyTable { context }.execute().await,
            &mut result.verify_table,
        ),
        Task {
            promote_replica: Some(spec),
            ..
        } => keep(
            PromoteReplica { context, spec }.execute().await,
            &mut result.promote_replica,
        ),
        _ => Err(Failure::new(
            Reason::InvalidSpec,
            "A task is not one that this version knows.",
        )),
    }
}

/// Keeps what a task did, whether or not it failed.
fn keep<R>(outcome: Result<R, TaskError<R>>, slot: &mut Option<R>) -> Result<(), Failure> {
    match outcome {
        Ok(result) => *slot = Some(result),
        Err(error) => {
            *slot = error.result.map(|result| *result);
            return Err(error.failure);
        }
    }
    Ok(())
}
