//! The sequence of a run's Jobs.
//!
//! Most runs have one Job. A run with a task that has shards has three: the first plans that task,
//! an Indexed Job does its parallel work, and the last finishes it. The status and the Jobs' names
//! call the last two stages `Copy` and `Publish`, whatever the task is.

use std::collections::HashSet;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::api::commit::CommitUpdate;
use crate::api::protocol::{Stage, Summary};
use crate::api::{
    Failure, MaintenanceRun, MaintenanceRunStatus, Reason, ShardStage, Sharding, names,
};
use crate::operator::diagnosis::{self, WorkerState};

const INDEX_ANNOTATION: &str = "batch.kubernetes.io/job-completion-index";
/// The host name of a shard's pod is the Job's name plus an index, so that name must be shorter.
const MAX_INDEXED_STEM_BYTES: usize = 40;

/// Returns the summary of the plan Job, which covers the tasks before the sharded task.
fn plan_summary(status: &MaintenanceRunStatus) -> Option<Summary> {
    serde_json::from_str(&status.sharding.as_ref()?.handover).ok()
}

/// Returns what the run's current Job does.
pub fn stage(run: &MaintenanceRun) -> Stage {
    if let Some(status) = &run.status
        && let Some(sharding) = &status.sharding
    {
        let plan = plan_summary(status).and_then(|summary| summary.shard_plan);
        let plan = plan.unwrap_or_default();
        return match sharding.stage {
            ShardStage::Copy => Stage::Work { plan, shard: 0 },
            ShardStage::Publish => Stage::Finish { plan },
        };
    }
    if run.spec.sharded_task().is_some() {
        Stage::Plan
    } else {
        Stage::Whole
    }
}

/// Returns the name of the run's current Job.
///
/// The name depends on the run's UID, so that a run which is deleted and applied again does not
/// find the Job of its predecessor.
pub fn job_name(run: &MaintenanceRun) -> String {
    let name = run.name_any();
    let uid = run.uid().unwrap_or_default();
    match stage(run) {
        Stage::Whole | Stage::Plan => names::with_hash_suffix(&name, &[&uid]),
        Stage::Work { .. } => {
            let stem = &name[..name.floor_char_boundary(MAX_INDEXED_STEM_BYTES)];
            names::with_hash_suffix(&format!("{stem}-copy"), &[&uid, "copy"])
        }
        Stage::Finish { .. } => {
            names::with_hash_suffix(&format!("{name}-publish"), &[&uid, "publish"])
        }
    }
}

pub enum Progress {
    AnotherJobFollows,
    /// The run has ended, and this is the combined summary of its Jobs.
    Finished(Summary),
}

/// Updates the status after the current Job has ended with this summary.
pub fn advance(status: &mut MaintenanceRunStatus, summary: Summary) -> Progress {
    match &mut status.sharding {
        None if summary.shard_plan.is_some() => {
            status.sharding = Some(Sharding {
                stage: ShardStage::Copy,
                completed_shards: 0,
                handover: serde_json::to_string(&summary).unwrap_or_default(),
            });
            status.tasks = summary.tasks;
        }
        Some(sharding) if sharding.stage == ShardStage::Copy && summary.failure.is_none() => {
            sharding.stage = ShardStage::Publish;
        }
        _ => {
            let earlier = plan_summary(status).unwrap_or_default();
            return Progress::Finished(Summary {
                tasks: [earlier.tasks, summary.tasks].concat(),
                failure: summary.failure.or(earlier.failure),
                ..summary
            });
        }
    }
    status.job_name = None;
    Progress::AnotherJobFollows
}

/// Puts the plan Job's commit updates in front of `latest`, except where `latest` replaces it.
pub fn add_news_of_plan_job(
    status: &MaintenanceRunStatus,
    latest: Vec<CommitUpdate>,
) -> Vec<CommitUpdate> {
    let mut all_news = plan_summary(status).unwrap_or_default().commits;
    all_news.retain(|old| latest.iter().all(|new| new.id != old.id));
    all_news.extend(latest);
    all_news
}

/// The pods of the Indexed Job, seen as a single worker.
pub struct Shards<'a> {
    pub completed: i32,
    pub state: ShardsState<'a>,
}

pub enum ShardsState<'a> {
    Known(WorkerState),
    /// No shard is running. The state is that of the newest pod that has not started, or that of
    /// the Job if there is no such pod.
    Pending(Option<&'a Pod>),
}

/// Combines the states of the shards. Kubernetes retries a failed shard, so its failure counts only
/// once the Job has finished.
pub fn combine<'a>(job: &Job, pods: &'a [Pod]) -> Shards<'a> {
    let mut oldest_first: Vec<&Pod> = pods.iter().collect();
    oldest_first.sort_by_key(|pod| pod.creation_timestamp());
    let mut succeeded = HashSet::new();
    let mut last_failure = None;
    let mut is_running = false;
    let mut pending_pod = None;
    for pod in oldest_first {
        let shard = pod.annotations().get(INDEX_ANNOTATION);
        let shard = shard.map_or("", String::as_str);
        let failure = match diagnosis::diagnose(job, Some(pod)) {
            WorkerState::Finished(summary) => summary.failure,
            WorkerState::Died(failure) => Some(failure),
            WorkerState::Running => {
                is_running = true;
                continue;
            }
            WorkerState::Starting
            | WorkerState::Blocked(_)
            | WorkerState::SucceededWithoutSummary => {
                pending_pod = Some(pod);
                continue;
            }
        };
        match failure {
            None => {
                succeeded.insert(shard);
            }
            // A Job that fails deletes the pods of its other shards. They are not the cause.
            Some(_) if pod.metadata.deletion_timestamp.is_some() => {}
            Some(failure) => {
                let message = format!(
                    "Shard {shard} failed, so nothing was committed. {}",
                    failure.message
                );
                last_failure = Some(Failure { message, ..failure });
            }
        }
    }

    let wanted = job.spec.as_ref().and_then(|spec| spec.completions);
    let counted_by_job = job.status.as_ref().and_then(|status| status.succeeded);
    let completed = counted_by_job.unwrap_or(0).max(succeeded.len() as i32);
    // A retry of a shard would end at once for the same reason.
    let has_window_closed = last_failure
        .as_ref()
        .is_some_and(|failure| failure.reason == Reason::WindowClosed);
    let is_retrying = pending_pod.is_none() && last_failure.is_some();
    let state = if completed >= wanted.unwrap_or(0) {
        ShardsState::Known(WorkerState::Finished(Summary::default()))
    } else if diagnosis::final_condition(job).is_some() || has_window_closed {
        ShardsState::Known(match last_failure {
            Some(failure) => WorkerState::Died(failure),
            None => diagnosis::diagnose(job, None),
        })
    } else if is_running || is_retrying {
        ShardsState::Known(WorkerState::Running)
    } else {
        ShardsState::Pending(pending_pod)
    };
    Shards { completed, state }
}
