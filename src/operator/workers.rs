//! Reads the Jobs, pods and Events that show the state of a worker.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{ListParams, LogParams};
use kube::{Resource, ResourceExt};

use super::context::Context;
use super::diagnosis::{self, WorkerState};
use super::job::WORKER_CONTAINER;
use super::resources::{age_seconds, is_owned_by};
use crate::api::condition;
use crate::api::protocol::Summary;

/// The Job controller gets this long to create a pod before the Job's Events are read.
const JOB_GRACE_SECONDS: i64 = 1;
/// The kubelet's warnings about a younger pod are usually caused by its own cache, and clear soon.
const KUBELET_GRACE_SECONDS: i64 = 15;
/// The summary is the last line of standard output, but lines of standard error can follow it.
const SUMMARY_TAIL_LINES: i64 = 20;

/// Returns the owner's Job with this name.
///
/// If the Job is not in the cache, this asks the API server, because the cache lags and does not
/// hold the finished Jobs of runs.
pub async fn find_job(
    context: &Context,
    owner: &impl Resource,
    name: &str,
) -> kube::Result<Option<Arc<Job>>> {
    let job = match context.cache.jobs.get(owner, name) {
        None => context.api::<Job>(owner).get_opt(name).await?.map(Arc::new),
        cached => cached,
    };
    Ok(job.filter(|job| is_owned_by(job.as_ref(), owner)))
}

/// Returns the pod of a Job that has only one.
///
/// The cache holds no finished pod, and the watch on pods may lag behind the watch on Jobs. In both
/// cases this asks the API server, so that the worker's summary is not missed.
pub async fn find_pod(context: &Context, job: &Job) -> kube::Result<Option<Arc<Pod>>> {
    if let Some(pod) = context.cache.pod_of(job)
        && (diagnosis::final_condition(job).is_none() || diagnosis::worker_has_ended(&pod))
    {
        return Ok(Some(pod));
    }
    let pods = list_pods(context, job).await?;
    Ok(pods.into_iter().next().map(Arc::new))
}

/// Asks the API server for all pods of the Job.
pub async fn list_pods(context: &Context, job: &Job) -> kube::Result<Vec<Pod>> {
    let selector = format!("batch.kubernetes.io/job-name={}", job.name_any());
    let parameters = ListParams::default().labels(&selector);
    let mut pods = context.api::<Pod>(job).list(&parameters).await?.items;
    pods.retain(|pod| is_owned_by(pod, job));
    Ok(pods)
}

/// Returns the state of the worker. If it is slow to start, this looks for the cause in Events.
pub async fn read_state(
    context: &Context,
    job: &Job,
    pod: Option<&Pod>,
) -> kube::Result<WorkerState> {
    let state = diagnosis::diagnose(job, pod);
    if matches!(state, WorkerState::Died(_))
        && let Some(pod) = pod.filter(|pod| diagnosis::has_cut_summary(pod))
        && let Some(summary) = read_summary_from_log(context, pod).await?
    {
        return Ok(WorkerState::Finished(summary));
    }
    if state != WorkerState::Starting {
        return Ok(state);
    }
    let now = condition::now();
    let failure = match pod {
        None if age_seconds(job, &now) > JOB_GRACE_SECONDS => {
            let message = latest_warning(context, job).await?;
            message.as_deref().map(diagnosis::explain_rejection)
        }
        Some(pod) if age_seconds(pod, &now) > KUBELET_GRACE_SECONDS => {
            let message = latest_warning(context, pod).await?;
            message.as_deref().map(diagnosis::explain_start_error)
        }
        _ => None,
    };
    Ok(failure.map_or(state, WorkerState::Blocked))
}

async fn read_summary_from_log(context: &Context, pod: &Pod) -> kube::Result<Option<Summary>> {
    #[derive(serde::Deserialize)]
    struct SummaryLine {
        summary: Summary,
    }
    let parameters = LogParams {
        container: Some(WORKER_CONTAINER.to_owned()),
        tail_lines: Some(SUMMARY_TAIL_LINES),
        ..Default::default()
    };
    let log = match context
        .api::<Pod>(pod)
        .logs(&pod.name_any(), &parameters)
        .await
    {
        // The node or the pod is gone, and the log with it.
        Err(kube::Error::Api(_)) => return Ok(None),
        log => log?,
    };
    let line = log
        .lines()
        .rev()
        .find_map(|line| serde_json::from_str::<SummaryLine>(line).ok());
    // The status has room for no more than a termination message holds.
    let message = line.and_then(|line| line.summary.to_termination_message().ok());
    Ok(message.and_then(|message| serde_json::from_str(&message).ok()))
}

async fn latest_warning(context: &Context, object: &impl Resource) -> kube::Result<Option<String>> {
    let uid = object.meta().uid.as_deref().unwrap_or_default();
    let selector = format!("involvedObject.uid={uid},type=Warning,reason!=FailedScheduling");
    let parameters = ListParams::default().fields(&selector);
    let events = context.api::<Event>(object).list(&parameters).await?;
    let latest = events
        .into_iter()
        .max_by_key(|event| event.last_timestamp.clone());
    Ok(latest.and_then(|event| event.message))
}
