use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::is_default;

/// The options of `enableRowTracking`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EnableRowTrackingSpec {
    /// How many files one commit of the backfill gives ids to. The default is 10000.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 100_000))]
    pub max_files_per_commit: Option<i32>,
}

/// What `enableRowTracking` did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct EnableRowTrackingResult {
    /// Files that were given ids.
    pub backfilled_files: i64,
    /// The highest id that the table has given, or -1 if it has given none.
    pub row_id_high_water_mark: i64,
    /// The protocol that the table moved to, if it had to. Writers that do not know all of it are locked out.
    #[serde(skip_serializing_if = "is_default")]
    pub protocol: Option<String>,
    /// The table's version, once row tracking is enabled in it.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<i64>,
    /// Why the task did not apply to this table.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Option<String>,
}
