//! Decides which Jobs of a finished run are deleted, and when the run leaves the cache.
//!
//! A Job that ends by itself is kept for its log. A Job is deleted if its pod never started or
//! hangs. If a sidecar keeps the pod alive, the Job is deleted after some time to read the log.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::{Action, shards};
use crate::api::protocol::Stage;
use crate::api::{MaintenanceRun, Table};
use crate::operator::diagnosis;
use crate::operator::reconciler::Decision;

/// How long a pod that a sidecar keeps alive is kept after its worker has exited.
const LOG_RETENTION: Duration = Duration::from_mins(15);

/// A Job that has not finished.
pub struct JobWithPods {
    pub job: Arc<Job>,
    pub pods: Vec<Pod>,
}

pub fn decide(
    run: &MaintenanceRun,
    jobs: &[JobWithPods],
    table: Option<&Table>,
    now: &Time,
) -> Decision<MaintenanceRun> {
    if jobs.is_empty() && is_recorded_for_policy(run, table) {
        let mut status = run.status.clone().unwrap_or_default();
        status.recorded = true;
        return Decision::await_change().with_status(status);
    }
    let mut decision = Decision::await_change();
    let mut deletions = Vec::new();
    for leftover in jobs
        .iter()
        .filter(|leftover| !ends_by_itself(run, leftover))
    {
        match time_left_to_read_logs(run, leftover, now) {
            Some(left) => decision = Decision::requeue_after(left),
            None => deletions.push(Action::DeleteJob(leftover.job.name_any())),
        }
    }
    decision.preceded_by(deletions)
}

/// Returns how much longer a Job is kept whose workers have all exited.
fn time_left_to_read_logs(
    run: &MaintenanceRun,
    leftover: &JobWithPods,
    now: &Time,
) -> Option<Duration> {
    if may_retry(run, leftover) {
        return None;
    }
    let end_times: Option<Vec<&Time>> = leftover
        .pods
        .iter()
        .map(diagnosis::worker_end_time)
        .collect();
    let deletion_time = end_times?
        .into_iter()
        .max()?
        .0
        .checked_add(LOG_RETENTION)
        .ok()?;
    (now.0 < deletion_time).then(|| deletion_time.duration_since(now.0).unsigned_abs())
}

/// Returns whether this is a policy's run whose result its Table does not need any more.
fn is_recorded_for_policy(run: &MaintenanceRun, table: Option<&Table>) -> bool {
    let (Some(policy), Some(finished)) = (run.policy(), run.record()) else {
        return false;
    };
    let Some(table) = table else {
        return true;
    };
    // A Table keeps no record of a cluster policy that has stopped selecting its namespace.
    let last_run = match table.policy_record(policy) {
        Some(record) => record.last_run.as_ref(),
        None => table
            .status
            .as_ref()
            .and_then(|status| status.last_run.as_ref()),
    };
    last_run.is_some_and(|last| last.completion_time >= finished.completion_time)
}

/// Between two attempts of a shard, all pods of the Job have ended, but another one follows.
fn may_retry(run: &MaintenanceRun, leftover: &JobWithPods) -> bool {
    let spec = leftover.job.spec.as_ref();
    spec.is_some_and(|spec| spec.backoff_limit_per_index.is_some())
        && matches!(shards::stage(run), Stage::Work { .. })
}

fn ends_by_itself(run: &MaintenanceRun, leftover: &JobWithPods) -> bool {
    !may_retry(run, leftover) && !leftover.pods.is_empty() && leftover.pods.iter().all(is_ending)
}

fn is_ending(pod: &Pod) -> bool {
    let spec = pod.spec.as_ref();
    let has_no_sidecar = spec.is_some_and(|spec| spec.containers.len() == 1);
    diagnosis::pod_has_ended(pod) || (has_no_sidecar && diagnosis::worker_has_ended(pod))
}
