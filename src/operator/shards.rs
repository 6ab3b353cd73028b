//! The three Jobs of a run whose copy has shards: plan, copy (Indexed), and verify and publish.

use std::collections::HashSet;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::context::Context;
use super::diagnosis::{self, WorkerState};
use super::launch;
use crate::api::commit::CommitNews;
use crate::api::protocol::{Stage, Summary};
use crate::api::{Failure, MaintenanceRun, MaintenanceRunStatus, ShardStage, Sharding};

const INDEX_ANNOTATION: &str = "batch.kubernetes.io/job-completion-index";

/// What the plan Job reported, on the tasks before the copy.
pub fn earlier(status: &MaintenanceRunStatus) -> Option<Summary> {
    serde_json::from_str(&status.sharding.as_ref()?.handover).ok()
}

/// What the run's current Job does.
pub fn stage(run: &MaintenanceRun) -> Stage {
    let status = run.status.as_ref();
    let plan = status
        .and_then(earlier)
        .and_then(|summary| summary.shard_plan)
        .unwrap_or_default();
    match status
        .and_then(|status| status.sharding.as_ref())
        .map(|sharding| sharding.stage)
    {
        Some(ShardStage::Copy) => Stage::Copy { plan, shard: 0 },
        Some(ShardStage::Publish) => Stage::Publish { plan },
        None if run.spec.sharded_task().is_some() => Stage::Plan,
        None => Stage::Whole,
    }
}

/// Takes in the end of a Job, and returns the whole run's summary unless another Job follows.
pub fn advance(status: &mut MaintenanceRunStatus, summary: Summary) -> Option<Summary> {
    match (&mut status.sharding, &summary) {
        (
            None,
            Summary {
                shard_plan: Some(_),
                ..
            },
        ) => {
            let handover = serde_json::to_string(&summary).unwrap_or_default();
            status.sharding = Some(Sharding {
                stage: ShardStage::Copy,
                completed_shards: 0,
                handover,
            });
            status.tasks = summary.tasks;
        }
        (
            Some(Sharding {
                stage: stage @ ShardStage::Copy,
                ..
            }),
            Summary { failure: None, .. },
        ) => {
            *stage = ShardStage::Publish;
        }
        _ => {
            let earlier = earlier(status).unwrap_or_default();
            let tasks = [earlier.tasks, summary.tasks].concat();
            return Some(Summary {
                tasks,
                failure: summary.failure.or(earlier.failure),
                ..summary
            });
        }
    }
    status.job_name = None;
    None
}

/// The plan Job's news of commits, but for what `latest` supersedes.
pub fn with_earlier_news(
    status: &MaintenanceRunStatus,
    latest: Vec<CommitNews>,
) -> Vec<CommitNews> {
    let mut news = earlier(status).unwrap_or_default().commits;
    news.retain(|old| latest.iter().all(|new| new.id != old.id));
    [news, latest].concat()
}

/// The Indexed Job as one worker, and how many of its shards are done. Kubernetes retries a shard that fails.
pub async fn observe(context: &Context, job: &Job) -> kube::Result<(WorkerState, i32)> {
    let wanted = job
        .spec
        .as_ref()
        .and_then(|spec| spec.completions)
        .unwrap_or_default();
    let ending = diagnosis::job_ending(job);
    let mut pods = launch::pods_of(context, job).await?;
    pods.sort_by_key(Pod::creation_timestamp);
    let (mut done, mut failed, mut is_running, mut waiting) = (HashSet::new(), None, false, None);
    for pod in &pods {
        let shard = pod
            .annotations()
            .get(INDEX_ANNOTATION)
            .map_or("", String::as_str);
        match diagnosis::diagnose(job, Some(pod)) {
            WorkerState::Ended(Summary { failure: None, .. }) => _ = done.insert(shard),
            WorkerState::Ended(Summary {
                failure: Some(failure),
                ..
            })
            | WorkerState::Died(failure) => {
                // A Job that gives up stops its other shards, which is no cause.
                if pod.metadata.deletion_timestamp.is_none() {
                    let message = format!(
                        "Shard {shard} failed, so nothing was published. {}",
                        failure.message
                    );
                    failed = Some(Failure { message, ..failure });
                }
            }
            WorkerState::Running => is_running = true,
            _ => waiting = Some(pod),
        }
    }
    let counted = job
        .status
        .as_ref()
        .and_then(|status| status.succeeded)
        .unwrap_or_default();
    let completed = counted.max(done.len() as i32);
    let state = match (ending, failed) {
        _ if completed >= wanted => WorkerState::Ended(Summary::default()),
        (Some(_), Some(failure)) => WorkerState::Died(failure),
        (Some(_), None) => diagnosis::diagnose(job, None),
        (None, failed) if is_running || (waiting.is_none() && failed.is_some()) => {
            WorkerState::Running
        }
        (None, _) => launch::explain(context, job, waiting).await?,
    };
    Ok((state, completed))
}
