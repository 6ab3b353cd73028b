//! The `MaintenanceRun` resource: one execution of a list of tasks on one table.

use std::time::Duration;

use k8s_openapi::api::core::v1::ResourceRequirements;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::{self, ConditionState, SUCCEEDED};
use super::task::{Commits, Effects, MAX_TASKS, effects_of};
use super::{
    API_VERSION, LocalRef, PolicyKind, PolicyRef, ReplicaTarget, RunCause, RunRecord, Task,
    TaskResult, is_default, names,
};
use crate::common::duration;

const DEFAULT_TIMEOUT: Duration = Duration::from_hours(2);

/// The tasks to run, and the table to run them on. The spec cannot be changed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "lakewarden.io",
    version = "v1alpha1",
    kind = "MaintenanceRun",
    namespaced,
    status = "MaintenanceRunStatus",
    category = "lakewarden",
    shortname = "lwrun",
    doc = "A MaintenanceRun executes a list of tasks once, on one Table. Its spec cannot be \
           changed, and deleting the run cancels it.",
    printcolumn(name = "Table", type_ = "string", json_path = ".spec.tableRef.name"),
    printcolumn(
        name = "Succeeded",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Succeeded\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Succeeded\")].reason"
    ),
    printcolumn(name = "Dry Run", type_ = "boolean", json_path = ".spec.dryRun"),
    printcolumn(
        name = "Completed",
        type_ = "date",
        json_path = ".status.completionTime"
    ),
    printcolumn(
        name = "Trigger",
        type_ = "string",
        json_path = ".spec.cause.trigger",
        priority = "1"
    ),
    printcolumn(
        name = "User",
        type_ = "string",
        json_path = ".spec.cause.user",
        priority = "1"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Succeeded\")].message",
        priority = "1"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self == oldSelf",
    "message": "a run's spec is immutable; create a new run instead"
}]))]
#[non_exhaustive]
pub struct MaintenanceRunSpec {
    /// The Table on which the tasks run.
    pub table_ref: LocalRef,
    /// The tasks to execute, in order. Each entry names exactly one task. The first task that fails
    /// ends the run.
    #[schemars(length(min = 1, max = MAX_TASKS))]
    pub tasks: Vec<Task>,
    /// If this is true, the run only reports what it would do. It changes nothing, and writes
    /// nothing into the table's directory. The default is false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dry_run: bool,
    /// How long the run may take, counted from `status.startTime`. This includes the time that it
    /// waits for a pod that does not start. Before it starts, the run waits up to this long for a
    /// missing Table or Catalog, or for a survey. The default is `2h`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = duration::PATTERN))]
    pub timeout: Option<String>,
    /// The time at which the tasks stop at a safe point, and the run ends with `WindowClosed`. A
    /// policy sets it from its `window`.
    #[serde(skip_serializing_if = "is_default")]
    pub window_end: Option<Time>,
    /// The CPU and memory of the worker. This replaces the Catalog's `worker.resources`.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Option<ResourceRequirements>,
    /// What caused the run. The operator and the kubectl plugin set it, and each report repeats it.
    #[serde(skip_serializing_if = "is_default")]
    pub cause: Option<RunCause>,
    /// If this is set, the operator deletes the run this many seconds after it has ended, but not
    /// while its commit is unknown or it is the latest copy to a replica. By default, a run that you
    /// create stays until you delete it.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub ttl_seconds_after_finished: Option<i32>,
}

impl MaintenanceRunSpec {
    /// Returns the effects of each task in a real run. It does not consider `dry_run`.
    pub(crate) fn effects(&self) -> impl Iterator<Item = Effects> {
        effects_of(&self.tasks)
    }

    /// Returns the index of the task that has shards, and their number. A dry run has no shards.
    pub(crate) fn sharded_task(&self) -> Option<(usize, usize)> {
        if self.dry_run {
            return None;
        }
        self.tasks
            .iter()
            .enumerate()
            .find_map(|(index, task)| Some((index, task.spec()?.effects().shards?)))
    }

    /// Returns whether the run may send a commit of its own, to its table or to a replica.
    pub(crate) fn may_commit(&self) -> bool {
        !self.dry_run && self.effects().any(|effects| effects.makes_commits())
    }

    /// Returns whether a task inspects, and may resend, the unsettled commits of earlier runs.
    pub(crate) fn resolves_commits(&self) -> bool {
        self.effects()
            .any(|effects| effects.commits == Commits::ResendsUnsettled)
    }

    /// Returns whether the run only lists Lakewarden's own records. Such a run does not wait for the
    /// runs that work on its Table, and is not a part of the Table's history.
    pub(crate) fn is_listing(&self) -> bool {
        self.tasks.iter().all(Task::is_listing)
    }

    /// Returns the replicas that the run's tasks commit to.
    pub(crate) fn replicas(&self) -> Vec<ReplicaTarget> {
        self.effects().filter_map(Effects::into_replica).collect()
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout
            .as_deref()
            .and_then(|text| duration::parse(text).ok())
            .unwrap_or(DEFAULT_TIMEOUT)
    }
}

/// The run's progress and its results.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MaintenanceRunStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// The conditions `Succeeded`, `Committed`, `Reconciling` and `Stalled`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// The time when the run left the queue. The timeout counts from this time.
    #[serde(skip_serializing_if = "is_default")]
    pub start_time: Option<Time>,
    /// The time when the run ended.
    #[serde(skip_serializing_if = "is_default")]
    pub completion_time: Option<Time>,
    /// The name of the run's Job, once it exists. The operator never creates that Job a second
    /// time.
    #[serde(skip_serializing_if = "is_default")]
    pub job_name: Option<String>,
    /// The result of each task that passed its safety checks, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tasks: Vec<TaskResult>,
    /// The progress of a task that has `shards`. It is set once that task has been planned.
    #[serde(skip_serializing_if = "is_default")]
    pub sharding: Option<Sharding>,
    /// Whether the run failed for a cause that may pass, so that a policy's `retries` apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retryable: bool,
    /// With `runWhen: Needed`, the Table's `versionHash` at which every task is done. It is absent
    /// if a commit during the run may have given a task more work.
    #[serde(skip_serializing_if = "is_default")]
    pub version_hash: Option<String>,
    /// The earliest `nextDueTime` of the tasks of a successful run. It is at most 30 days ahead.
    #[serde(skip_serializing_if = "is_default")]
    pub next_due_time: Option<Time>,
    /// Whether the Table's status has recorded this run of a policy, and its Jobs have ended. The
    /// operator then keeps only a summary of the run in memory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recorded: bool,
}

/// The progress of a task that has shards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Sharding {
    /// The current stage after planning, which is `Copy` and then `Publish`.
    pub stage: ShardStage,
    /// The number of shards that have finished.
    pub completed_shards: i32,
    /// The result of the plan Job. It is for the operator's internal use.
    pub handover: String,
}

/// A stage of a task that has shards.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum ShardStage {
    /// An Indexed Job copies or rewrites the data files.
    Copy,
    /// A Job publishes the replica or commits the compaction, and then runs the remaining
    /// tasks.
    Publish,
}

impl MaintenanceRun {
    /// Returns whether the run is still queued: it has neither started nor finished.
    pub(crate) fn is_waiting(&self) -> bool {
        self.succeeded().is_none()
            && self
                .status
                .as_ref()
                .is_none_or(|status| status.start_time.is_none())
    }

    /// Returns whether the run has started, and has not finished.
    pub(crate) fn is_started(&self) -> bool {
        self.succeeded().is_none() && !self.is_waiting()
    }

    /// Returns whether the run succeeded, or `None` if it has not finished.
    pub(crate) fn succeeded(&self) -> Option<bool> {
        condition::holds(&self.status.as_ref()?.conditions, SUCCEEDED)
    }

    /// Returns the policy that created the run, if one did.
    pub(crate) fn policy(&self) -> Option<PolicyRef<'_>> {
        let owners = self.owner_references().iter();
        let mut ours = owners.filter(|owner| owner.api_version == API_VERSION);
        ours.find_map(|owner| {
            let kind = serde_json::from_value(owner.kind.as_str().into()).ok()?;
            let name = &owner.name;
            Some(PolicyRef { kind, name })
        })
    }

    /// Returns the policy whose tasks the run has. Unlike [`Self::policy`], it may not own the run,
    /// because the kubectl plugin can create a run from a policy.
    pub(crate) fn policy_of_tasks(&self) -> Option<PolicyRef<'_>> {
        self.policy().or_else(|| {
            let name = self.spec.cause.as_ref()?.policy.as_ref()?;
            let kind = PolicyKind::MaintenancePolicy;
            Some(PolicyRef { kind, name })
        })
    }

    /// Returns whether the run has failed, and its policy is going to try again.
    pub(crate) fn will_be_retried(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.retryable)
            && self
                .annotations()
                .contains_key(names::RETRIES_LEFT_ANNOTATION)
    }

    /// Returns the note that names the other policy which extended this run's retention, if any
    /// did.
    pub(crate) fn retention_note(&self) -> Option<&String> {
        self.annotations().get(names::RETENTION_ANNOTATION)
    }

    /// Adds the retention note to the message of a run that has ended.
    pub(crate) fn with_retention_note(&self, condition_state: &ConditionState) -> ConditionState {
        let mut condition_state = condition_state.clone();
        if condition_state.holds.is_some()
            && let Some(note) = self.retention_note()
        {
            let separator = if condition_state.message.ends_with('.') {
                " "
            } else {
                ". "
            };
            condition_state.message = format!("{}{separator}{note}", condition_state.message);
        }
        condition_state
    }

    /// Returns the run's `Succeeded` condition.
    pub(crate) fn succeeded_condition(&self) -> Option<&Condition> {
        condition::find(&self.status.as_ref()?.conditions, SUCCEEDED)
    }

    /// Returns the record that the Table keeps of this run, or `None` if the run has not finished.
    pub(crate) fn record(&self) -> Option<RunRecord> {
        Some(RunRecord {
            name: self.name_any(),
            succeeded: self.succeeded()?,
            reason: self.succeeded_condition()?.reason.clone(),
            completion_time: self.status.as_ref()?.completion_time.clone()?,
            retryable: self.status.as_ref()?.retryable,
            policy: self.policy_of_tasks().map(|policy| policy.to_string()),
        })
    }
}
