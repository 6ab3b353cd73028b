//! Computes a Table's `status.replicas` and `Replicated` condition from the runs that copied it.

use std::cmp::Reverse;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::api::condition::{self, REPLICATED};
use crate::api::namespace_policies::NamespacePolicies;
use crate::api::replica::replicated_condition;
use crate::api::{
    CopyTableResult, MaintenanceRun, Reason, ReplicaStatus, ReplicaTarget, Table, TableStatus, Task,
};

/// This limit keeps the status small, however many one-off copies are made.
const MAX_REPLICAS: usize = 16;

/// `runs` must be the Table's runs, with the oldest first.
pub fn update(
    status: &mut TableStatus,
    table: &Table,
    runs: &[Arc<MaintenanceRun>],
    policies: &NamespacePolicies,
    now: &Time,
) {
    let wanted = wanted_targets(table, runs, policies);
    let replicas = &mut status.replicas;
    for run in runs {
        record_run(replicas, run, &wanted);
    }
    replicas.retain(|replica| wanted.contains(&replica.target));
    replicas.sort_by_key(|replica| {
        let last_run = replica.last_run.as_ref();
        Reverse(last_run.map(|run| run.completion_time.clone()))
    });
    replicas.truncate(MAX_REPLICAS);
    replicas.sort_by_cached_key(|replica| format!("{:?}", replica.target));

    // A copy may have seen a later commit of the source than the last survey did.
    let latest_copied = replicas
        .iter()
        .filter_map(|replica| replica.source_update_time.clone())
        .max();
    let latest_commit = latest_copied.max(status.facts.last_update_time.clone());
    for replica in replicas.iter_mut() {
        replica.update_lag(latest_commit.as_ref());
    }

    let conditions = &mut status.conditions;
    let generation = table.metadata.generation;
    match replicated_condition(replicas) {
        Some(condition_state) => {
            condition::set(conditions, REPLICATED, &condition_state, generation, now)
        }
        None => conditions.retain(|condition| condition.type_ != REPLICATED),
    }
}

fn target_of(task: &Task) -> Option<ReplicaTarget> {
    task.spec()?.effects().into_replica()
}

/// Returns the replicas that the status reports on: those of the policies that select the Table,
/// and those of the runs that no policy created.
fn wanted_targets(
    table: &Table,
    runs: &[Arc<MaintenanceRun>],
    policies: &NamespacePolicies,
) -> Vec<ReplicaTarget> {
    let mut wanted: Vec<_> = policies
        .all_tasks_for(table)
        .filter_map(target_of)
        .collect();
    for run in runs {
        if run.policy().is_none() {
            wanted.extend(run.spec.replicas());
        }
    }
    wanted
}

fn record_run(replicas: &mut Vec<ReplicaStatus>, run: &MaintenanceRun, wanted: &[ReplicaTarget]) {
    let Some(finished) = run.record().filter(|_| !run.spec.dry_run) else {
        return;
    };
    let Some(status) = &run.status else {
        return;
    };
    for (index, task) in run.spec.tasks.iter().enumerate() {
        let Some(target) = target_of(task).filter(|target| wanted.contains(target)) else {
            continue;
        };
        let result = status.tasks.get(index);
        let result = result.and_then(|result| result.copy_table.as_ref());
        // A copy can have succeeded although its run failed later.
        let has_later_result = index + 1 < status.tasks.len();
        let is_published = finished.succeeded
            || has_later_result
            || result.is_some_and(CopyTableResult::is_published);

        let replica = find_or_add(replicas, target);
        let mut outcome = finished.clone();
        if is_published {
            outcome.succeeded = true;
            outcome.reason = Reason::Completed.to_string();
            if let Some(result) = result {
                record_published_version(replica, result, &outcome.completion_time);
            }
        }
        // Old runs are pruned, so a record is only ever replaced by a later one.
        let last_time = replica.last_run.as_ref().map(|last| &last.completion_time);
        if last_time <= Some(&outcome.completion_time) {
            replica.last_run = Some(outcome);
        }
    }
}

fn find_or_add(replicas: &mut Vec<ReplicaStatus>, target: ReplicaTarget) -> &mut ReplicaStatus {
    let position = replicas.iter().position(|replica| replica.target == target);
    let position = position.unwrap_or_else(|| {
        replicas.push(ReplicaStatus {
            target,
            ..Default::default()
        });
        replicas.len() - 1
    });
    &mut replicas[position]
}

fn record_published_version(replica: &mut ReplicaStatus, result: &CopyTableResult, time: &Time) {
    if replica.last_success_time.as_ref() > Some(time) {
        return;
    }
    replica.metadata_location = result.metadata_location.clone();
    replica.version = result.version;
    replica.source_version = result.source_version.clone();
    replica.source_update_time = result.source_update_time.clone();
    replica.time_travel_warning = result.time_travel_warning.clone();
    replica.last_success_time = Some(time.clone());
}
