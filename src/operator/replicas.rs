//! A Table's `status.replicas` and `Replicated`, from the runs that have copied it.

use std::sync::Arc;

use super::cache::{beside, owner_name};
use super::context::Context;
use crate::api::condition::{self, REPLICATED};
use crate::api::replica::replicated;
use crate::api::selection::Selection;
use crate::api::{
    CopyTableResult, MaintenancePolicy, MaintenanceRun, Reason, ReplicaStatus, ReplicaTarget,
    RunRecord, Table, TableStatus, Task,
};

/// Keeps the status small, however many one-off copies are made.
const MAX_REPLICAS: usize = 16;

/// `runs` are the Table's, oldest first.
pub fn refresh(
    status: &mut TableStatus,
    table: &Table,
    runs: &[Arc<MaintenanceRun>],
    context: &Context,
) {
    let policies = beside(&context.cache.policies, table, |policy| {
        policy
            .spec
            .tasks
            .iter()
            .any(|task| task.copy_table.is_some())
            && Selection::of(policy).is_ok_and(|selection| selection.selects(table))
    });
    let by_hand = runs
        .iter()
        .filter(|run| owner_name::<MaintenancePolicy>(run.as_ref()).is_none());
    let tasks = policies
        .iter()
        .flat_map(|policy| &policy.spec.tasks)
        .chain(by_hand.flat_map(|run| &run.spec.tasks));
    let wanted: Vec<ReplicaTarget> = tasks
        .filter_map(|task: &Task| Some(task.copy_table.as_ref()?.target()))
        .collect();

    for run in runs.iter().filter(|run| !run.spec.dry_run) {
        let (Some(ended), Some(results)) = (
            run.record(),
            run.status.as_ref().map(|status| &status.tasks),
        ) else {
            continue;
        };
        for (index, task) in run.spec.tasks.iter().enumerate() {
            let Some(target) = task
                .copy_table
                .as_ref()
                .map(|spec| spec.target())
                .filter(|target| wanted.contains(target))
            else {
                continue;
            };
            let result = results
                .get(index)
                .and_then(|result| result.copy_table.as_ref());
            let is_published = ended.succeeded
                || index + 1 < results.len()
                || result.is_some_and(CopyTableResult::is_published);
            record(
                &mut status.replicas,
                target,
                result.filter(|_| is_published),
                RunRecord {
                    succeeded: is_published,
                    ..ended.clone()
                },
            );
        }
    }
    // A replica that nothing asks for any more is no longer ours to answer for.
    status
        .replicas
        .retain(|replica| wanted.contains(&replica.target));
    status.replicas.sort_by_key(|replica| {
        std::cmp::Reverse(
            replica
                .last_run
                .as_ref()
                .map(|run| run.completion_time.clone()),
        )
    });
    status.replicas.truncate(MAX_REPLICAS);
    status
        .replicas
        .sort_by_cached_key(|replica| format!("{:?}", replica.target));

    let copied = status
        .replicas
        .iter()
        .filter_map(|replica| replica.source_update_time.clone())
        .max();
    let latest = copied.max(status.facts.last_update_time.clone());
    status
        .replicas
        .iter_mut()
        .for_each(|replica| replica.measure_lag(latest.as_ref()));
    match replicated(&status.replicas) {
        Some(verdict) => condition::set(
            &mut status.conditions,
            REPLICATED,
            &verdict,
            table.metadata.generation,
        ),
        None => status
            .conditions
            .retain(|condition| condition.type_ != REPLICATED),
    }
}

/// Only moves forward, because the runs that it was worked out from get pruned.
fn record(
    replicas: &mut Vec<ReplicaStatus>,
    target: ReplicaTarget,
    result: Option<&CopyTableResult>,
    run: RunRecord,
) {
    let index = replicas
        .iter()
        .position(|replica| replica.target == target)
        .unwrap_or_else(|| {
            replicas.push(ReplicaStatus {
                target,
                ..Default::default()
            });
            replicas.len() - 1
        });
    let replica = &mut replicas[index];
    if let Some(result) =
        result.filter(|_| replica.last_success_time.as_ref() <= Some(&run.completion_time))
    {
        replica.metadata_location = result.metadata_location.clone();
        replica.version = result.version;
        replica.source_version = result.source_version.clone();
        replica.source_update_time = result.source_update_time.clone();
        replica.time_travel_warning = result.time_travel_warning.clone();
        replica.last_success_time = Some(run.completion_time.clone());
    }
    if replica
        .last_run
        .as_ref()
        .is_none_or(|last| last.completion_time <= run.completion_time)
    {
        let reason = if run.succeeded {
            Reason::Completed.to_string()
        } else {
            run.reason.clone()
        };
        replica.last_run = Some(RunRecord { reason, ..run });
    }
}
