use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// `verifyTable` has no options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("properties" = {}))]
#[non_exhaustive]
pub struct VerifyTableSpec {}

/// What `verifyTable` found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct VerifyTableResult {
    /// Files that the table reaches, its older metadata files apart.
    pub checked_files: i64,
    /// Those that are not in the store.
    pub missing_files: i64,
    /// Those whose size is not the recorded one, or that are cut short.
    pub wrong_size_files: i64,
}
