//! Decides which of a policy's runs are deleted.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::{Action, Pruning};
use crate::api::{MaintenancePolicy, MaintenanceRun, RunRecord, Table};
use crate::operator::reconciler::Decision;
use crate::operator::resources::age_seconds;

const DEFAULT_SUCCESSFUL_HISTORY: i32 = 3;
const DEFAULT_FAILED_HISTORY: i32 = 1;
/// The finished runs of a deleted Table are kept until they are this old.
const KEEP_WITHOUT_TABLE_SECONDS: i64 = 86_400;

pub fn decide(
    policy: &MaintenancePolicy,
    pruning: Pruning,
    tables: &HashMap<String, Arc<Table>>,
    now: &Time,
) -> Decision<MaintenancePolicy> {
    let mut runs = pruning.own_runs;
    runs.sort_by_cached_key(|run| Reverse((run.creation_timestamp(), run.name_any())));
    // The history limits apply separately to each Table's successful and failed runs.
    let mut counts: HashMap<(&str, bool), i32> = HashMap::new();
    let mut deletions = Vec::new();
    for run in &runs {
        let table_name = &run.spec.table_ref.name;
        let table = tables.get(table_name);
        if table.is_none() && is_obsolete_without_table(run, now) {
            deletions.push(Action::DeleteRun(run.name_any()));
            continue;
        }
        let Some(finished) = run.record() else {
            continue;
        };
        let count = counts.entry((table_name, finished.succeeded)).or_default();
        *count += 1;
        // Until the Table has recorded a run, deleting the run would lose its result.
        if *count > history_limit(policy, &finished)
            && table.is_none_or(|table| has_recorded(table, policy, &finished))
        {
            deletions.push(Action::DeleteRun(finished.name));
        }
    }
    let table_count = pruning.table_count;
    Decision::requeue_after(pruning.requeue_after)
        .preceded_by(deletions)
        .followed_by([Action::Throttle { table_count }])
}

/// A run that has started is never obsolete, because deleting it would stop its worker.
fn is_obsolete_without_table(run: &MaintenanceRun, now: &Time) -> bool {
    run.is_waiting() || (!run.is_started() && age_seconds(run, now) > KEEP_WITHOUT_TABLE_SECONDS)
}

fn history_limit(policy: &MaintenancePolicy, run: &RunRecord) -> i32 {
    if run.succeeded {
        let limit = policy.spec.successful_runs_history_limit;
        limit.unwrap_or(DEFAULT_SUCCESSFUL_HISTORY)
    } else {
        let limit = policy.spec.failed_runs_history_limit;
        limit.unwrap_or(DEFAULT_FAILED_HISTORY)
    }
}

fn has_recorded(table: &Table, policy: &MaintenancePolicy, run: &RunRecord) -> bool {
    table
        .policy_record(&policy.name_any())
        .and_then(|record| record.last_run.as_ref())
        .is_some_and(|last| last.completion_time >= run.completion_time)
}
