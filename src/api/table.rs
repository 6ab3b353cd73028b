use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::{self, ROW_TRACKING};
use super::{
    CommitTable, LocalRef, ReplicaOrigin, ReplicaStatus, RowTrackingStatus, RunRecord, TableFormat,
    UnsettledCommit, is_default,
};

/// Which table this is.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "lakewarden.io",
    version = "v1alpha1",
    kind = "Table",
    namespaced,
    status = "TableStatus",
    category = "lakewarden",
    shortname = "lwtable",
    doc = "An existing table that policies select by its labels. Deleting this resource deletes no data.",
    printcolumn(name = "Identifier", type_ = "string", json_path = ".spec.identifier"),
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
        name = "Committed",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Committed\")].status"
    ),
    printcolumn(
        name = "Replicated",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Replicated\")].status"
    ),
    printcolumn(
        name = "Last Run",
        type_ = "string",
        json_path = ".status.lastRun.reason"
    ),
    printcolumn(
        name = "Last Success",
        type_ = "date",
        json_path = ".status.lastSuccessTime"
    ),
    printcolumn(
        name = "Location",
        type_ = "string",
        json_path = ".status.location",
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
    "rule": "has(self.identifier) != has(self.location)",
    "message": "set exactly one of identifier and location"
}]))]
#[non_exhaustive]
pub struct TableSpec {
    /// The Catalog that knows the table and holds its credentials.
    pub catalog_ref: LocalRef,
    /// The table's name in the catalog, such as sales.orders.
    #[serde(skip_serializing_if = "is_default")]
    pub identifier: Option<String>,
    /// The directory of a Delta table or of one in Hadoop's layout, or one *.metadata.json file, which is only read.
    #[serde(skip_serializing_if = "is_default")]
    pub location: Option<String>,
    /// The table's format. The default is Iceberg.
    #[serde(default, skip_serializing_if = "is_default")]
    pub format: TableFormat,
}

/// What surveys and runs found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TableStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// Ready, Committed, Replicated, RowTracking, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// What the last survey read.
    #[serde(flatten)]
    pub facts: TableFacts,
    /// Up to 20 tables that keep or reference files in the same places as this one. Their files are never deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared_with: Vec<String>,
    /// The run that ended last.
    #[serde(skip_serializing_if = "is_default")]
    pub last_run: Option<RunRecord>,
    /// When a run that was not a dry run last succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub last_success_time: Option<Time>,
    /// Each policy's latest run here. It outlives the runs themselves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policies: Vec<PolicyRecord>,
    /// The replicas that copyTable keeps of this table.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Vec<ReplicaStatus>,
    /// The commits whose outcome is not known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unsettled_commits: Vec<UnsettledCommit>,
    /// The running run that may commit. If it ends without a word, it becomes an unsettled commit.
    #[serde(skip_serializing_if = "is_default")]
    pub committing_run: Option<UnsettledCommit>,
    /// The survey that first missed this discovered table. It gets no runs, and goes if another survey misses it.
    #[serde(skip_serializing_if = "is_default")]
    pub missed_by_survey: Option<String>,
}

/// What a survey read from a table's metadata.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TableFacts {
    /// The table's base location.
    #[serde(skip_serializing_if = "is_default")]
    pub location: Option<String>,
    /// The table's UUID.
    #[serde(skip_serializing_if = "is_default")]
    pub uuid: Option<String>,
    /// An Iceberg table's format version.
    #[serde(skip_serializing_if = "is_default")]
    pub format_version: Option<i32>,
    /// The current snapshot at the last survey.
    #[serde(skip_serializing_if = "is_default")]
    pub current_snapshot_id: Option<String>,
    /// The number of snapshots at the last survey.
    #[serde(skip_serializing_if = "is_default")]
    pub snapshots: Option<i64>,
    /// A Delta table's version.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<i64>,
    /// Whether its rows have ids.
    #[serde(skip_serializing_if = "is_default")]
    pub row_tracking: Option<RowTrackingStatus>,
    /// When the table had last been committed to, at the last survey.
    #[serde(skip_serializing_if = "is_default")]
    pub last_update_time: Option<Time>,
    /// Set if this table is, or was, a replica.
    #[serde(skip_serializing_if = "is_default")]
    pub replica_of: Option<ReplicaOrigin>,
}

/// One policy's work on a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PolicyRecord {
    /// The MaintenancePolicy's name.
    pub name: String,
    /// The run that it made last. Deleting that run does not make it again.
    pub latest_run_name: String,
    /// When it made that run.
    pub latest_run_time: Time,
    /// Its run that ended last.
    #[serde(skip_serializing_if = "is_default")]
    pub last_run: Option<RunRecord>,
    /// When one of its runs last succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub last_success_time: Option<Time>,
}

impl Table {
    pub(crate) fn is_missing(&self) -> bool {
        self.status
            .as_ref()
            .is_some_and(|status| status.missed_by_survey.is_some())
    }

    pub(crate) fn open_commits(&self) -> impl Iterator<Item = &UnsettledCommit> {
        self.status
            .iter()
            .flat_map(|status| &status.unsettled_commits)
            .filter(|known| known.can_land)
    }

    pub(crate) fn policy_record(&self, policy: &str) -> Option<&PolicyRecord> {
        self.status
            .as_ref()?
            .policies
            .iter()
            .find(|record| record.name == policy)
    }
}

impl TableStatus {
    /// Sets the `RowTracking` condition from the facts, once there are any.
    pub(crate) fn show_row_tracking(&mut self, generation: Option<i64>, now: &Time) {
        if let Some(tracking) = &self.facts.row_tracking {
            condition::set(
                &mut self.conditions,
                ROW_TRACKING,
                &tracking.verdict(),
                generation,
                now,
            );
        }
    }
}

impl CommitTable {
    pub(crate) fn of(table: &Table) -> Self {
        let TableSpec {
            catalog_ref,
            identifier,
            location,
            format,
            ..
        } = table.spec.clone();
        // Until the edited spec has been surveyed, the status describes the table that the spec named before.
        let surveyed = table.status.as_ref().filter(|status| {
            condition::find(&status.conditions, condition::READY).is_some_and(|ready| {
                ready.status == "True" && ready.observed_generation == table.metadata.generation
            })
        });
        let uuid = surveyed.and_then(|status| status.facts.uuid.clone());
        Self {
            catalog_ref,
            identifier,
            location,
            format,
            uuid,
        }
    }

    pub(crate) fn is_named_by(&self, spec: &TableSpec) -> bool {
        self.catalog_ref == spec.catalog_ref
            && self.identifier == spec.identifier
            && self.location == spec.location
            && self.format == spec.format
    }

    pub(crate) fn spec(&self) -> TableSpec {
        let Self {
            catalog_ref,
            identifier,
            location,
            format,
            ..
        } = self.clone();
        TableSpec {
            catalog_ref,
            identifier,
            location,
            format,
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.identifier
            .as_ref()
            .or(self.location.as_ref())
            .map_or("", String::as_str)
    }
}
