//! The `ClusterMaintenancePolicy` resource: one policy for the Tables of many namespaces.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{MaintenancePolicySpec, MaintenancePolicyStatus, is_default, nulls};

/// The fields of a MaintenancePolicy, and the namespaces in which they apply.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "lakewarden.io",
    version = "v1alpha1",
    kind = "ClusterMaintenancePolicy",
    status = "MaintenancePolicyStatus",
    shortname = "lwclusterpolicy",
    doc = "A ClusterMaintenancePolicy is a default policy for the Tables of many namespaces. Each \
           run is created in its Table's namespace, and uses the credentials of that namespace.",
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
    "rule": "has(self.namespaceSelector)",
    "message": "set namespaceSelector; to select every namespace, write namespaceSelector: {}"
}, {
    "rule": "has(self.tableSelector) || has(self.tables)",
    "message": "set tableSelector or tables; to select every Table, write tableSelector: {}"
}]))]
#[non_exhaustive]
pub struct ClusterMaintenancePolicySpec {
    /// Selects namespaces by their labels. It is required, so write `{}` to select all of them. A
    /// null or an empty list in the selector is an error.
    #[serde(
        default,
        deserialize_with = "nulls::selector",
        skip_serializing_if = "is_default"
    )]
    #[schemars(transform = nulls::make_selector_fields_nullable, extend("x-kubernetes-validations" = [{
        "rule": nulls::SELECTOR_RULE,
        "message": "give at least one label or expression; to select every namespace, write \
            namespaceSelector: {}"
    }]))]
    pub namespace_selector: Option<LabelSelector>,
    /// The fields that a MaintenancePolicy has too.
    #[serde(flatten)]
    pub policy: MaintenancePolicySpec,
}
