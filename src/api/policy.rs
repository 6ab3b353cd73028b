use k8s_openapi::api::core::v1::ResourceRequirements;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::task::MAX_TASKS;
use super::{Task, is_default, nulls};
use crate::common::duration;

/// Which tasks run on which Tables, and when.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "lakewarden.io",
    version = "v1alpha1",
    kind = "MaintenancePolicy",
    namespaced,
    status = "MaintenancePolicyStatus",
    category = "lakewarden",
    shortname = "lwpolicy",
    doc = "Makes a MaintenanceRun for each Table that it selects, on a schedule or on request.",
    printcolumn(name = "Schedule", type_ = "string", json_path = ".spec.schedule"),
    printcolumn(
        name = "Tables",
        type_ = "integer",
        json_path = ".status.selectedTables"
    ),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(
        name = "Degraded",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Degraded\")].status"
    ),
    printcolumn(
        name = "Last Success",
        type_ = "date",
        json_path = ".status.lastSuccessTime"
    ),
    printcolumn(
        name = "Next",
        type_ = "string",
        json_path = ".status.nextScheduleTime",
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
    "rule": "has(self.tableSelector) || has(self.tables)",
    "message": "set tableSelector or tables; for every Table in the namespace write tableSelector: {}"
}]))]
#[non_exhaustive]
pub struct MaintenancePolicySpec {
    /// Selects Tables in this namespace by their labels. To select all of them, write {}.
    #[serde(
        default,
        deserialize_with = "nulls::selector",
        skip_serializing_if = "is_default"
    )]
    #[schemars(transform = nulls::store_in_selector, extend("x-kubernetes-validations" = [{
        "rule": "(!has(self.matchLabels) && !has(self.matchExpressions)) || \
            (has(self.matchLabels) && size(self.matchLabels) > 0) || \
            (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
        "message": "give at least one label or expression; for every Table write tableSelector: {}"
    }]))]
    pub table_selector: Option<LabelSelector>,
    /// Selects Tables by globs on their identifier (or their location), besides the labels.
    #[serde(
        default,
        deserialize_with = "nulls::as_empty",
        skip_serializing_if = "is_default"
    )]
    pub tables: Option<TableGlobs>,
    /// A cron schedule, as a CronJob reads it. Without one the policy runs only on request.
    #[serde(skip_serializing_if = "is_default")]
    pub schedule: Option<String>,
    /// The schedule's IANA time zone, such as Europe/Warsaw. The default is UTC.
    #[serde(skip_serializing_if = "is_default")]
    pub time_zone: Option<String>,
    /// Starts no new run, scheduled or requested. Runs that exist go on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// A tick that the operator finds later than this is skipped. Without it the latest missed tick runs.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub starting_deadline_seconds: Option<i64>,
    /// Delays each table's scheduled run by a stable amount up to this.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = duration::PATTERN))]
    pub jitter: Option<String>,
    /// How many of this policy's runs may be unfinished at once. The default is 4.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub max_concurrent_runs: Option<i32>,
    /// How many successful runs are kept for each table. The default is 3.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub successful_runs_history_limit: Option<i32>,
    /// How many failed runs are kept for each table. The default is 1.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub failed_runs_history_limit: Option<i32>,
    /// The tasks of each run, in order. The first failure ends the run.
    #[schemars(length(min = 1, max = MAX_TASKS))]
    pub tasks: Vec<Task>,
    /// Makes every run a dry run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dry_run: bool,
    /// How long each run may take, a pod that never starts included. The default is 2h.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = duration::PATTERN))]
    pub timeout: Option<String>,
    /// Each worker's CPU and memory, instead of the Catalog's.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Option<ResourceRequirements>,
}

/// Globs on table identifiers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.include) || (has(self.exclude) && size(self.exclude) > 0)",
    "message": "give at least one glob in include or exclude; for every Table write tableSelector: {}"
}]))]
#[non_exhaustive]
pub struct TableGlobs {
    /// When set, a table must match one of these, such as sales.*.
    #[serde(
        default,
        deserialize_with = "nulls::as_empty",
        skip_serializing_if = "is_default"
    )]
    #[schemars(length(min = 1))]
    pub include: Option<Vec<String>>,
    /// A table that matches one of these is left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: Vec<String>,
}

/// What the policy has started, and how that went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MaintenancePolicyStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// Ready, Degraded, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// How many Tables the policy selects.
    #[serde(default)]
    pub selected_tables: i64,
    /// How many of them failed their last run.
    #[serde(default)]
    pub failing_tables: i64,
    /// How many of the policy's runs are unfinished.
    #[serde(default)]
    pub active_runs: i64,
    /// How many selected Tables are still to get their run in the open round.
    #[serde(default)]
    pub waiting_tables: i64,
    /// How many selected Tables have gone three ticks of the schedule without a run that succeeded.
    #[serde(default)]
    pub stale_tables: i64,
    /// The latest tick that was acted on or skipped.
    #[serde(skip_serializing_if = "is_default")]
    pub last_schedule_time: Option<Time>,
    /// The next tick.
    #[serde(skip_serializing_if = "is_default")]
    pub next_schedule_time: Option<Time>,
    /// When one of the policy's runs last succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub last_success_time: Option<Time>,
    /// The value of the annotation lakewarden.io/requestedAt that was acted on last.
    #[serde(skip_serializing_if = "is_default")]
    pub last_handled_requested_at: Option<String>,
    /// The tick or request for which some Tables may still lack a run.
    #[serde(skip_serializing_if = "is_default")]
    pub round: Option<Round>,
}

/// One tick or request, which gives each selected Table one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Round {
    /// Part of each run's name.
    pub id: String,
    /// The tick, or when the request was seen.
    pub time: Time,
    /// Whether a request began it. Jitter does not delay a request.
    pub requested: bool,
}
