//! Decides which Jobs of a finished run are deleted.
//!
//! A Job that ends by itself is kept for its log. A Job is deleted if its pod never started, hangs,
//! or is kept alive by a sidecar.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{Action, shards};
use crate::api::MaintenanceRun;
use crate::api::protocol::Stage;
use crate::operator::diagnosis;
use crate::operator::reconciler::Decision;

/// A Job that has not finished.
pub struct JobWithPods {
    pub job: Arc<Job>,
    pub pods: Vec<Pod>,
}

pub fn decide(run: &MaintenanceRun, jobs: &[JobWithPods]) -> Decision<MaintenanceRun> {
    let deletions = jobs
        .iter()
        .filter(|leftover| !ends_by_itself(run, leftover))
        .map(|leftover| Action::DeleteJob(leftover.job.name_any()));
    Decision::await_change().preceded_by(deletions)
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
