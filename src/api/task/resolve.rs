use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::is_default;

/// The options of `resolveCommits`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ResolveCommitsSpec {
    /// The ids of commits to write off if they are still unknown: a last resort, since they then block nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub abandon: Vec<String>,
}

/// Where the commits that `resolveCommits` looked at now stand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct ResolveCommitsResult {
    /// Commits that landed.
    pub succeeded: i64,
    /// Commits that did not land, and never will.
    pub failed: i64,
    /// Commits that are still unknown.
    pub unknown: i64,
    /// Commits that were written off.
    pub abandoned: i64,
}
