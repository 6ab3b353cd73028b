//! Decides where each Table stands in a round, and builds the runs of those that are due.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;

use super::need::{self, RoundSurvey};
use super::scope::{Namespace, Scope};
use super::{Action, DueRun, DueTables, round, summary};
use crate::api::condition::{self, READY};
use crate::api::selection::RunRound;
use crate::api::task::effects_of;
use crate::api::{
    MaintenanceRun, Policy, PolicyRecord, Round, RunCause, RunWhen, Table, Trigger, names,
};
use crate::operator::managed::Managed;
use crate::operator::run_summary::{Progress, RunSummary};

const DEFAULT_CONCURRENT_RUNS: i32 = 4;
/// The delay before the first retry. It doubles with each further one.
const FIRST_BACKOFF_SECONDS: i64 = 10;
const MAX_BACKOFF_SECONDS: i64 = 600;

/// Which Tables a round is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Selected,
    Failed,
}

/// A Table that is still to get a run in a round.
pub struct Waiting {
    pub run: DueRun,
    /// The earliest start, in Unix seconds. It is `None` while the Table waits for a survey, or for
    /// an unknown commit to be settled.
    pub not_before: Option<i64>,
}

/// The state of one round in one namespace.
#[derive(Default)]
pub struct Turns {
    pub waiting: Vec<Waiting>,
    /// Whether a run is unfinished that may have to be retried.
    pub may_retry: bool,
    pub survey_requests: Vec<Action>,
}

/// The first attempt is number 0.
fn attempt_id(round: &Round, attempt: i32) -> String {
    match attempt {
        0 => round.id.clone(),
        _ => format!("{}-retry{attempt}", round.id),
    }
}

/// Returns the number and the name of the Table's latest run in this round.
fn latest_attempt(
    policy: &Policy,
    round: &Round,
    table: &Table,
    own_runs: &HashMap<&str, &RunSummary>,
) -> Option<(i32, String)> {
    let table_name = table.name_any();
    // The Table's record keeps a run that was cancelled or pruned from being created again.
    let record = table.policy_record(policy.reference());
    let attempts = (0..=policy.spec.retries.unwrap_or(0)).rev();
    attempts
        .map(|attempt| {
            (
                attempt,
                policy.run_name(&table_name, &attempt_id(round, attempt)),
            )
        })
        .find(|(_, name)| {
            own_runs.contains_key(name.as_str())
                || record.is_some_and(|record| record.latest_run_name == *name)
        })
}

/// Returns whether the Table's record lacks the result of this run, so far.
fn awaits_result(run: &RunSummary, record: Option<&PolicyRecord>) -> bool {
    match &run.progress {
        Progress::Waiting | Progress::Started => true,
        Progress::Finished {
            time, is_recorded, ..
        } => !is_recorded && record.is_none_or(|record| !record.covers(time)),
    }
}

/// Finds the selected Tables that are still to get a run in this round.
pub fn take_turns(
    scope: &Scope<'_>,
    round: &Round,
    audience: Audience,
    next_round: Option<&Time>,
    now: &Time,
) -> Turns {
    let policy = scope.policy;
    let namespace = scope.namespace;
    let retries = policy.spec.retries.unwrap_or(0);
    let own_runs: HashMap<&str, _> = scope.own_runs.iter().map(|run| (&*run.name, run)).collect();
    let others = LazyCell::new(|| namespace.other_policies(policy, now));
    let mut requests = BTreeMap::new();
    let mut turns = Turns::default();
    for table in &scope.selected {
        let record = table.policy_record(policy.reference());
        let mut wait = |attempt: i32, not_before: Option<i64>| {
            let run = DueRun {
                table: table.clone(),
                attempt_id: attempt_id(round, attempt),
                round: round.clone(),
                retries_left: retries - attempt,
            };
            turns.waiting.push(Waiting { run, not_before });
        };
        match latest_attempt(policy, round, table, &own_runs) {
            Some((attempt, _)) if attempt >= retries => {}
            Some((attempt, name)) => {
                let last_run = record.and_then(|record| record.last_run.as_ref());
                if let Some(run) = last_run.filter(|run| run.name == name && run.retryable) {
                    let backoff = (FIRST_BACKOFF_SECONDS << attempt).min(MAX_BACKOFF_SECONDS);
                    let is_settled = table.open_commits().next().is_none();
                    let not_before = run.completion_time.0.as_second() + backoff;
                    wait(attempt + 1, is_settled.then_some(not_before));
                } else if let Some(run) = own_runs.get(name.as_str()) {
                    turns.may_retry |= awaits_result(run, record);
                }
            }
            None if audience == Audience::Failed => {
                let failed_run = record.and_then(PolicyRecord::failed_run);
                if failed_run.is_some_and(|run| run.completion_time <= round.time) {
                    wait(0, Some(round.time.0.as_second()));
                }
            }
            None => {
                let start = Some(round::start_time(policy, round, next_round, table));
                let inputs = || {
                    let run = others.run_for(table, RunRound::default());
                    need::inputs_hash(&run, table, namespace)
                };
                if policy.spec.run_when == RunWhen::Always {
                    wait(0, start);
                    continue;
                }
                match need::round_survey(table, namespace, round, now) {
                    RoundSurvey::Missing { not_before } => {
                        requests.insert(&table.spec.catalog_ref.name, not_before);
                        wait(0, None);
                    }
                    RoundSurvey::Retrying => wait(0, None),
                    RoundSurvey::Done if !need::is_needed(policy, table, inputs, now) => {}
                    RoundSurvey::Done | RoundSurvey::Inconclusive => wait(0, start),
                }
            }
        }
    }
    for (name, not_before) in requests {
        let catalog = ObjectRef::new(name).within(namespace.name());
        turns.survey_requests.push(Action::RequestSurvey {
            catalog,
            not_before,
        });
    }
    turns
}

/// Returns the runs that can start now, in the order in which they should.
///
/// A Table that a window has cut short comes first, unless that has become a failure. With
/// `runWhen: Needed`, the least healthy follow, but after the stale ones, so that none starves. Then
/// comes the Table whose latest run is oldest. Tables that are not ready come last, because their
/// runs may occupy a slot until they time out.
pub fn runs_that_can_start(
    scope: &Scope<'_>,
    mut runs: Vec<DueRun>,
    stale_cutoff: Option<&Time>,
) -> Vec<DueRun> {
    let policy = scope.policy;
    // A run's retention is fixed when it is created, from all policies that select its table.
    let deletes = effects_of(&policy.spec.tasks).any(|effects| effects.deletes_own_files());
    if runs.is_empty() || (deletes && scope.namespace.is_change_being_surveyed()) {
        return Vec::new();
    }
    runs.sort_by_cached_key(|DueRun { table, .. }| {
        let is_unready = condition::holds(table.conditions(), READY) == Some(false);
        let record = table.policy_record(policy.reference());
        let was_cut_short =
            record.is_some_and(|record| record.closed_windows > 0 && record.failed_run().is_none());
        let urgency = match policy.spec.run_when {
            RunWhen::Always => 0,
            RunWhen::Needed if summary::is_stale(scope, table, stale_cutoff) => i64::MAX,
            RunWhen::Needed => table.excess_files(),
        };
        let latest_run_time = record.map(|record| record.latest_run_time.clone());
        (
            is_unready,
            !was_cut_short,
            Reverse(urgency),
            latest_run_time,
            table.name_any(),
        )
    });

    let all_runs = scope.namespace.runs.iter();
    let unfinished = all_runs.filter(|run| !run.is_finished() && !run.is_listing);
    let mut busy: HashSet<Arc<str>> = unfinished.map(|run| run.table.clone()).collect();
    let is_unrecorded = |run: &&RunSummary| {
        matches!(
            run.progress,
            Progress::Finished {
                is_recorded: false,
                ..
            }
        )
    };
    let unrecorded: Vec<&RunSummary> = scope.own_runs.iter().filter(is_unrecorded).collect();
    let limit = policy
        .spec
        .max_concurrent_runs
        .unwrap_or(DEFAULT_CONCURRENT_RUNS);
    let free = (limit as usize).saturating_sub(scope.active_runs());
    let can_start = |DueRun { table, .. }: &DueRun| {
        let name = table.name_any();
        // The result of the previous run may show that this one is not needed.
        let record = table.policy_record(policy.reference());
        let mut own = unrecorded.iter().filter(|run| *run.table == name);
        !own.any(|run| awaits_result(run, record)) && busy.insert(name.into())
    };
    runs.into_iter().filter(can_start).take(free).collect()
}

/// Builds the runs. Each has the longest retention of all the policies that select its table.
pub fn new_runs(
    policy: &Policy,
    due: &DueTables,
    namespace: &Namespace,
    now: &Time,
) -> Vec<MaintenanceRun> {
    let others = namespace.other_policies(policy, now);
    let mut runs = Vec::new();
    for due in &due.runs {
        let round = RunRound {
            id: &due.attempt_id,
            opened: Some(&due.round.time),
        };
        let mut run = others.run_for(&due.table, round);
        run.spec.cause = Some(RunCause {
            trigger: if due.round.requested {
                Trigger::Request
            } else {
                Trigger::Schedule
            },
            policy: Some(policy.reference().to_string()),
            user: due.round.requested_by.clone(),
        });
        if policy.spec.run_when == RunWhen::Needed {
            let inputs = need::inputs_hash(&run, &due.table, namespace);
            run.annotations_mut()
                .insert(names::INPUTS_ANNOTATION.to_owned(), inputs);
        }
        if due.retries_left > 0 {
            let retries = due.retries_left.to_string();
            run.annotations_mut()
                .insert(names::RETRIES_LEFT_ANNOTATION.to_owned(), retries);
        }
        // A new policy in the namespace may have displaced every task since the last step.
        if !run.spec.tasks.is_empty() {
            runs.push(run);
        }
    }
    runs
}
