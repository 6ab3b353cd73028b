//! What a Job and its pod say about the worker.

use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::{ContainerState, ContainerStateTerminated, Pod};

use super::job::WORKER_CONTAINER;
use crate::api::protocol::Summary;
use crate::api::{Failure, Reason};

#[derive(Debug, PartialEq)]
pub enum WorkerState {
    Starting,
    /// Kubernetes keeps trying, so this may still pass.
    Blocked(Failure),
    Running,
    Ended(Summary),
    /// It ended without a summary.
    Died(Failure),
    /// The Job succeeded, and its pod was removed before we read the summary.
    SucceededUnread,
}

pub fn worker_state(pod: &Pod) -> Option<&ContainerState> {
    let containers = pod.status.as_ref()?.container_statuses.as_ref()?;
    containers
        .iter()
        .find(|container| container.name == WORKER_CONTAINER)?
        .state
        .as_ref()
}

pub fn pod_has_ended(pod: &Pod) -> bool {
    matches!(
        pod.status
            .as_ref()
            .and_then(|status| status.phase.as_deref()),
        Some("Succeeded" | "Failed")
    )
}

pub fn worker_has_ended(pod: &Pod) -> bool {
    pod_has_ended(pod) || worker_state(pod).is_some_and(|state| state.terminated.is_some())
}

pub fn job_ending(job: &Job) -> Option<&JobCondition> {
    let mut conditions = job.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|condition| {
        matches!(condition.type_.as_str(), "Complete" | "Failed") && condition.status == "True"
    })
}

fn text(message: &Option<String>) -> &str {
    message.as_deref().unwrap_or_default().trim_end_matches('.')
}

/// Names the cause in the API server's refusal of a Job, a pod or a ConfigMap.
pub fn rejection(message: &str) -> Failure {
    if message.contains("exceeded quota") || message.contains("failed quota") {
        return Failure::new(
            Reason::QuotaExceeded,
            format!("{message}. Raise the quota, or change the worker's resources."),
        );
    }
    Failure::new(
        Reason::PodRejected,
        format!("{message}. Check the Catalog's spec.worker and the namespace's policies."),
    )
}

/// Names the cause in the kubelet's account of why a container cannot start.
pub fn start_trouble(message: &str) -> Failure {
    if message.contains("secret \"") && message.contains("not found") {
        return Failure::new(
            Reason::SecretNotFound,
            format!("The pod cannot start: {message}. Create it in this namespace."),
        );
    }
    Failure::new(
        Reason::PodNotStarted,
        format!("The pod cannot start: {message}. Check the Catalog's spec.worker."),
    )
}

/// Looks at the worker's own container, so that a sidecar neither hides its end nor causes one.
pub fn diagnose(job: &Job, pod: Option<&Pod>) -> WorkerState {
    let state = pod.and_then(worker_state);
    if let (Some(pod), Some(ended)) = (pod, state.and_then(|state| state.terminated.as_ref())) {
        let summary = serde_json::from_str(ended.message.as_deref().unwrap_or_default());
        return summary.map_or_else(
            |_| WorkerState::Died(silent_end(pod, ended)),
            WorkerState::Ended,
        );
    }
    if let Some(pod) = pod.filter(|pod| pod_has_ended(pod)) {
        return WorkerState::Died(disruption(pod));
    }
    match job_ending(job) {
        Some(ending) if ending.type_ == "Complete" => return WorkerState::SucceededUnread,
        Some(ending) if ending.reason.as_deref() == Some("DeadlineExceeded") => {
            return WorkerState::Died(Failure::new(
                Reason::TimedOut,
                "The Job passed its deadline. Raise timeout.",
            ));
        }
        Some(_) => {
            let message = "The Job failed, and its pod was removed before it was read. Run again.";
            return WorkerState::Died(Failure::new(Reason::Interrupted, message));
        }
        None if state.is_some_and(|state| state.running.is_some()) => return WorkerState::Running,
        None => {}
    }

    if let Some(waiting) = state.and_then(|state| state.waiting.as_ref()) {
        let (reason, message) = (text(&waiting.reason), text(&waiting.message));
        if reason.contains("Image") {
            let advice = "Check the chart's image and imagePullSecrets";
            return WorkerState::Blocked(Failure::new(
                Reason::ImagePullFailed,
                format!("{message}. {advice}."),
            ));
        }
        if reason.ends_with("Error") {
            return WorkerState::Blocked(start_trouble(message));
        }
    }
    let mut conditions = pod
        .and_then(|pod| pod.status.as_ref()?.conditions.as_ref())
        .into_iter()
        .flatten();
    match conditions.find(|condition| condition.reason.as_deref() == Some("Unschedulable")) {
        Some(condition) => WorkerState::Blocked(Failure::new(
            Reason::Unschedulable,
            format!(
                "{}. Check the worker's resources, nodeSelector and tolerations.",
                text(&condition.message)
            ),
        )),
        None => WorkerState::Starting,
    }
}

fn disruption(pod: &Pod) -> Failure {
    let cause = pod
        .status
        .as_ref()
        .map(|status| text(&status.message))
        .filter(|message| !message.is_empty());
    Failure::new(
        Reason::Interrupted,
        format!(
            "The pod was stopped: {}. Run again.",
            cause.unwrap_or("it was deleted or evicted")
        ),
    )
}

fn silent_end(pod: &Pod, ended: &ContainerStateTerminated) -> Failure {
    let (reason, message) = (text(&ended.reason), text(&ended.message));
    // With a very low limit, the runtime's own start-up is what is killed.
    if reason == "OOMKilled" || message.contains("OOM-killed") {
        let worker = pod
            .spec
            .iter()
            .flat_map(|spec| &spec.containers)
            .find(|container| container.name == WORKER_CONTAINER);
        let limit =
            worker.and_then(|worker| worker.resources.as_ref()?.limits.as_ref()?.get("memory"));
        return Failure::new(
            Reason::OOMKilled,
            format!(
                "The worker ran out of memory (its limit is {}). Raise resources.limits.memory on the policy or run, or in \
             the Catalog's worker.",
                limit.map_or("not set", |limit| &limit.0)
            ),
        );
    }
    let was_evicted = pod
        .status
        .as_ref()
        .is_some_and(|status| status.reason.is_some());
    match reason {
        "StartError" | "ContainerCannotRun" => start_trouble(message),
        _ if was_evicted || pod.metadata.deletion_timestamp.is_some() => disruption(pod),
        _ => Failure::new(
            Reason::WorkerFailed,
            format!(
                "The worker ended with exit code {} and no summary. See: kubectl logs {}",
                ended.exit_code,
                text(&pod.metadata.name)
            ),
        ),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn cause(job_status: Value, pod_status: Value) -> (&'static str, Option<Reason>) {
        let job: Job = serde_json::from_value(json!({"status": job_status})).unwrap();
        let pod: Option<Pod> = (!pod_status.is_null())
            .then(|| serde_json::from_value(json!({"status": pod_status})).unwrap());
        match diagnose(&job, pod.as_ref()) {
            WorkerState::Starting => ("starting", None),
            WorkerState::Running => ("running", None),
            WorkerState::SucceededUnread => ("unread", None),
            WorkerState::Blocked(failure) => ("blocked", Some(failure.reason)),
            WorkerState::Died(failure) => ("ended", Some(failure.reason)),
            WorkerState::Ended(summary) => ("ended", summary.failure.map(|failure| failure.reason)),
        }
    }

    fn with_sidecar(worker: Value) -> Value {
        json!({"containerStatuses": [{"name": "mesh", "state": {"running": {}}}, {"name": "worker", "state": worker}]})
    }

    #[test]
    fn the_workers_own_container_decides() {
        use Reason::*;
        for (state, expected) in [
            (
                json!({"waiting": {"reason": "ContainerCreating"}}),
                ("starting", None),
            ),
            (
                json!({"waiting": {"reason": "ImagePullBackOff"}}),
                ("blocked", Some(ImagePullFailed)),
            ),
            (
                json!({"waiting": {"reason": "CreateContainerConfigError", "message": "secret \"s\" not found"}}),
                ("blocked", Some(SecretNotFound)),
            ),
            (
                json!({"waiting": {"reason": "CreateContainerConfigError", "message": "will run as root"}}),
                ("blocked", Some(PodNotStarted)),
            ),
            (json!({"running": {}}), ("running", None)),
            (
                json!({"terminated": {"exitCode": 0, "message": "{\"tasks\":[]}"}}),
                ("ended", None),
            ),
            (
                json!({"terminated": {"exitCode": 0, "message": "{\"tasks\":["}}),
                ("ended", Some(WorkerFailed)),
            ),
            (
                json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}}),
                ("ended", Some(OOMKilled)),
            ),
        ] {
            assert_eq!(
                cause(json!({}), with_sidecar(state.clone())),
                expected,
                "{state}"
            );
        }
    }

    #[test]
    fn a_lost_pod_still_ends_the_run() {
        let ending = |kind, reason| json!({"conditions": [{"type": kind, "status": "True", "reason": reason}]});
        assert_eq!(cause(json!({}), Value::Null), ("starting", None));
        assert_eq!(
            cause(json!({}), json!({"phase": "Failed", "reason": "Evicted"})),
            ("ended", Some(Reason::Interrupted))
        );
        assert_eq!(cause(ending("Complete", ""), Value::Null), ("unread", None));
        assert_eq!(
            cause(ending("Failed", "DeadlineExceeded"), Value::Null),
            ("ended", Some(Reason::TimedOut))
        );
        assert_eq!(
            cause(ending("Failed", "BackoffLimitExceeded"), Value::Null),
            ("ended", Some(Reason::Interrupted))
        );
    }
}
