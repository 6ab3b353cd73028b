//! Turns the state of a run into a decision, and decides what is recorded when a run ends.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;

use super::{Action, Step, shards};
use crate::api::commit::CommitUpdate;
use crate::api::condition::{self, COMMITTED, ConditionState};
use crate::api::protocol::Stage;
use crate::api::task::{Purpose, effects_of};
use crate::api::{Failure, MaintenanceRun, MaintenanceRunStatus, Reason, Table, TaskResult};
use crate::common::duration;
use crate::operator::commits;
use crate::operator::launch::STARTING_POLL;
use crate::operator::reconciler::Decision;
use crate::operator::table::savings;

const RUNNING_POLL: Duration = Duration::from_secs(10);

/// What is known about the commits of the run's current Job.
#[derive(Debug)]
pub enum WorkerCommits {
    /// These are all of its commits.
    Known(Vec<CommitUpdate>),
    /// The worker has not reported. If it was started, it may have sent anything.
    Unreported,
}

/// The result of a run that has succeeded or failed, before it is stored.
#[derive(Debug)]
pub struct Ending {
    pub status: MaintenanceRunStatus,
    pub condition_state: ConditionState,
    pub commits: WorkerCommits,
}

/// The resources that the end of a run is written to.
pub struct CommitRecords {
    /// Whether the API server has no newer version of the run.
    pub is_latest: bool,
    pub table: Option<Arc<Table>>,
    /// The runs that the Table's unsettled commits name, by their UIDs.
    pub runs: HashMap<String, Arc<MaintenanceRun>>,
}

/// The `Succeeded` condition of a run whose pod is not running yet, for no particular reason.
pub fn starting(run: &MaintenanceRun) -> ConditionState {
    let job = shards::job_name(run);
    let message = format!("The pod of the Job {job} is not running yet.");
    ConditionState::unknown(Reason::Starting, message)
}

/// The `Succeeded` condition of a run that waits for a problem to clear.
pub fn blocked_by(failure: Failure) -> ConditionState {
    ConditionState::unknown(failure.reason, failure.message)
}

/// Returns the problem that the run was waiting on when its status was last written.
pub fn last_blocker(run: &MaintenanceRun) -> Option<ConditionState> {
    let summary = run.succeeded_condition()?;
    match Reason::from_name(&summary.reason)? {
        Reason::Starting | Reason::Running => None,
        reason => Some(ConditionState::unknown(reason, &summary.message)),
    }
}

/// Fails a run that has waited for too long. What it was waiting for becomes the reason.
pub fn time_out(run: &MaintenanceRun, waiting: ConditionState) -> ConditionState {
    let reason = match waiting.reason {
        Reason::Starting => Reason::TimedOut,
        reason => reason,
    };
    let message = format!(
        "The worker did not start within the timeout of {}. {}",
        duration::format(run.spec.timeout()),
        waiting.message
    );
    ConditionState::no(reason, message)
}

pub fn has_window_closed(run: &MaintenanceRun, now: &Time) -> bool {
    run.spec.window_end.as_ref().is_some_and(|end| now >= end)
}

/// The `Succeeded` condition of a run whose window has closed while it had no running worker.
pub fn window_closed(run: &MaintenanceRun) -> ConditionState {
    let mut message = "The window closed before the worker could start.".to_owned();
    if let Some(blocker) = last_blocker(run) {
        message = format!("{message} {}", blocker.message);
    }
    ConditionState::no(Reason::WindowClosed, message)
}

/// Returns whether a run that has ended like this may succeed if it is tried again.
fn is_retryable(ending: &ConditionState) -> bool {
    // These reasons do not say whether the cause will pass, but it usually does.
    let usually_passes = matches!(
        ending.reason,
        Reason::Interrupted
            | Reason::WorkerFailed
            | Reason::CommitStateUnknown
            | Reason::TimedOut
            | Reason::QuotaExceeded
            | Reason::Unschedulable
    );
    ending.holds == Some(false) && (ending.is_retryable || usually_passes)
}

pub fn wait_unless_late(
    run: &MaintenanceRun,
    waiting: ConditionState,
    is_late: bool,
) -> ConditionState {
    if is_late {
        time_out(run, waiting)
    } else {
        waiting
    }
}

/// Reports a condition that changes nothing else in the status.
pub fn report(
    run: &MaintenanceRun,
    condition_state: ConditionState,
    now: &Time,
) -> Decision<MaintenanceRun> {
    report_with_status(
        run,
        run.status.clone().unwrap_or_default(),
        condition_state,
        now,
    )
}

pub fn report_with_status(
    run: &MaintenanceRun,
    status: MaintenanceRunStatus,
    condition_state: ConditionState,
    now: &Time,
) -> Decision<MaintenanceRun> {
    report_with_commits(run, status, condition_state, WorkerCommits::Unreported, now)
}

/// Writes the status and polls if the condition is `Unknown`. Otherwise the run ends.
pub fn report_with_commits(
    run: &MaintenanceRun,
    status: MaintenanceRunStatus,
    condition_state: ConditionState,
    commits: WorkerCommits,
    now: &Time,
) -> Decision<MaintenanceRun> {
    if condition_state.holds.is_some() {
        let ending = Ending {
            status,
            condition_state,
            commits,
        };
        return Decision::continue_with(Step::Finish(Box::new(ending)));
    }
    let poll = match condition_state.reason {
        Reason::Running => RUNNING_POLL,
        _ => STARTING_POLL,
    };
    keep_going(run, status, &condition_state, poll, now)
}

/// Writes the status of an unfinished run.
pub fn keep_going(
    run: &MaintenanceRun,
    mut status: MaintenanceRunStatus,
    condition_state: &ConditionState,
    poll: Duration,
    now: &Time,
) -> Decision<MaintenanceRun> {
    let generation = run.metadata.generation;
    condition::set_succeeded(&mut status.conditions, condition_state, generation, now);
    Decision::requeue_after(poll).with_status(status)
}

/// Ends the run.
///
/// Commit updates are written to earlier runs and to the Table before the run's own status. A
/// finished run never reports again, so the opposite order would lose the updates in a crash. In
/// this order, a crash only makes the new leader write the same updates again.
pub fn decide_on_ending(
    run: &MaintenanceRun,
    ending: Ending,
    records: CommitRecords,
    now: &Time,
) -> Decision<MaintenanceRun> {
    // A stale copy of a finished run would reopen a commit that has been settled in the meantime.
    if !records.is_latest {
        return Decision::requeue_after(STARTING_POLL);
    }
    let id = run.uid().unwrap_or_default();
    let generation = run.metadata.generation;
    let mut status = ending.status;
    let latest_news = match ending.commits {
        WorkerCommits::Known(update) => update,
        WorkerCommits::Unreported if may_have_committed(run, &status) => {
            vec![commits::may_have_been_sent(&id)]
        }
        WorkerCommits::Unreported => Vec::new(),
    };
    let mut all_news = shards::add_news_of_plan_job(&status, latest_news);

    status.completion_time = Some(now.clone());
    status.retryable = is_retryable(&ending.condition_state);
    if let Some(own) = all_news.iter().find(|update| update.id == id) {
        let condition_state = own.to_condition();
        condition::set(
            &mut status.conditions,
            COMMITTED,
            &condition_state,
            generation,
            now,
        );
    }
    let condition_state = run.with_retention_note(&ending.condition_state);
    condition::set_succeeded(&mut status.conditions, &condition_state, generation, now);

    // A dry run does not store that it has settled a commit, so the Table must not forget one.
    if run.spec.dry_run {
        all_news.retain(|update| !update.state.is_settled());
    }
    let survey = survey_after_change_of_role(run, records.table.as_deref(), now);
    Decision::requeue_after(STARTING_POLL)
        .preceded_by(record_news(run, &status.tasks, &all_news, records, now))
        .with_status(status)
        .followed_by(survey.into_iter().chain([Action::CountFinishedRun]))
}

/// Asks for a survey after a promotion or a demotion, because only a survey updates `replicaOf`.
fn survey_after_change_of_role(
    run: &MaintenanceRun,
    table: Option<&Table>,
    now: &Time,
) -> Option<Action> {
    let mut effects = effects_of(&run.spec.tasks);
    let changes_role = effects.any(|effects| effects.purpose == Purpose::ChangeOfRole);
    let table = table.filter(|_| changes_role && !run.spec.dry_run)?;
    Some(Action::RequestSurvey {
        catalog: ObjectRef::new(&table.spec.catalog_ref.name).within(&table.namespace()?),
        not_before: now.clone(),
    })
}

/// Shards only write files, so the Job of the shards cannot have committed.
fn may_have_committed(run: &MaintenanceRun, status: &MaintenanceRunStatus) -> bool {
    let is_shard_job = matches!(shards::stage(run), Stage::Work { .. });
    run.spec.may_commit() && status.job_name.is_some() && !is_shard_job
}

fn record_news(
    run: &MaintenanceRun,
    results: &[TaskResult],
    all_news: &[CommitUpdate],
    mut records: CommitRecords,
    now: &Time,
) -> Vec<Action> {
    let Some(table) = records.table else {
        return Vec::new();
    };
    let mut actions = Vec::new();
    records.runs.remove(&run.uid().unwrap_or_default());
    // Each earlier run is written once, with the latest update on its commit.
    for update in all_news.iter().rev() {
        if let Some(earlier) = records.runs.remove(&update.id) {
            let generation = earlier.metadata.generation;
            let condition_state = update.to_condition();
            let mut status = earlier.status.clone().unwrap_or_default();
            condition::set(
                &mut status.conditions,
                COMMITTED,
                &condition_state,
                generation,
                now,
            );
            actions.push(Action::WriteEarlierRunStatus(earlier, Box::new(status)));
        }
    }
    let mut status = commits::record_run_outcome(run, &table, all_news, now);
    savings::add_run(&mut status, run, results);
    actions.push(Action::WriteTableStatus(table, Box::new(status)));
    actions
}
