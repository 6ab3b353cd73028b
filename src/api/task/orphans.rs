use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{Failure, KeptByReason, Reason, is_default};
use crate::common::{duration, safeguard};

const DEFAULT_KEEP_FOR: Duration = Duration::from_hours(7 * 24);

/// The options of `deleteOrphanFiles`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DeleteOrphanFilesSpec {
    /// Only files last modified before this go: an age such as 72h, or an RFC 3339 time. The default is 3d, or
    /// a Delta table's own retention.
    #[serde(skip_serializing_if = "is_default")]
    pub older_than: Option<String>,
    /// Keeps at least what the task would keep without olderThan. A run gets this when another policy that selects the
    /// table omits olderThan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_default_retention: bool,
    /// The directory to scan. The default is the table's location.
    #[serde(
        default,
        deserialize_with = "crate::api::nulls::as_empty",
        skip_serializing_if = "is_default"
    )]
    pub location: Option<String>,
    /// What to do with a file that matches a live one but for its scheme or authority: Error (the default) refuses
    /// the run, Ignore keeps the file, Delete deletes it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "String", extend("enum" = ["Error", "Ignore", "Delete", "ERROR", "IGNORE", "DELETE"]))]
    pub prefix_mismatch_mode: PrefixMismatchMode,
    /// Schemes that name the same store. A key may be a comma-separated list. s3a and s3n map to s3 by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub equal_schemes: BTreeMap<String, String>,
    /// Authorities (buckets or hosts) that name the same store. A key may be a comma-separated list.
    #[serde(default, skip_serializing_if = "is_default")]
    pub equal_authorities: BTreeMap<String, String>,
    /// How many delete requests may be in flight. One request to S3 holds up to 1,000 files. The default is 8.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 1024))]
    pub max_concurrent_deletes: Option<i32>,
    /// Globs of files and directories to keep, relative to the table's location or the scanned one. * also matches /.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: Vec<String>,
    /// Orphans are moved to the table's state location, from where restoreFiles can bring them back. By default they
    /// stay for 7d, and superseded metadata files and the files that a Delta log has removed are deleted directly. If
    /// this is set, those are moved too.
    #[serde(skip_serializing_if = "is_default")]
    pub trash: Option<TrashSpec>,
    /// Allows a cutoff under 24 hours old, or inside a Delta table's retention, which can delete the files of a write
    /// or a query in progress.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_short_retention: bool,
    /// Goes on although files of a current snapshot are missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_missing_files: bool,
    /// Allows a location outside the table's own, though never inside another table.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_outside_table: bool,
    /// The UUIDs of dropped tables whose files share the directory and may go.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_table_uuids: Vec<String>,
    /// The run is refused when orphans, metadata apart, exceed 1,000 files and this share of all listed. The default
    /// is 50.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0, max = 100))]
    pub max_delete_percent: Option<i32>,
}

impl DeleteOrphanFilesSpec {
    /// How long orphans stay in the trash. Zero means that there is no trash.
    pub(crate) fn keep_in_trash(&self) -> Result<Duration, Failure> {
        self.trash.as_ref().map_or(
            safeguard!(
                "a scan has a trash by default",
                Ok(DEFAULT_KEEP_FOR),
                Ok(Duration::ZERO)
            ),
            TrashSpec::duration,
        )
    }
}

/// How long deleted files can be brought back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TrashSpec {
    /// The first orphan scan or expiry after this time, such as 7d, deletes them permanently. With 0s, they are deleted
    /// at once.
    #[schemars(regex(pattern = duration::PATTERN))]
    pub keep_for: String,
}

impl TrashSpec {
    /// `keep_for` is a duration such as `7d`.
    pub fn new(keep_for: impl Into<String>) -> Self {
        Self {
            keep_for: keep_for.into(),
        }
    }

    pub(crate) fn duration(&self) -> Result<Duration, Failure> {
        duration::parse(&self.keep_for).map_err(|error| Failure::new(Reason::InvalidSpec, error))
    }
}

/// What to do with a file that matches a live one but for its scheme or authority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PrefixMismatchMode {
    /// Refuse the run.
    #[default]
    #[serde(alias = "ERROR")]
    Error,
    /// Keep the file.
    #[serde(alias = "IGNORE")]
    Ignore,
    /// Delete the file.
    #[serde(alias = "DELETE")]
    Delete,
}

/// What `deleteOrphanFiles` found and did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct DeleteOrphanFilesResult {
    /// Files in the scan, hidden ones apart.
    pub listed_files: i64,
    /// Files that are unreachable, old enough and protected by nothing.
    pub orphan_files: i64,
    /// The size of those files.
    pub orphan_bytes: i64,
    /// In a Delta table, those of them that hold change data. The change feed of their versions goes with them.
    #[serde(skip_serializing_if = "is_default")]
    pub change_data_files: Option<i64>,
    /// Orphans that the store confirmed as deleted, or that went to the trash.
    pub deleted_files: i64,
    /// The size of the deleted files.
    pub deleted_bytes: i64,
    /// Orphans whose deletion failed.
    pub failed_files: i64,
    /// Unreachable files that were kept. The report says why.
    pub kept_files: i64,
    /// The kept files and their size, by the reason for keeping them.
    #[serde(skip_serializing_if = "is_default")]
    pub kept_by_reason: KeptByReason,
    /// The deleted files that were moved to the trash.
    #[serde(skip_serializing_if = "is_default")]
    pub trashed_files: i64,
    /// The size of those files. This space is not freed until the trash is emptied.
    #[serde(skip_serializing_if = "is_default")]
    pub trashed_bytes: i64,
    /// The first orphan scan or expiry after this time deletes those files permanently.
    #[serde(skip_serializing_if = "is_default")]
    pub trash_due_time: Option<Time>,
    /// Files that had been in the trash long enough and were deleted for good, or in a dry run would be.
    pub emptied_files: i64,
    /// Where this run put its orphans, as restoreFiles takes it.
    #[serde(skip_serializing_if = "is_default")]
    pub trash_location: Option<String>,
    /// The report of emptying the trash, if some was due.
    #[serde(skip_serializing_if = "is_default")]
    pub trash_report_location: Option<String>,
    /// The JSON-lines report, which has a line for each unreachable file.
    #[serde(skip_serializing_if = "is_default")]
    pub report_location: Option<String>,
    /// Why the task did not apply to this table.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Option<String>,
}
