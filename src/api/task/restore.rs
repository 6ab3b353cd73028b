use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::is_default;

/// The options of `restoreFiles`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RestoreFilesSpec {
    /// One run's trash, as its result names it. Without it, whatever the table reaches and lacks comes back, from any
    /// of its trashes.
    #[serde(skip_serializing_if = "is_default")]
    pub trash_location: Option<String>,
}

/// What `restoreFiles` did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct RestoreFilesResult {
    /// Files that came back, or in a dry run would.
    pub restored_files: i64,
    /// The size of those files.
    pub restored_bytes: i64,
    /// Files of the named trash whose place was taken. What is there stays as it is.
    pub present_files: i64,
    /// Files that are wanted, and are neither in their place nor in the trash.
    pub missing_files: i64,
    /// Files that could not be copied back.
    pub failed_files: i64,
}
