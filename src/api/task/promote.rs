use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::is_default;

/// The options of `promoteReplica`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PromoteReplicaSpec {
    /// The name to register the replica under, if the catalog lacks it. The default is the one it was copied to.
    #[serde(skip_serializing_if = "is_default")]
    pub identifier: Option<String>,
}

/// What `promoteReplica` did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct PromoteReplicaResult {
    /// The table's current metadata file.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata_location: Option<String>,
    /// A Delta table's current version.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<i64>,
    /// Whether the catalog lacked the table until now.
    pub registered: bool,
    /// Files that were verified.
    pub checked_files: i64,
}
