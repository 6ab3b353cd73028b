use std::time::Duration;

use k8s_openapi::api::core::v1::ResourceRequirements;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::{self, SUCCEEDED, Verdict};
use super::task::{Commits, Effects, MAX_TASKS, effects_of};
use super::{LocalRef, ReplicaTarget, RunRecord, Task, TaskResult, is_default, names};
use crate::common::duration;

/// What to do, and to which table. It cannot be changed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "lakewarden.io",
    version = "v1alpha1",
    kind = "MaintenanceRun",
    namespaced,
    status = "MaintenanceRunStatus",
    category = "lakewarden",
    shortname = "lwrun",
    doc = "One run of tasks on one Table, made by a policy or by hand. Deleting it cancels it.",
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
    "message": "a run's spec is immutable: create another run"
}]))]
#[non_exhaustive]
pub struct MaintenanceRunSpec {
    /// The Table to work on.
    pub table_ref: LocalRef,
    /// The tasks, in order. The first failure ends the run.
    #[schemars(length(min = 1, max = MAX_TASKS))]
    pub tasks: Vec<Task>,
    /// Reports what would happen, and writes nothing but that report.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dry_run: bool,
    /// How long the run may take, a pod that never starts included. The default is 2h.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = duration::PATTERN))]
    pub timeout: Option<String>,
    /// The worker's CPU and memory, instead of the Catalog's.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Option<ResourceRequirements>,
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
        let commits = |effects: Effects| match effects.commits {
            Commits::ToOwnTable | Commits::ToReplica(_) => true,
            Commits::Nowhere | Commits::ResendsUnsettled => false,
        };
        !self.dry_run && self.effects().any(commits)
    }

    /// Returns whether a task looks at, and may resend, the unsettled commits of earlier runs.
    pub(crate) fn resolves_commits(&self) -> bool {
        self.effects()
            .any(|effects| effects.commits == Commits::ResendsUnsettled)
    }

    /// Returns the replicas that the run's tasks commit to.
    pub(crate) fn replicas(&self) -> Vec<ReplicaTarget> {
        self.effects().filter_map(Effects::into_replica).collect()
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout
            .as_deref()
            .and_then(|text| duration::parse(text).ok())
            .unwrap_or(Duration::from_hours(2))
    }
}

/// How far the run has come, and what it did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MaintenanceRunStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// Succeeded, Committed, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// When the run got its turn on the Table. The timeout counts from here.
    #[serde(skip_serializing_if = "is_default")]
    pub start_time: Option<Time>,
    /// When the run ended.
    #[serde(skip_serializing_if = "is_default")]
    pub completion_time: Option<Time>,
    /// The run's Job, once it exists. It is never made a second time.
    #[serde(skip_serializing_if = "is_default")]
    pub job_name: Option<String>,
    /// The result of each task that got past its checks, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tasks: Vec<TaskResult>,
    /// Set once a copy with shards has been planned.
    #[serde(skip_serializing_if = "is_default")]
    pub sharding: Option<Sharding>,
}

/// How far a copy with shards has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Sharding {
    /// The Job that follows the plan's: Copy, and then Publish.
    pub stage: ShardStage,
    /// How many shards are done.
    pub completed_shards: i32,
    /// What the plan's Job reported, for the operator's own use.
    pub handover: String,
}

/// A Job of a copy with shards.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum ShardStage {
    /// The Indexed Job that copies the data files.
    Copy,
    /// The Job that verifies and publishes, and does the later tasks.
    Publish,
}

impl MaintenanceRun {
    /// Unfinished, and not yet let through to its Table.
    pub(crate) fn is_waiting(&self) -> bool {
        self.succeeded().is_none()
            && self
                .status
                .as_ref()
                .is_none_or(|status| status.start_time.is_none())
    }

    /// Let through, and unfinished.
    pub(crate) fn is_started(&self) -> bool {
        self.succeeded().is_none() && !self.is_waiting()
    }

    /// `None` until the run has ended.
    pub(crate) fn succeeded(&self) -> Option<bool> {
        condition::holds(&self.status.as_ref()?.conditions, SUCCEEDED)
    }

    /// Says which other policy made this run keep more than its own policy asked for, if one did.
    pub(crate) fn retention_note(&self) -> Option<&String> {
        self.annotations().get(names::RETENTION_ANNOTATION)
    }

    /// Adds the retention note to the message of a run that has ended.
    pub(crate) fn with_retention_note(&self, verdict: &Verdict) -> Verdict {
        let mut verdict = verdict.clone();
        if let Some(note) = self.retention_note().filter(|_| verdict.holds.is_some()) {
            let separator = if verdict.message.ends_with('.') {
                " "
            } else {
                ". "
            };
            verdict.message = format!("{}{separator}{note}", verdict.message);
        }
        verdict
    }

    pub(crate) fn summary(&self) -> Option<&Condition> {
        condition::find(&self.status.as_ref()?.conditions, SUCCEEDED)
    }

    pub(crate) fn record(&self) -> Option<RunRecord> {
        Some(RunRecord {
            name: self.name_any(),
            succeeded: self.succeeded()?,
            reason: self.summary()?.reason.clone(),
            completion_time: self.status.as_ref()?.completion_time.clone()?,
        })
    }
}
