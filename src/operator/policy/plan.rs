//! Decides a policy's status, and which of its Tables get a run now.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::{Action, DueTables, Namespace, ParsedSpec, Pruning, Step, retention, round, summary};
use crate::api::condition::{self, READY};
use crate::api::schedule::Schedule;
use crate::api::selection::Selection;
use crate::api::{
    Failure, MaintenancePolicy, MaintenancePolicyStatus, MaintenanceRun, Reason, Round, Table,
    names,
};
use crate::operator::events::Warning;
use crate::operator::managed::Managed;
use crate::operator::reconciler::Decision;
use crate::operator::resources::is_owned_by;

const DEFAULT_CONCURRENT_RUNS: i32 = 4;
/// A round stays open at least this long, to include Tables that were applied with the policy.
const MIN_ROUND_SECONDS: i64 = 5;
/// Timers do not follow changes of the wall clock, so a policy never sleeps for longer than this.
const MAX_SLEEP_SECONDS: i64 = 300;

pub fn decide_on_spec(
    policy: &MaintenancePolicy,
    validity: Result<(), Failure>,
    now: &Time,
) -> Decision<MaintenancePolicy> {
    match validity.and_then(|()| parse_spec(policy)) {
        Ok(spec) => Decision::continue_with(Step::PlanRound(spec)),
        Err(failure) => {
            let generation = policy.metadata.generation;
            let mut status = policy.status.clone().unwrap_or_default();
            condition::set_ready(&mut status.conditions, &failure.into(), generation, now);
            status.next_schedule_time = None;
            status.round = None;
            status.waiting_tables = 0;
            Decision::await_change().with_status(status)
        }
    }
}

fn parse_spec(policy: &MaintenancePolicy) -> Result<ParsedSpec, Failure> {
    let invalid = |problem: String| Failure::new(Reason::InvalidSpec, problem);
    Ok(ParsedSpec {
        selection: Selection::of(policy).map_err(invalid)?,
        schedule: Schedule::of(&policy.spec, round::creation_time(policy)).map_err(invalid)?,
    })
}

/// Opens or closes the round, and selects the Tables that are due.
///
/// This step stores the round, and only the next step creates its runs. After a crash, the new
/// leader therefore creates the remaining runs of the same round, under the same names.
pub fn decide_on_round(
    policy: &MaintenancePolicy,
    spec: &ParsedSpec,
    namespace: &Namespace,
    runs: &[Arc<MaintenanceRun>],
    now: &Time,
) -> Decision<MaintenancePolicy> {
    let seconds = now.0.as_second();
    let schedule = spec.schedule.as_ref();
    let mut selected = namespace.tables.clone();
    selected.retain(|table| spec.selection.selects(table));
    let mut own_runs = runs.to_vec();
    own_runs.retain(|run| is_owned_by(run.as_ref(), policy));

    let mut status = policy.status.clone().unwrap_or_default();
    let skipped = round::advance(policy, schedule, !selected.is_empty(), &mut status, seconds);
    status.stale_tables = round::count_stale(policy, schedule, &selected, seconds);
    summary::update(&mut status, policy, &selected, &own_runs, now);

    let mut wake_times = Vec::new();
    if let Some(next) = &status.next_schedule_time {
        wake_times.push(next.0.as_second());
    }
    let mut due = None;
    status.waiting_tables = 0;
    if let Some(round) = status.round.take() {
        let waiting = waiting_tables(policy, &round, &selected, &own_runs);
        status.waiting_tables = waiting.len() as i64;
        let earliest_close = round.time.0.as_second() + MIN_ROUND_SECONDS;
        wake_times.push(earliest_close);
        let is_complete = waiting.is_empty() && seconds >= earliest_close;

        let mut past_jitter = Vec::new();
        for table in waiting {
            let next_round = status.next_schedule_time.as_ref();
            let start = round::start_time(policy, &round, next_round, &table.name_any());
            if start <= seconds {
                past_jitter.push(table);
            } else {
                wake_times.push(start);
            }
        }
        let tables = tables_that_can_start(policy, &status, past_jitter, runs);
        if !tables.is_empty() {
            let round_id = round.id.clone();
            due = Some(DueTables { round_id, tables });
        }
        if !is_complete {
            status.round = Some(round);
        }
    }

    let mut warnings = Vec::new();
    if retention::are_warnings_due(policy, &status) {
        warnings = retention::warnings(policy, &selected, namespace, now);
    }
    if let Some(skipped) = skipped {
        let note = format!(
            "The round that was scheduled for {} was skipped, because startingDeadlineSeconds had \
             passed.",
            skipped.0
        );
        warnings.push(Action::Warn(Warning::new("MissedSchedule", note)));
    }

    let pruning = Pruning {
        own_runs,
        table_count: namespace.tables.len(),
        requeue_after: time_until_first(&wake_times, seconds),
    };
    let next = match due {
        Some(due) => Step::CreateRuns(due, pruning),
        None => Step::Prune(pruning),
    };
    Decision::continue_with(next)
        .with_status(status)
        .followed_by(warnings)
}

/// Returns the selected Tables that have not had their run in this round.
///
/// The Table whose latest run is oldest comes first, so that none starves. Tables that are not
/// ready come last, because their runs may occupy a slot until they time out.
fn waiting_tables(
    policy: &MaintenancePolicy,
    round: &Round,
    selected: &[Arc<Table>],
    own_runs: &[Arc<MaintenanceRun>],
) -> Vec<Arc<Table>> {
    let policy_name = policy.name_any();
    let existing: HashSet<String> = own_runs.iter().map(|run| run.name_any()).collect();
    let mut waiting = selected.to_vec();
    waiting.retain(|table| {
        let run_name = names::run_name(&policy_name, &table.name_any(), &round.id);
        // The Table's record keeps a run that was cancelled or pruned from being created again.
        let record = table.policy_record(&policy_name);
        let is_recorded = record.is_some_and(|record| record.latest_run_name == run_name);
        !existing.contains(&run_name) && !is_recorded
    });
    waiting.sort_by_cached_key(|table| {
        let is_unready = condition::holds(table.conditions(), READY) == Some(false);
        let record = table.policy_record(&policy_name);
        let latest_run_time = record.map(|record| record.latest_run_time.clone());
        (is_unready, latest_run_time, table.name_any())
    });
    waiting
}

/// Leaves out the Tables that have an unfinished run, and applies `maxConcurrentRuns`.
fn tables_that_can_start(
    policy: &MaintenancePolicy,
    status: &MaintenancePolicyStatus,
    mut tables: Vec<Arc<Table>>,
    runs: &[Arc<MaintenanceRun>],
) -> Vec<Arc<Table>> {
    let busy: HashSet<&String> = runs
        .iter()
        .filter(|run| run.succeeded().is_none())
        .map(|run| &run.spec.table_ref.name)
        .collect();
    tables.retain(|table| !busy.contains(&table.name_any()));
    let limit = policy.spec.max_concurrent_runs;
    let free = i64::from(limit.unwrap_or(DEFAULT_CONCURRENT_RUNS)) - status.active_runs;
    tables.truncate(free.try_into().unwrap_or_default());
    tables
}

fn time_until_first(wake_times: &[i64], now: i64) -> Duration {
    let seconds = wake_times
        .iter()
        .map(|time| time - now)
        .filter(|seconds| *seconds > 0)
        .fold(MAX_SLEEP_SECONDS, i64::min);
    Duration::from_secs(seconds.unsigned_abs())
}
