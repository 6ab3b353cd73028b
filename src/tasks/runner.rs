//! Runs one task, and does the safety steps that its effects call for.
//!
//! The steps are, in order:
//!
//! 1. Validate and parse the spec.
//! 2. Skip a table of a format to which the task does not apply.
//! 3. Refuse to start while deletion is paused, if the task deletes the table's files.
//! 4. Load the table, and skip it if it is a replica and the task does not apply to replicas.
//! 5. Refuse a table whose files others may use, if the task deletes them or adds new ones.
//! 6. Call [`Task::check`], and check the locations that it names against `allowedLocations`.
//! 7. Refuse while an earlier commit can still land, if the task changes the table.
//! 8. Call [`Task::plan`], and then [`Task::apply`], or in a dry run [`Task::preview`].
//! 9. Redact the error, if there is one.

use futures::FutureExt;
use futures::future::BoxFuture;
use tracing::Instrument;

use super::context::{Access, RunContext};
use super::task::{Checked, Load, Output, Step, Task};
use crate::api::protocol::Stage;
use crate::api::task::{Commits, Deletes, Effects, Output as _, Spec};
use crate::catalog::TableHandle;
use crate::common::stopping::{TASK_GRACE, with_grace};
use crate::common::{Error, ErrorKind, Failure, host};
use crate::removal::guards;
use crate::replica::ReplicaRecords;
use crate::storage::uploads::finish_aborts;

const PAUSED: &str = "Deletion is paused.";
const IS_REPLICA: &str = "It is a replica, which only copyTable changes.";

/// A task's failure, with what the task had done by then.
#[derive(Debug, thiserror::Error)]
#[error("{failure}")]
#[non_exhaustive]
pub struct TaskError<R> {
    /// The cause and the remedy.
    pub failure: Failure,
    /// `None` if the task ended before it had changed anything, as far as it knows.
    pub result: Option<Box<R>>,
}

/// How a task ended.
pub struct Outcome<R> {
    pub result: Result<R, TaskError<R>>,
    /// Set if the task has left the rest of its work to shards. The result is then incomplete.
    pub shard_plan: Option<String>,
}

impl<R> Outcome<R> {
    pub fn map<S>(self, convert: impl Fn(R) -> S) -> Outcome<S> {
        let result = self.result.map(&convert).map_err(|error| TaskError {
            failure: error.failure,
            result: error.result.map(|result| Box::new(convert(*result))),
        });
        Outcome {
            result,
            shard_plan: self.shard_plan,
        }
    }
}

/// Runs the task `T` on the run's table.
pub fn run<'a, T: Task>(
    spec: &'a T::Spec,
    run: &'a RunContext,
) -> BoxFuture<'a, Outcome<Output<T>>> {
    let outcome = async move {
        let mut output = None;
        let steps = run_steps::<T>(spec, run, &mut output).boxed();
        let ended = with_grace(&run.stop_ignoring_window, TASK_GRACE, steps).await;
        finish_aborts().await;
        match ended.unwrap_or_else(|| Err(abandoned(run))) {
            Ok(shard_plan) => Outcome {
                result: Ok(output.unwrap_or_default()),
                shard_plan,
            },
            Err(error) => {
                // A run goes on after a paused task, and results are matched to tasks by position.
                if error.kind == ErrorKind::DeletionPaused && output.is_none() {
                    output = Some(Output::<T>::skipped(PAUSED));
                }
                let error = TaskError {
                    failure: run.to_failure(&error),
                    result: output.map(Box::new),
                };
                Outcome {
                    result: Err(error),
                    shard_plan: None,
                }
            }
        }
    };
    let span = tracing::info_span!("task", task = %T::Spec::NAME);
    outcome.instrument(span).boxed()
}

/// Returns the error for a task that was dropped, because it did not end after the run's stop.
fn abandoned(run: &RunContext) -> Error {
    let explanation = "The run was stopped, and a request that was in flight got no response.";
    let mut commits = run.ledger.update().into_iter();
    match commits.find(|commit| commit.id == run.ledger.id && !commit.state.is_settled()) {
        Some(commit) => Error::new(ErrorKind::CommitStateUnknown, commit.to_condition().message)
            .with_context(explanation),
        None => Error::new(ErrorKind::Interrupted, explanation),
    }
}

/// Returns the plan for the shards, if the task fans out.
async fn run_steps<T: Task>(
    spec: &T::Spec,
    run: &RunContext,
    output: &mut Option<Output<T>>,
) -> Result<Option<String>, Error> {
    let settings = spec.settings()?;
    let effects = spec.effects();
    // Cutoffs count back from this time, so it must be taken before the table is loaded.
    let started = host::now();
    if let Some(skipped) = effects.skipped_format
        && skipped.format == run.table.format
    {
        *output = Some(Output::<T>::skipped(skipped.explanation));
        return Ok(None);
    }
    let task = T::new(settings)?;
    if effects.deletes_own_files() && !run.dry_run {
        run.pause.check()?;
    }

    let mut attempt = 1;
    loop {
        let context = run.for_task(&effects, started, attempt);
        match run_attempt(&task, &effects, &run.stage, context.access(), output).await? {
            Step::Done => return Ok(None),
            Step::FanOut { plan } => return Ok(Some(plan)),
            Step::PlanAgain => attempt += 1,
        }
    }
}

async fn run_attempt<T: Task>(
    task: &T,
    effects: &Effects,
    stage: &Stage,
    access: Access<'_>,
    output: &mut Option<Output<T>>,
) -> Result<Step, Error> {
    let context = access.read();
    let admission = context
        .unless_stopped(admit(task, effects, access).boxed())
        .await?;
    let Admission::Admitted { table, findings } = admission else {
        *output = Some(Output::<T>::skipped(IS_REPLICA));
        return Ok(Step::Done);
    };

    // In the Jobs that follow a fan-out, the other tasks of the run still run as a whole.
    if let Access::Real(context) = access
        && effects.shards.is_some()
    {
        match stage {
            Stage::Work { plan, shard } => {
                task.work(plan, *shard, context, output).await?;
                return Ok(Step::Done);
            }
            Stage::Finish { plan } => {
                task.finish(plan, context, output).await?;
                return Ok(Step::Done);
            }
            Stage::Whole | Stage::Plan => {}
        }
    }

    let plan = context
        .unless_stopped(task.plan(table, findings, context))
        .await?;
    let last_step = match access {
        Access::Real(context) => task.apply(plan, context, output),
        Access::DryRun(context) => {
            let preview = task.preview(plan, context, output);
            preview
                .map(|previewed| previewed.map(|()| Step::Done))
                .boxed()
        }
    };
    if is_safe_to_cancel(effects) {
        context.unless_stopped(last_step).await
    } else {
        last_step.await
    }
}

enum Admission<T: Task> {
    Admitted {
        table: T::Table,
        findings: T::Findings,
    },
    SkippedReplica,
}

/// Loads the table, and does every check that comes before the plan.
async fn admit<T: Task>(
    task: &T,
    effects: &Effects,
    access: Access<'_>,
) -> Result<Admission<T>, Error> {
    let context = access.read();
    let connection = &context.table.connection;
    let loaded = T::Table::load(&context.table).await?;
    let table = loaded.to_table();
    let table_to_check = || {
        table.as_ref().ok_or_else(|| {
            let message = format!(
                "The task {} needs checks of a table that it does not load.",
                T::Spec::NAME
            );
            Error::new(ErrorKind::WorkerFailed, message)
        })
    };

    if !effects.applies_to_replicas {
        let identity = table_to_check()?.identity();
        let origin = ReplicaRecords::of(connection, &identity).origin().await?;
        if origin.is_some_and(|origin| !origin.promoted) {
            return Ok(Admission::SkippedReplica);
        }
    }
    if effects.deletes_own_files() {
        guards::check_table(table_to_check()?)?;
    }
    if effects.commits == Commits::NewFilesToOwnTable {
        guards::check_can_add_files(connection, table_to_check()?).await?;
    }
    let Checked {
        findings,
        written_locations,
    } = task.check(&loaded, context).await?;
    for location in &written_locations {
        guards::check_allowed(connection, location).await?;
    }
    // A task that finds a replica by itself also settles that replica's commits by itself.
    if (effects.deletes_own_files() || effects.commits_to_own_table())
        && let Some(table) = &table
    {
        release_abandoned_locks(&context.table, access.is_dry_run()).await;
        context.check_none_can_land(&table.identity()).await?;
        if let Access::Real(context) = access {
            context.remove_old_records_afterwards(table.identity());
        }
    }
    Ok(Admission::Admitted {
        table: loaded,
        findings,
    })
}

/// Releases a lock that an earlier run could not release, although its commit is settled.
///
/// A failure does not matter to the task, and is normal for a metastore that is used without locks.
async fn release_abandoned_locks(table: &TableHandle, dry_run: bool) {
    if !dry_run && let Some((name, locks)) = table.locks() {
        _ = locks.release_abandoned_locks(name, dry_run).await;
    }
}

/// Returns whether a task can be dropped in the middle of its work without losing track of a
/// commit or a deletion. A commit that is only resent keeps its stored intent, so it is not lost.
fn is_safe_to_cancel(effects: &Effects) -> bool {
    !effects.makes_commits() && effects.deletes == Deletes::Nothing
}
