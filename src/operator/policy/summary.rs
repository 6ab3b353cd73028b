//! Summarizes a policy's Tables and runs in its status.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use crate::api::condition::{self, ConditionState, DEGRADED};
use crate::api::{MaintenancePolicy, MaintenancePolicyStatus, MaintenanceRun, Reason, Table};

const MAX_NAMED_FAILURES: usize = 10;

pub fn update(
    status: &mut MaintenancePolicyStatus,
    policy: &MaintenancePolicy,
    selected: &[Arc<Table>],
    own_runs: &[Arc<MaintenanceRun>],
    now: &Time,
) {
    let failures = failing_tables(policy, selected);
    status.selected_tables = selected.len() as i64;
    status.failing_tables = failures.len() as i64;
    let active_runs = own_runs.iter().filter(|run| run.succeeded().is_none());
    status.active_runs = active_runs.count() as i64;
    let latest_success = own_runs
        .iter()
        .filter_map(|run| run.record())
        .filter(|record| record.succeeded)
        .map(|record| record.completion_time)
        .max();
    status.last_success_time = status.last_success_time.take().max(latest_success);

    let generation = policy.metadata.generation;
    let ready = ready(policy, selected.len());
    condition::set_ready(&mut status.conditions, &ready, generation, now);
    let degraded = degraded(&failures, selected.len());
    condition::set(&mut status.conditions, DEGRADED, &degraded, generation, now);
}

/// Returns the name and the reason for each Table on which the policy's last run failed.
fn failing_tables(policy: &MaintenancePolicy, selected: &[Arc<Table>]) -> Vec<String> {
    let policy_name = policy.name_any();
    let mut failures = Vec::new();
    for table in selected {
        if let Some(record) = table.policy_record(&policy_name)
            && let Some(run) = &record.last_run
            && !run.succeeded
        {
            failures.push(format!("{} ({})", table.name_any(), run.reason));
        }
    }
    failures.sort();
    failures
}

fn ready(policy: &MaintenancePolicy, selected_count: usize) -> ConditionState {
    if policy.spec.suspend {
        let message = "No new run starts while spec.suspend is true.";
        ConditionState::yes(Reason::Suspended, message)
    } else if selected_count == 0 {
        let message = "No Table in this namespace matches tableSelector and tables.";
        ConditionState::yes(Reason::Active, message)
    } else {
        let noun = if selected_count == 1 {
            "Table"
        } else {
            "Tables"
        };
        let message = format!("The policy selects {selected_count} {noun}.");
        ConditionState::yes(Reason::Active, message)
    }
}

fn degraded(failures: &[String], selected_count: usize) -> ConditionState {
    if failures.is_empty() {
        let message = "No selected Table failed its last run.";
        return ConditionState::no(Reason::NoFailedRuns, message);
    }
    let count = failures.len();
    let mut list = failures[..count.min(MAX_NAMED_FAILURES)].join(", ");
    if count > MAX_NAMED_FAILURES {
        list.push_str(", and more");
    }
    let message = format!("{count} of {selected_count} Tables failed their last run: {list}.");
    ConditionState::yes(Reason::RunsFailed, message)
}
