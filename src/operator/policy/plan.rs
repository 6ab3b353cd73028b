//! Decides a policy's status, and which of its Tables get a run now.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::scope::{Namespace, Scope};
use super::turn::{self, Audience};
use super::{
    Action, DueRun, DueTables, ParsedSpec, PolicyResource, Pruning, Step, prune, retention, round,
    summary,
};
use crate::api::condition;
use crate::api::schedule::Schedule;
use crate::api::selection::{NamespaceSelection, Selection};
use crate::api::{Failure, Policy, Reason, Round};
use crate::operator::events::Warning;
use crate::operator::reconciler::Decision;

/// A round stays open at least this long, to include Tables that were applied with the policy.
const MIN_ROUND_SECONDS: i64 = 5;
/// Timers do not follow changes of the wall clock, so a policy never sleeps for longer than this.
const MAX_SLEEP_SECONDS: i64 = 300;

pub fn decide_on_spec<K: PolicyResource>(
    policy: &Policy,
    validity: Result<(), Failure>,
    now: &Time,
) -> Decision<K> {
    match validity.and_then(|()| parse_spec(policy)) {
        Ok(spec) => Decision::continue_with(Step::PlanRound(Box::new(spec))),
        Err(failure) => {
            let generation = policy.metadata.generation;
            let mut status = policy.status.clone().unwrap_or_default();
            condition::set_ready(&mut status.conditions, &failure.into(), generation, now);
            status.next_schedule_time = None;
            status.round = None;
            status.failed_tables_round = None;
            status.waiting_tables = 0;
            for counts in &mut status.namespaces {
                counts.waiting_tables = 0;
            }
            Decision::await_change().with_status(status)
        }
    }
}

fn parse_spec(policy: &Policy) -> Result<ParsedSpec, Failure> {
    let invalid = |problem: String| Failure::new(Reason::InvalidSpec, problem);
    Ok(ParsedSpec {
        namespaces: NamespaceSelection::of(policy).map_err(invalid)?,
        selection: Selection::of(policy).map_err(invalid)?,
        schedule: Schedule::of(&policy.spec, round::creation_time(policy)).map_err(invalid)?,
    })
}

/// What the open rounds still have to do.
struct Agenda<'a> {
    policy: &'a Policy,
    scopes: &'a [Scope<'a>],
    next_round: Option<Time>,
    now: &'a Time,
    /// For each scope, the number of waiting Tables.
    waiting_counts: Vec<usize>,
    /// For each scope, the runs whose time has come.
    due: Vec<Vec<DueRun>>,
    survey_requests: Vec<Action>,
    wake_times: Vec<i64>,
}

impl Agenda<'_> {
    /// Adds the Tables that wait in this round, and returns whether the round stays open.
    fn add_round(&mut self, round: &Round, audience: Audience) -> bool {
        let seconds = self.now.0.as_second();
        if let Some(end) = self.policy.spec.window_end(&round.time) {
            if *self.now >= end {
                return false;
            }
            self.wake_times.push(end.0.as_second());
        }
        let earliest_close = round.time.0.as_second() + MIN_ROUND_SECONDS;
        self.wake_times.push(earliest_close);
        let mut stays_open = seconds < earliest_close;
        for (index, scope) in self.scopes.iter().enumerate() {
            let turns =
                turn::take_turns(scope, round, audience, self.next_round.as_ref(), self.now);
            stays_open |= turns.may_retry || !turns.waiting.is_empty();
            self.waiting_counts[index] += turns.waiting.len();
            self.survey_requests.extend(turns.survey_requests);
            for waiting in turns.waiting {
                match waiting.not_before {
                    Some(start) if start <= seconds => self.due[index].push(waiting.run),
                    later => self.wake_times.extend(later),
                }
            }
        }
        stays_open
    }
}

/// Opens or closes the rounds, and selects the Tables that are due.
///
/// This step stores a round, and only the next step creates its runs. After a crash, the new
/// leader therefore creates the remaining runs of the same round, under the same names.
pub fn decide_on_round<K: PolicyResource>(
    policy: &Policy,
    spec: &ParsedSpec,
    namespaces: &[Namespace],
    now: &Time,
) -> Decision<K> {
    let seconds = now.0.as_second();
    let schedule = spec.schedule.as_ref();
    let scopes: Vec<Scope<'_>> = namespaces
        .iter()
        .map(|namespace| Scope::new(policy, spec, namespace))
        .collect();
    let has_tables = scopes.iter().any(|scope| !scope.selected.is_empty());
    let mut status = policy.status.clone().unwrap_or_default();
    let skipped = round::advance(policy, schedule, has_tables, &mut status, seconds);

    let next_round = status.next_schedule_time.clone();
    let mut agenda = Agenda {
        policy,
        scopes: &scopes,
        wake_times: next_round.iter().map(|time| time.0.as_second()).collect(),
        next_round,
        now,
        waiting_counts: vec![0; scopes.len()],
        due: scopes.iter().map(|_| Vec::new()).collect(),
        survey_requests: Vec::new(),
    };
    status
        .round
        .take_if(|round| !agenda.add_round(round, Audience::Selected));
    status
        .failed_tables_round
        .take_if(|round| !agenda.add_round(round, Audience::Failed));
    let stale_cutoff = round::stale_cutoff(policy, schedule, seconds);
    summary::update(
        &mut status,
        policy,
        &scopes,
        &agenda.waiting_counts,
        stale_cutoff.as_ref(),
        now,
    );

    let mut actions = agenda.survey_requests;
    if retention::are_warnings_due(policy, &status) {
        actions.extend(retention::warnings(policy, &scopes, now));
    }
    if let Some(skipped) = skipped {
        let note = format!(
            "The round that was scheduled for {} was skipped, because startingDeadlineSeconds or \
             the window had passed.",
            skipped.0
        );
        actions.push(Action::Warn(Warning::new("MissedSchedule", note)));
    }

    let mut due = Vec::new();
    for (scope, runs) in scopes.iter().zip(agenda.due) {
        let runs = turn::runs_that_can_start(scope, runs, stale_cutoff.as_ref());
        if !runs.is_empty() {
            let namespace = scope.namespace.name().to_owned();
            due.push(DueTables { namespace, runs });
        }
    }
    let pruning = Pruning {
        runs: scopes
            .iter()
            .flat_map(|scope| prune::obsolete_runs(scope, now))
            .collect(),
        table_count: namespaces
            .iter()
            .map(|namespace| namespace.tables.len())
            .sum(),
        requeue_after: time_until_first(&agenda.wake_times, seconds),
    };
    let next = if due.is_empty() {
        Step::Prune(pruning)
    } else {
        Step::CreateRuns(due, pruning)
    };
    Decision::continue_with(next)
        .with_status(status)
        .followed_by(actions)
}

fn time_until_first(wake_times: &[i64], now: i64) -> Duration {
    let seconds = wake_times
        .iter()
        .map(|time| time - now)
        .filter(|seconds| *seconds > 0)
        .fold(MAX_SLEEP_SECONDS, i64::min);
    Duration::from_secs(seconds.unsigned_abs())
}
