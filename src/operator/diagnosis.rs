//! Derives the state of a worker from its Job and its pod.

use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::{ContainerState, ContainerStateTerminated, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::job::WORKER_CONTAINER;
use crate::api::protocol::Summary;
use crate::api::{Failure, Reason};

#[derive(Debug, PartialEq)]
pub enum WorkerState {
    Starting,
    /// The pod cannot start. Kubernetes keeps trying, so it may still start later.
    Blocked(Failure),
    Running,
    /// The worker has exited and left a summary.
    Finished(Summary),
    /// The worker has exited, or its pod is gone, and there is no summary.
    Died(Failure),
    /// The Job succeeded, but its pod was deleted before the operator read the summary.
    SucceededWithoutSummary,
}

/// The causes that Kubernetes reports only in the text of a message.
///
/// Their status codes and reasons are shared with other causes. This is the only place where the
/// operator interprets text. If Kubernetes rewords a message, the cause gets a more general reason.
enum KubernetesCause {
    Quota,
    MissingSecret,
    OutOfMemory,
}

impl KubernetesCause {
    fn is_named_in(&self, message: &str) -> bool {
        match self {
            Self::Quota => message.contains("exceeded quota") || message.contains("failed quota"),
            Self::MissingSecret => message.contains("secret \"") && message.contains("not found"),
            Self::OutOfMemory => message.contains("OOM-killed"),
        }
    }
}

fn worker_container_state(pod: &Pod) -> Option<&ContainerState> {
    let containers = pod.status.as_ref()?.container_statuses.as_ref()?;
    let worker = containers
        .iter()
        .find(|container| container.name == WORKER_CONTAINER)?;
    worker.state.as_ref()
}

pub fn pod_has_ended(pod: &Pod) -> bool {
    let status = pod.status.as_ref();
    let phase = status.and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

pub fn worker_has_ended(pod: &Pod) -> bool {
    pod_has_ended(pod)
        || worker_container_state(pod).is_some_and(|state| state.terminated.is_some())
}

/// Returns true if the worker's termination message is a part of a summary. The kubelet divides
/// 12 KiB among a pod's containers, so with sidecars it can cut a message of the usual size.
pub fn has_cut_summary(pod: &Pod) -> bool {
    let terminated = worker_container_state(pod).and_then(|state| state.terminated.as_ref());
    terminated.is_some_and(|terminated| {
        let has_message = terminated
            .message
            .as_ref()
            .is_some_and(|text| !text.is_empty());
        has_message && matches!(terminated.exit_code, 0 | 1)
    })
}

/// Returns when the worker exited, if it has.
pub fn worker_end_time(pod: &Pod) -> Option<&Time> {
    worker_container_state(pod)?
        .terminated
        .as_ref()?
        .finished_at
        .as_ref()
}

/// Returns the Job's `Complete` or `Failed` condition, or `None` if the Job has not finished.
pub fn final_condition(job: &Job) -> Option<&JobCondition> {
    let mut conditions = job.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|condition| {
        matches!(condition.type_.as_str(), "Complete" | "Failed") && condition.status == "True"
    })
}

/// Returns an optional text without its final period, so that it can be part of a sentence.
fn phrase(text: &Option<String>) -> &str {
    text.as_deref().unwrap_or_default().trim_end_matches('.')
}

/// Returns a failure that clears by itself when other workloads free their resources.
fn lack_of_capacity(reason: Reason, message: String) -> Failure {
    let mut failure = Failure::new(reason, message);
    failure.is_retryable = true;
    failure
}

/// Explains why the API server rejected a Job, a pod or a ConfigMap.
pub fn explain_rejection(message: &str) -> Failure {
    if KubernetesCause::Quota.is_named_in(message) {
        let message = format!("{message}. Raise the quota, or change the worker's resources.");
        return lack_of_capacity(Reason::QuotaExceeded, message);
    }
    let message =
        format!("{message}. Check the Catalog's spec.worker and the namespace's policies.");
    Failure::new(Reason::PodRejected, message)
}

/// Explains why the kubelet cannot start a container.
pub fn explain_start_error(message: &str) -> Failure {
    if KubernetesCause::MissingSecret.is_named_in(message) {
        let message = format!("The pod cannot start: {message}. Create it in this namespace.");
        return Failure::new(Reason::SecretNotFound, message);
    }
    let message = format!("The pod cannot start: {message}. Check the Catalog's spec.worker.");
    Failure::new(Reason::PodNotStarted, message)
}

/// Returns the state of the worker.
///
/// The worker's own container counts before the pod and the Job. A sidecar that keeps running
/// therefore does not hide that the worker has exited, and one that exits does not end the run.
pub fn diagnose(job: &Job, pod: Option<&Pod>) -> WorkerState {
    let container = pod.and_then(worker_container_state);
    if let Some(pod) = pod {
        if let Some(terminated) = container.and_then(|state| state.terminated.as_ref()) {
            return match serde_json::from_str(terminated.message.as_deref().unwrap_or_default()) {
                Ok(summary) => WorkerState::Finished(summary),
                Err(_) => WorkerState::Died(explain_exit_without_summary(pod, terminated)),
            };
        }
        if pod_has_ended(pod) {
            return WorkerState::Died(explain_disruption(pod));
        }
    }
    if let Some(condition) = final_condition(job) {
        return state_of_finished_job(condition);
    }
    if container.is_some_and(|state| state.running.is_some()) {
        return WorkerState::Running;
    }
    pod.and_then(explain_pending_pod)
        .map_or(WorkerState::Starting, WorkerState::Blocked)
}

fn state_of_finished_job(condition: &JobCondition) -> WorkerState {
    if condition.type_ == "Complete" {
        return WorkerState::SucceededWithoutSummary;
    }
    if condition.reason.as_deref() == Some("DeadlineExceeded") {
        let message = "The Job exceeded its deadline. Raise the timeout.";
        return WorkerState::Died(Failure::new(Reason::TimedOut, message));
    }
    let message = "The Job failed, and its pod was deleted before the operator could read the \
                   result. Start another run.";
    WorkerState::Died(Failure::new(Reason::Interrupted, message))
}

fn explain_pending_pod(pod: &Pod) -> Option<Failure> {
    if let Some(waiting) = worker_container_state(pod).and_then(|state| state.waiting.as_ref()) {
        let reason = phrase(&waiting.reason);
        let message = phrase(&waiting.message);
        if reason.contains("Image") {
            let message = format!("{message}. Check the chart's image and imagePullSecrets.");
            return Some(Failure::new(Reason::ImagePullFailed, message));
        }
        if reason.ends_with("Error") {
            return Some(explain_start_error(message));
        }
    }
    let conditions = pod.status.as_ref()?.conditions.as_ref()?;
    let unschedulable = conditions
        .iter()
        .find(|condition| condition.reason.as_deref() == Some("Unschedulable"))?;
    let message = format!(
        "{}. Check the worker's resources, nodeSelector and tolerations.",
        phrase(&unschedulable.message)
    );
    Some(lack_of_capacity(Reason::Unschedulable, message))
}

fn explain_disruption(pod: &Pod) -> Failure {
    let cause = pod
        .status
        .as_ref()
        .map(|status| phrase(&status.message))
        .filter(|message| !message.is_empty())
        .unwrap_or("it was deleted or evicted");
    let message = format!("The pod was stopped: {cause}. Start another run.");
    Failure::new(Reason::Interrupted, message)
}

fn memory_limit(pod: &Pod) -> Option<&str> {
    let mut containers = pod.spec.as_ref()?.containers.iter();
    let worker = containers.find(|container| container.name == WORKER_CONTAINER)?;
    let limit = worker.resources.as_ref()?.limits.as_ref()?.get("memory")?;
    Some(&limit.0)
}

fn explain_exit_without_summary(pod: &Pod, terminated: &ContainerStateTerminated) -> Failure {
    let reason = phrase(&terminated.reason);
    let message = phrase(&terminated.message);
    // With a very low limit, the container runtime is killed before the worker starts. The reason
    // is then a start error.
    if reason == "OOMKilled" || KubernetesCause::OutOfMemory.is_named_in(message) {
        let message = format!(
            "The worker ran out of memory (its limit is {}). Raise resources.limits.memory on the \
             policy or run, or in the Catalog's worker.",
            memory_limit(pod).unwrap_or("not set")
        );
        return Failure::new(Reason::OOMKilled, message);
    }
    if matches!(reason, "StartError" | "ContainerCannotRun") {
        return explain_start_error(message);
    }
    let status = pod.status.as_ref();
    let was_evicted = status.is_some_and(|status| status.reason.is_some());
    if was_evicted || pod.metadata.deletion_timestamp.is_some() {
        return explain_disruption(pod);
    }
    let message = format!(
        "The worker exited with code {} and left no summary. Read its log with: kubectl logs {}",
        terminated.exit_code,
        phrase(&pod.metadata.name)
    );
    Failure::new(Reason::WorkerFailed, message)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn describe(job_status: Value, pod_status: Option<Value>) -> String {
        let job: Job = serde_json::from_value(json!({"status": job_status})).unwrap();
        let pod: Option<Pod> =
            pod_status.map(|status| serde_json::from_value(json!({"status": status})).unwrap());
        match diagnose(&job, pod.as_ref()) {
            WorkerState::Blocked(failure) => format!("Blocked by {}", failure.reason),
            WorkerState::Died(failure) => format!("Died of {}", failure.reason),
            WorkerState::Finished(_) => "Finished".to_owned(),
            state => format!("{state:?}"),
        }
    }

    #[test]
    fn the_workers_own_container_decides_although_a_sidecar_is_running() {
        let waiting = |reason, message| json!({"waiting": {"reason": reason, "message": message}});
        let exited = |message| json!({"terminated": {"exitCode": 0, "message": message}});
        let config_error = "CreateContainerConfigError";
        for (state, expected) in [
            (waiting("ContainerCreating", ""), "Starting"),
            (
                waiting("ImagePullBackOff", ""),
                "Blocked by ImagePullFailed",
            ),
            (
                waiting(config_error, "secret \"s\" not found"),
                "Blocked by SecretNotFound",
            ),
            (
                waiting(config_error, "will run as root"),
                "Blocked by PodNotStarted",
            ),
            (json!({"running": {}}), "Running"),
            (exited(r#"{"tasks":[]}"#), "Finished"),
            (exited(r#"{"tasks":["#), "Died of WorkerFailed"),
            (
                json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}}),
                "Died of OOMKilled",
            ),
        ] {
            let status = json!({"containerStatuses": [
                {"name": "mesh", "state": {"running": {}}},
                {"name": "worker", "state": state},
            ]});
            assert_eq!(describe(json!({}), Some(status)), expected, "{state}");
        }
    }

    #[test]
    fn the_job_decides_when_the_pod_is_gone() {
        assert_eq!(describe(json!({}), None), "Starting");
        let evicted = json!({"phase": "Failed", "reason": "Evicted"});
        assert_eq!(describe(json!({}), Some(evicted)), "Died of Interrupted");
        for (kind, reason, expected) in [
            ("Complete", "", "SucceededWithoutSummary"),
            ("Failed", "DeadlineExceeded", "Died of TimedOut"),
            ("Failed", "BackoffLimitExceeded", "Died of Interrupted"),
        ] {
            let condition = json!({"type": kind, "status": "True", "reason": reason});
            assert_eq!(describe(json!({"conditions": [condition]}), None), expected);
        }
    }

    #[test]
    fn a_full_quota_is_retryable_but_another_rejection_is_not() {
        assert!(explain_rejection("pods \"p\" is forbidden: exceeded quota: q").is_retryable);
        assert!(!explain_rejection("serviceaccount \"a\" not found").is_retryable);
    }
}
