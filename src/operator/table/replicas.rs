//! Computes a Table's `status.replicas` and `Replicated` condition from the runs that copied it.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::api::condition::{self, REPLICATED};
use crate::api::namespace_policies::NamespacePolicies;
use crate::api::replica::replicated_condition;
use crate::api::{
    CopyTableResult, MaintenanceRun, Reason, ReplicaStatus, ReplicaTarget, Table, TableStatus, Task,
};

/// This limit keeps the status small, however many one-off copies are made.
const MAX_REPLICAS: usize = 16;
const MIN_REFRESH_SECONDS: i64 = 300;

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

    let facts = &status.facts;
    for replica in replicas.iter_mut() {
        let shown_since = replica.behind_since.clone();
        let current_at = replica.current_at.clone();
        replica.find_oldest_missing_commit(
            facts.version,
            &facts.recent_commit_times_ms,
            current_at.as_ref(),
        );
        let lag = replica.lag_at(now);
        let is_fresh = shown_since.is_some()
            && replica
                .lag_seconds
                .zip(lag)
                .is_some_and(|(shown, lag)| lag - shown < refresh_seconds(shown));
        if !is_fresh {
            replica.lag_seconds = lag;
        }
    }
    status.lag_seconds = replicas
        .iter()
        .filter_map(|replica| replica.lag_seconds)
        .max();

    let conditions = &mut status.conditions;
    let generation = table.metadata.generation;
    match replicated_condition(replicas) {
        Some(condition_state) => {
            condition::set(conditions, REPLICATED, &condition_state, generation, now)
        }
        None => conditions.retain(|condition| condition.type_ != REPLICATED),
    }
}

/// The lag grows with every second, but the status must not be written that often.
fn refresh_seconds(lag_seconds: i64) -> i64 {
    (lag_seconds / 10).max(MIN_REFRESH_SECONDS)
}

/// Returns when the lag in the status should be refreshed, if any replica is behind.
pub fn time_to_refresh(status: &TableStatus) -> Option<Duration> {
    let behind = status
        .replicas
        .iter()
        .filter(|replica| replica.behind_since.is_some());
    let least = behind.filter_map(|replica| replica.lag_seconds).min()?;
    Some(Duration::from_secs(refresh_seconds(least).unsigned_abs()))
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
                // A copy of an earlier version does not make the replica current.
                let is_latest = task
                    .copy_table
                    .as_ref()
                    .is_some_and(|copy| copy.end_version.is_none());
                let started = status.start_time.clone().filter(|_| is_latest);
                record_published_version(replica, result, started, &outcome.completion_time);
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

fn record_published_version(
    replica: &mut ReplicaStatus,
    result: &CopyTableResult,
    started: Option<Time>,
    time: &Time,
) {
    if replica.last_success_time.as_ref() > Some(time) {
        return;
    }
    if replica.source_version != result.source_version || replica.current_at != started {
        replica.behind_since = None;
    }
    replica.current_at = started;
    replica.source_update_time_ms = result.source_update_time_ms;
    replica.metadata_location = result.metadata_location.clone();
    replica.version = result.version;
    replica.source_version = result.source_version.clone();
    replica.source_update_time = result.source_update_time.clone();
    replica.time_travel_warning = result.time_travel_warning.clone();
    replica.last_success_time = Some(time.clone());
}

#[cfg(test)]
mod tests {
    use crate::api::ReplicaStatus;
    use crate::api::replica::time_from_millis;

    const HOUR_MS: i64 = 3_600_000;

    fn copied_at(hour: i64, version: Option<i64>) -> ReplicaStatus {
        ReplicaStatus {
            version,
            source_update_time: time_from_millis(hour * HOUR_MS),
            source_update_time_ms: Some(hour * HOUR_MS),
            ..Default::default()
        }
    }

    /// Returns the lag in hours at the hour 100, after a survey that saw commits at these hours.
    fn lag_after_survey(replica: &mut ReplicaStatus, version: Option<i64>, hours: &[i64]) -> i64 {
        let times_ms = Vec::from_iter(hours.iter().map(|hour| hour * HOUR_MS));
        let current_at = replica.current_at.clone();
        replica.find_oldest_missing_commit(version, &times_ms, current_at.as_ref());
        let now = time_from_millis(100 * HOUR_MS).unwrap();
        replica.lag_at(&now).unwrap() / 3600
    }

    #[test]
    fn the_time_in_which_the_source_was_idle_is_no_lag() {
        let mut replica = copied_at(10, None);
        assert_eq!(lag_after_survey(&mut replica, None, &[5, 10]), 0);
        assert_eq!(lag_after_survey(&mut replica, None, &[5, 10, 97, 99]), 3);
    }

    #[test]
    fn a_later_survey_does_not_shorten_the_lag() {
        let mut replica = copied_at(10, None);
        assert_eq!(lag_after_survey(&mut replica, None, &[10, 90]), 10);
        assert_eq!(lag_after_survey(&mut replica, None, &[98, 99]), 10);
    }

    #[test]
    fn a_replica_that_lacks_all_known_commits_is_behind_since_its_last_copy() {
        let mut replica = copied_at(10, None);
        replica.current_at = time_from_millis(80 * HOUR_MS);
        assert_eq!(lag_after_survey(&mut replica, None, &[98, 99]), 20);
    }

    #[test]
    fn delta_commits_with_the_same_time_are_told_apart_by_their_versions() {
        let mut replica = copied_at(90, Some(4));
        assert_eq!(lag_after_survey(&mut replica, Some(4), &[90]), 0);
        assert_eq!(lag_after_survey(&mut replica, Some(5), &[90, 90]), 10);
    }
}
