//! Decides which Jobs of a finished run are deleted, and when the run leaves the cache.
//!
//! A Job that ends by itself is kept for its log. A Job is deleted if its pod never started, hangs,
//! or is kept alive by a sidecar.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{Action, shards};
use crate::api::protocol::Stage;
use crate::api::{MaintenanceRun, Table};
use crate::operator::diagnosis;
use crate::operator::reconciler::Decision;

/// A Job that has not finished.
pub struct JobWithPods {
    pub job: Arc<Job>,
    pub pods: Vec<Pod>,
}

pub fn decide(
    run: &MaintenanceRun,
    jobs: &[JobWithPods],
    table: Option<&Table>,
) -> Decision<MaintenanceRun> {
    if jobs.is_empty() && is_recorded_for_policy(run, table) {
        let mut status = run.status.clone().unwrap_or_default();
        status.recorded = true;
        return Decision::await_change().with_status(status);
    }
    let deletions = jobs
        .iter()
        .filter(|leftover| !ends_by_itself(run, leftover))
        .map(|leftover| Action::DeleteJob(leftover.job.name_any()));
    Decision::await_change().preceded_by(deletions)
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

fn ends_by_itself(run: &MaintenanceRun, leftover: &JobWithPods) -> bool {
    // Between two attempts of a shard, all pods of the Job have ended, but another one follows.
    let spec = leftover.job.spec.as_ref();
    let may_retry = spec.is_some_and(|spec| spec.backoff_limit_per_index.is_some())
        && matches!(shards::stage(run), Stage::Work { .. });
    !may_retry && !leftover.pods.is_empty() && leftover.pods.iter().all(is_ending)
}

fn is_ending(pod: &Pod) -> bool {
    let spec = pod.spec.as_ref();
    let has_no_sidecar = spec.is_some_and(|spec| spec.containers.len() == 1);
    diagnosis::pod_has_ended(pod) || (has_no_sidecar && diagnosis::worker_has_ended(pod))
}
