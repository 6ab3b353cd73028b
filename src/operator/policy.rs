//! A MaintenancePolicy makes runs as its rounds and limits allow, sums them up, and prunes the old ones.
//!
//! A run is made only when it can start, so a change to the policy reaches every table that is still waiting.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kube::ResourceExt;

use kube::runtime::controller::Action;
use kube::runtime::events::EventType;

use super::cache::{beside, is_owned_by, named, rest};
use super::context::{Context, Managed};
use super::{launch, round};
use crate::api::condition::{self, DEGRADED, READY, Verdict};
use crate::api::other_policies::OtherPolicies;
use crate::api::schedule::Schedule;
use crate::api::selection::Selection;
use crate::api::{
    MaintenancePolicy, MaintenancePolicyStatus, MaintenanceRun, Reason, Round, Table, names,
    retention, validate,
};

const DEFAULT_CONCURRENT_RUNS: i32 = 4;
const DEFAULT_SUCCESSFUL_HISTORY: i32 = 3;
const DEFAULT_FAILED_HISTORY: i32 = 1;
/// A round stays open this long for Tables that were applied together with it.
const SHORTEST_ROUND_SECONDS: i64 = 5;
/// Timers do not follow a change of the wall clock, so none is trusted for longer.
const LONGEST_SLEEP_SECONDS: i64 = 300;
const NAMED_FAILURES: usize = 10;
/// The reason of the Event for two policies that select one table with different retention.
const RETENTION_CONFLICT: &str = "RetentionConflict";
/// How long the runs of a Table that is gone are kept.
const LEFTOVER_SECONDS: i64 = 86_400;

pub async fn reconcile(
    policy: Arc<MaintenancePolicy>,
    context: Arc<Context>,
) -> kube::Result<Action> {
    let (policy, context) = (policy.as_ref(), context.as_ref());
    let mut status = policy.status.clone().unwrap_or_default();
    let (selection, schedule) = match read_spec(policy) {
        Ok(valid) => valid,
        Err(invalid) => {
            condition::set_summary(
                &mut status.conditions,
                READY,
                &invalid,
                policy.metadata.generation,
            );
            (
                status.next_schedule_time,
                status.round,
                status.waiting_tables,
            ) = (None, None, 0);
            context.write_status(policy, status).await?;
            return Ok(Action::await_change());
        }
    };
    let now = condition::now().0.as_second();
    let mut tables = beside(&context.cache.tables, policy, |_| true);
    let scanned = tables.len();
    tables.retain(|table| selection.selects(table));
    let runs = beside(&context.cache.runs, policy, |_| true);
    let own_runs: Vec<&MaintenanceRun> = runs
        .iter()
        .map(Arc::as_ref)
        .filter(|run| is_owned_by(*run, policy))
        .collect();

    let skipped = round::advance(
        policy,
        schedule.as_ref(),
        !tables.is_empty(),
        &mut status,
        now,
    );
    let waiting = status
        .round
        .as_ref()
        .map(|round| waiting_tables(policy, round, &tables, &own_runs))
        .unwrap_or_default();
    let closes = status
        .round
        .as_ref()
        .map(|round| round.time.0.as_second() + SHORTEST_ROUND_SECONDS);
    if waiting.is_empty() && closes.is_some_and(|closes| now >= closes) {
        status.round = None;
    }
    status.waiting_tables = waiting.len() as i64;
    status.stale_tables = round::count_stale(policy, schedule.as_ref(), &tables, now);
    sum_up(policy, &tables, &own_runs, &mut status);
    // The round is stored before its runs are made, so that a new leader makes the rest, under the same names.
    let is_warning_due = is_warning_due(policy, &status);
    let policy = &context.write_status(policy, status.clone()).await?;
    if is_warning_due {
        warn_about_retention(policy, &tables, context).await;
    }
    if let Some(tick) = skipped {
        let note = format!(
            "Skipped the tick of {}, which is past startingDeadlineSeconds.",
            tick.0
        );
        context
            .announce(policy, EventType::Warning, "MissedSchedule", &note)
            .await;
    }

    let mut wakes: Vec<i64> = closes
        .into_iter()
        .chain(
            status
                .next_schedule_time
                .as_ref()
                .map(|next| next.0.as_second()),
        )
        .collect();
    if let Some(round) = &status.round {
        let turn = |table: &Table| {
            round::turn(
                policy,
                round,
                status.next_schedule_time.as_ref(),
                &table.name_any(),
            )
        };
        wakes.extend(waiting.iter().map(|table| turn(table)));
        let busy: HashSet<&str> = runs
            .iter()
            .filter(|run| run.succeeded().is_none())
            .map(|run| run.spec.table_ref.name.as_str())
            .collect();
        let room = i64::from(
            policy
                .spec
                .max_concurrent_runs
                .unwrap_or(DEFAULT_CONCURRENT_RUNS),
        ) - status.active_runs;
        let due = waiting
            .into_iter()
            .filter(|table| turn(table) <= now && !busy.contains(table.name_any().as_str()));
        start(
            policy,
            round,
            due.take(room.max(0) as usize).collect(),
            context,
        )
        .await?;
    }
    prune(policy, own_runs, context).await?;
    rest(scanned).await;
    let sleep = wakes
        .into_iter()
        .map(|wake| wake - now)
        .filter(|sleep| *sleep > 0)
        .fold(LONGEST_SLEEP_SECONDS, i64::min);
    Ok(Action::requeue(Duration::from_secs(sleep.unsigned_abs())))
}

fn read_spec(policy: &MaintenancePolicy) -> Result<(Selection, Option<Schedule>), Verdict> {
    validate::policy(policy).into_result()?;
    let invalid = |problem| Verdict::no(Reason::InvalidSpec, problem);
    Ok((
        Selection::of(policy).map_err(invalid)?,
        Schedule::of(&policy.spec, round::created(policy)).map_err(invalid)?,
    ))
}

/// The tables that have had no run in this round, the longest unserved first, so that none starves. Unready ones come
/// last, because their runs may hold a place until their timeout.
fn waiting_tables<'a>(
    policy: &MaintenancePolicy,
    round: &Round,
    tables: &'a [Arc<Table>],
    runs: &[&MaintenanceRun],
) -> Vec<&'a Table> {
    let policy = policy.name_any();
    let existing: HashSet<String> = runs.iter().map(|run| run.name_any()).collect();
    let mut waiting: Vec<&Table> = tables.iter().map(Arc::as_ref).collect();
    waiting.retain(|table| {
        let run = names::run_name(&policy, &table.name_any(), &round.id);
        !existing.contains(&run)
            && table
                .policy_record(&policy)
                .is_none_or(|record| record.latest_run_name != run)
    });
    waiting.sort_by_cached_key(|table| {
        let is_unready = condition::holds(table.conditions(), READY) == Some(false);
        (
            is_unready,
            table
                .policy_record(&policy)
                .map(|record| record.latest_run_time.clone()),
            table.name_any(),
        )
    });
    waiting
}

async fn start(
    policy: &MaintenancePolicy,
    round: &Round,
    tables: Vec<&Table>,
    context: &Context,
) -> kube::Result<()> {
    if tables.is_empty() || !context.is_fresh(policy).await? {
        return Ok(());
    }
    let runs: Vec<MaintenanceRun> = {
        let policies = beside(&context.cache.policies, policy, |_| true);
        let all_tables = beside(&context.cache.tables, policy, |_| true);
        let others = other_policies(policy, &policies, &all_tables);
        tables
            .into_iter()
            .map(|table| others.run_for(table, &round.id))
            .collect()
    };
    for run in runs {
        launch::create_run(context, policy, &run).await?;
    }
    Ok(())
}

fn other_policies<'a>(
    policy: &'a MaintenancePolicy,
    policies: &'a [Arc<MaintenancePolicy>],
    tables: &'a [Arc<Table>],
) -> OtherPolicies<'a> {
    OtherPolicies::of(
        policy,
        policies.iter().map(Arc::as_ref),
        tables.iter().map(Arc::as_ref),
        SystemTime::now(),
    )
}

/// Warnings are given when the policy or its number of Tables changes, and once in each round. One for each run would
/// flood a large fleet with Events.
fn is_warning_due(policy: &MaintenancePolicy, new: &MaintenancePolicyStatus) -> bool {
    policy.status.as_ref().is_none_or(|old| {
        old.observed_generation != policy.metadata.generation
            || old.selected_tables != new.selected_tables
            || (new.round.is_some() && old.round != new.round)
    })
}

async fn warn_about_retention(
    policy: &MaintenancePolicy,
    selected: &[Arc<Table>],
    context: &Context,
) {
    let refusals = retention::refusal_warnings(&policy.spec.tasks, SystemTime::now());
    if !refusals.is_empty() {
        let reason = Reason::RetentionTooShort.to_string();
        context
            .announce(policy, EventType::Warning, &reason, &refusals.join(" "))
            .await;
    }

    let policies = beside(&context.cache.policies, policy, |_| true);
    let all_tables = beside(&context.cache.tables, policy, |_| true);
    let conflicts =
        other_policies(policy, &policies, &all_tables).conflicts(selected.iter().map(Arc::as_ref));
    for conflict in conflicts {
        context
            .announce(
                policy,
                EventType::Warning,
                RETENTION_CONFLICT,
                &conflict.message,
            )
            .await;
        // A dry-run policy changes nothing for the other one.
        if !policy.spec.dry_run {
            context
                .announce(
                    conflict.policy,
                    EventType::Warning,
                    RETENTION_CONFLICT,
                    &conflict.message,
                )
                .await;
        }
    }
}

fn sum_up(
    policy: &MaintenancePolicy,
    tables: &[Arc<Table>],
    runs: &[&MaintenanceRun],
    status: &mut MaintenancePolicyStatus,
) {
    let name = policy.name_any();
    let failure = |table: &Arc<Table>| {
        let run = table
            .policy_record(&name)?
            .last_run
            .as_ref()
            .filter(|run| !run.succeeded)?;
        Some(format!("{} ({})", table.name_any(), run.reason))
    };
    let mut failures: Vec<String> = tables.iter().filter_map(failure).collect();
    failures.sort();
    status.selected_tables = tables.len() as i64;
    status.failing_tables = failures.len() as i64;
    status.active_runs = runs.iter().filter(|run| run.succeeded().is_none()).count() as i64;
    let successes = runs
        .iter()
        .filter_map(|run| run.record())
        .filter(|run| run.succeeded);
    status.last_success_time = status
        .last_success_time
        .take()
        .max(successes.map(|run| run.completion_time).max());

    let ready = match (policy.spec.suspend, tables.len()) {
        (true, _) => Verdict::yes(
            Reason::Suspended,
            "No new run starts while spec.suspend is true.",
        ),
        (false, 0) => Verdict::yes(
            Reason::Active,
            "No Table in this namespace matches tableSelector and tables.",
        ),
        (false, count) => Verdict::yes(Reason::Active, format!("Selected Tables: {count}.")),
    };
    let degraded = match failures.len() {
        0 => Verdict::no(
            Reason::NoFailedRuns,
            "No selected Table failed its last run.",
        ),
        count => {
            let named = failures[..count.min(NAMED_FAILURES)].join(", ");
            let more = if count > NAMED_FAILURES {
                ", and more"
            } else {
                ""
            };
            Verdict::yes(
                Reason::RunsFailed,
                format!(
                    "{count} of {} Tables failed their last run: {named}{more}.",
                    tables.len()
                ),
            )
        }
    };
    condition::set_summary(
        &mut status.conditions,
        READY,
        &ready,
        policy.metadata.generation,
    );
    condition::set(
        &mut status.conditions,
        DEGRADED,
        &degraded,
        policy.metadata.generation,
    );
}

async fn prune(
    policy: &MaintenancePolicy,
    mut runs: Vec<&MaintenanceRun>,
    context: &Context,
) -> kube::Result<()> {
    runs.sort_by_cached_key(|run| std::cmp::Reverse((run.creation_timestamp(), run.name_any())));
    let mut newer: HashMap<(&str, bool), i32> = HashMap::new();
    for run in runs {
        let is_leftover = named(&context.cache.tables, policy, &run.spec.table_ref.name).is_none()
            && (run.is_waiting()
                || (!run.is_started() && launch::age_seconds(run) > LEFTOVER_SECONDS));
        if is_leftover {
            context
                .delete::<MaintenanceRun>(policy, &run.name_any())
                .await?;
            continue;
        }
        let Some(ended) = run.record() else { continue };
        let limit = match ended.succeeded {
            true => policy
                .spec
                .successful_runs_history_limit
                .unwrap_or(DEFAULT_SUCCESSFUL_HISTORY),
            false => policy
                .spec
                .failed_runs_history_limit
                .unwrap_or(DEFAULT_FAILED_HISTORY),
        };
        let table = &run.spec.table_ref.name;
        let count = newer.entry((table, ended.succeeded)).or_default();
        *count += 1;
        // Until its Table has recorded it, the run is the only memory of itself.
        let is_recorded = named(&context.cache.tables, policy, table).is_none_or(|table| {
            let last = table
                .policy_record(&policy.name_any())
                .and_then(|record| record.last_run.as_ref());
            last.is_some_and(|last| last.completion_time >= ended.completion_time)
        });
        if *count > limit && is_recorded {
            context
                .delete::<MaintenanceRun>(policy, &ended.name)
                .await?;
        }
    }
    Ok(())
}
