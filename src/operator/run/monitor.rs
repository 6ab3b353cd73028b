//! Decides on a run whose Job exists.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::outcome::{self, WorkerCommits};
use super::shards::{self, Progress};
use super::{Action, Step};
use crate::api::condition::ConditionState;
use crate::api::names::PAUSED_ANNOTATION;
use crate::api::protocol::{Stage, Summary};
use crate::api::{MaintenanceRun, MaintenanceRunStatus, Reason};
use crate::operator::diagnosis::{self, WorkerState};
use crate::operator::events::Warning;
use crate::operator::job::STOP_GRACE;
use crate::operator::reconciler::Decision;

pub struct Worker {
    pub state: WorkerState,
    /// This is set only for the Job that runs the shards of a task.
    pub completed_shards: Option<i32>,
    pub deadline: Time,
    /// This is set if the run's Table or Catalog has been deleted or replaced.
    pub cancellation: Option<ConditionState>,
}

/// Passes a pause on to the worker. This is a step of its own, so that it does not depend on the
/// requests that read the worker's state.
pub fn decide_on_pause(
    job: Arc<Job>,
    pod: Option<Arc<Pod>>,
    is_paused: bool,
    deadline: Time,
) -> Decision<MaintenanceRun> {
    let decision = Decision::continue_with(Step::CheckWorker { job, deadline });
    match pod {
        Some(pod) if is_paused && !knows_of_pause(&pod) && !diagnosis::worker_has_ended(&pod) => {
            decision.preceded_by([Action::PauseWorker(pod)])
        }
        _ => decision,
    }
}

fn knows_of_pause(pod: &Pod) -> bool {
    let annotation = pod.annotations().get(PAUSED_ANNOTATION);
    annotation.is_some_and(|value| !value.is_empty())
}

pub fn decide_on_worker(
    run: &MaintenanceRun,
    worker: Worker,
    now: &Time,
) -> Decision<MaintenanceRun> {
    let job_name = shards::job_name(run);
    let mut status = run.status.clone().unwrap_or_default();
    status.job_name = Some(job_name.clone());
    if let Some(sharding) = &mut status.sharding
        && let Some(completed) = worker.completed_shards
    {
        sharding.completed_shards = completed;
    }

    let has_not_ended = matches!(
        worker.state,
        WorkerState::Starting | WorkerState::Blocked(_) | WorkerState::Running
    );
    // Once the run has ended, its Job is deleted, which stops the worker.
    if has_not_ended && let Some(cancellation) = worker.cancellation {
        return outcome::report_with_status(run, status, cancellation, now);
    }

    let is_late = *now >= worker.deadline;
    let condition_state = match worker.state {
        WorkerState::Finished(summary) => return decide_on_summary(run, status, summary, now),
        WorkerState::Blocked(failure) => {
            // If the pod starts after the run has failed, the worker finds that its deadline or
            // its window has passed, and sends no commit.
            let commits = WorkerCommits::Known(Vec::new());
            let condition_state = if outcome::has_window_closed(run, now) {
                outcome::window_closed(run)
            } else {
                outcome::wait_unless_late(run, outcome::blocked_by(failure), is_late)
            };
            return outcome::report_with_commits(run, status, condition_state, commits, now);
        }
        WorkerState::Starting => outcome::wait_unless_late(run, outcome::starting(run), is_late),
        // The worker enforces the deadline itself, and gets some time to report what it has done.
        WorkerState::Running if now.0 < worker.deadline.0 + STOP_GRACE => {
            ConditionState::unknown(Reason::Running, format!("The Job {job_name} is running."))
        }
        WorkerState::Running => {
            let message = "The worker did not stop at its timeout. Raise the timeout.";
            ConditionState::no(Reason::TimedOut, message)
        }
        WorkerState::SucceededWithoutSummary if shards::stage(run) == Stage::Plan => {
            let message = "The pod that planned the shards was deleted before the operator could \
                           read the plan. Start another run.";
            ConditionState::no(Reason::Interrupted, message)
        }
        WorkerState::SucceededWithoutSummary => {
            let message = "The Job succeeded, but its pod was deleted before the operator could \
                           read the counts. The report contains them.";
            ConditionState::yes(Reason::Completed, message)
        }
        WorkerState::Died(failure) => match outcome::last_blocker(run) {
            // At its deadline, the Job deletes a pod that never started, and with it the cause.
            Some(blocker) if failure.reason == Reason::TimedOut => outcome::time_out(run, blocker),
            _ => failure.into(),
        },
    };
    outcome::report_with_status(run, status, condition_state, now)
}

fn decide_on_summary(
    run: &MaintenanceRun,
    mut status: MaintenanceRunStatus,
    summary: Summary,
    now: &Time,
) -> Decision<MaintenanceRun> {
    let summary = match shards::advance(&mut status, summary) {
        Progress::Finished(summary) => summary,
        Progress::AnotherJobFollows => {
            let job_name = shards::job_name(run);
            let message = format!("The Job {job_name} has finished, and the next Job is starting.");
            let condition_state = ConditionState::unknown(Reason::Running, message);
            return outcome::report_with_status(run, status, condition_state, now);
        }
    };
    let condition_state = summary.to_condition(run.spec.dry_run);
    status.tasks = summary.tasks;
    status.version_hash = summary.version_hash;
    status.next_due_time = summary.next_due_time;
    let commits = WorkerCommits::Known(summary.commits);
    let warning = summary
        .ownership_warning
        .map(|note| Action::WarnTable(Warning::new("UsedByOtherTable", note)));
    let has_read_table = summary.facts.is_some() || summary.health.is_some();
    let figures = has_read_table.then_some(Action::WriteTableFigures {
        facts: summary.facts,
        health: summary.health,
    });
    outcome::report_with_commits(run, status, condition_state, commits, now)
        .preceded_by(warning.into_iter().chain(figures))
}
