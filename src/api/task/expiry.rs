use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::is_default;

/// The options of `expireSnapshots`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ExpireSnapshotsSpec {
    /// Snapshots from before this may expire: an age such as 7d, or an RFC 3339 time. The default is the table's
    /// history.expire.max-snapshot-age-ms, or 5d.
    #[serde(skip_serializing_if = "is_default")]
    pub older_than: Option<String>,
    /// How many snapshots each branch keeps, however old. The default is the table's
    /// history.expire.min-snapshots-to-keep, or 1.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub retain_last: Option<i32>,
    /// Lets olderThan and retainLast keep less than the table's properties ask for. A branch's own settings still win.
    #[serde(default, skip_serializing_if = "is_default")]
    pub override_table_retention: bool,
    /// Stops keeping the history since Flink's last commit. Set it once that job will never be restored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_flink_checkpoints: bool,
}

/// What `expireSnapshots` did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct ExpireSnapshotsResult {
    /// Snapshots that were removed from the table.
    pub expired_snapshots: i64,
    /// Branches and tags that were past their age.
    pub removed_refs: i64,
    /// Files that only those snapshots reached.
    pub expired_files: i64,
    /// The size of those files, as the table recorded it.
    pub expired_bytes: i64,
    /// Files that the store confirmed as deleted.
    pub deleted_files: i64,
    /// The size of the deleted files.
    pub deleted_bytes: i64,
    /// Files whose deletion failed.
    pub failed_files: i64,
    /// Unreachable files that were kept. The report says why.
    pub kept_files: i64,
    /// The JSON-lines report, which names the snapshots and has a line for each file.
    #[serde(skip_serializing_if = "is_default")]
    pub report_location: Option<String>,
    /// Why the task did not apply to this table.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Option<String>,
}
