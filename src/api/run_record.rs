//! The record that a Table keeps of a finished run, which outlives the run.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A run that ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunRecord {
    /// The MaintenanceRun's name.
    pub name: String,
    /// Whether it succeeded.
    pub succeeded: bool,
    /// The reason of its Succeeded condition.
    pub reason: String,
    /// When it ended.
    pub completion_time: Time,
}
