use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{LocalRef, is_default};

pub const MAX_SHARDS: i32 = 100;
pub const MAX_PREFIXES: usize = 32;

/// Paths under the source go under the target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PrefixPair {
    /// A directory of the source. It matches literally, at a /.
    pub source: String,
    /// The directory that takes its place.
    pub target: String,
}

impl PrefixPair {
    /// Both are absolute locations.
    pub fn new(source: impl Into<String>, target: impl Into<String>) -> Self {
        Self {
            source: source.into(),
            target: target.into(),
        }
    }
}

/// The options of `rewriteTablePath`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RewriteTablePathSpec {
    /// Where each path goes. The longest source that matches wins.
    #[schemars(length(min = 1, max = MAX_PREFIXES))]
    pub prefixes: Vec<PrefixPair>,
    /// The name of the last metadata file that the target already has. Without it, the whole table is listed.
    #[serde(skip_serializing_if = "is_default")]
    pub start_version: Option<String>,
    /// The name of the last metadata file to rewrite. The default is the current one.
    #[serde(skip_serializing_if = "is_default")]
    pub end_version: Option<String>,
    /// Where the rewritten files and the file list go. The default is a new folder in the metadata directory.
    #[serde(skip_serializing_if = "is_default")]
    pub staging_location: Option<String>,
}

/// What `rewriteTablePath` staged, or in a dry run would stage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct RewriteTablePathResult {
    /// The name of the metadata file to register once the list has been copied, and the next run's startVersion.
    #[serde(skip_serializing_if = "is_default")]
    pub latest_version: Option<String>,
    /// Where the rewritten files are.
    #[serde(skip_serializing_if = "is_default")]
    pub staging_location: Option<String>,
    /// The CSV file with a source,target line for each file to copy.
    #[serde(skip_serializing_if = "is_default")]
    pub file_list_location: Option<String>,
    /// The lines of that list.
    pub listed_files: i64,
    /// Those of them that are rewritten files.
    pub staged_files: i64,
    /// Why the task did not apply to this table.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Option<String>,
}

/// The options of `copyTable`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CopyTableSpec {
    /// Where each path goes. The longest source that matches wins.
    #[schemars(length(min = 1, max = MAX_PREFIXES))]
    pub prefixes: Vec<PrefixPair>,
    /// The Catalog that holds the replica and its credentials. The default is the Table's own.
    #[serde(skip_serializing_if = "is_default")]
    pub target_catalog_ref: Option<LocalRef>,
    /// The replica's name in that catalog. The default is the source's.
    #[serde(skip_serializing_if = "is_default")]
    pub target_identifier: Option<String>,
    /// The name of the metadata file to copy, or the number of a Delta version. The default is the current one.
    #[serde(skip_serializing_if = "is_default")]
    pub end_version: Option<String>,
    /// How new files are checked before they are published: by Size (the default), or by Content too, which reads
    /// both copies.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "String", extend("enum" = ["Size", "Content"]))]
    pub verify: Verification,
    /// Deletes the files that the replica no longer reaches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prune: bool,
    /// Lets prune also delete files that were copied to places outside the replica's locations and write paths.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_outside_table: bool,
    /// What to do with a target that someone else has written: Refuse (the default), or Replace its state with the
    /// source's. A promoted replica, or a table with another UUID, is never replaced.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "String", extend("enum" = ["Refuse", "Replace"]))]
    pub on_diverged: OnDiverged,
    /// Takes over a target that another tool has seeded with the source's files. Each data file that is already there
    /// is compared with the source's, and the copy is refused if one differs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt_existing_files: bool,
    /// On a cluster, how many pods share the data files. The default is 1. One task of a run may have more.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = MAX_SHARDS))]
    pub shards: Option<i32>,
}

impl CopyTableSpec {
    /// `None` for a copy in one pod.
    pub(crate) fn shard_count(&self) -> Option<usize> {
        usize::try_from(self.shards?)
            .ok()
            .filter(|shards| *shards > 1)
    }
}

/// How new files are checked before they are published.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Verification {
    /// Each is there, at the size that the table records.
    #[default]
    Size,
    /// Each is also read back and compared.
    Content,
}

/// What to do with a target that someone else has written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum OnDiverged {
    /// Change nothing.
    #[default]
    Refuse,
    /// Publish the source's state over it, if it has the source's UUID.
    Replace,
}

/// What `copyTable` did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct CopyTableResult {
    /// The replica's metadata file, once it holds the version that was copied.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata_location: Option<String>,
    /// A Delta replica's version, once it holds the one that was copied.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<i64>,
    /// The name of the source's metadata file, or the number of its Delta version, that was copied.
    #[serde(skip_serializing_if = "is_default")]
    pub source_version: Option<String>,
    /// When the source committed that version.
    #[serde(skip_serializing_if = "is_default")]
    pub source_update_time: Option<Time>,
    /// Set if time travel by timestamp in a Delta replica can give other rows than in the source. It names the remedy.
    #[serde(skip_serializing_if = "is_default")]
    pub time_travel_warning: Option<String>,
    /// Files that were copied or rewritten to the target.
    pub copied_files: i64,
    /// The size of those files.
    pub copied_bytes: i64,
    /// Files that prune deleted.
    pub pruned_files: i64,
    /// The files that prune kept and their size, by the reason for keeping them.
    #[serde(skip_serializing_if = "is_default")]
    pub kept_by_reason: super::KeptByReason,
    /// The JSON-lines report of prune.
    #[serde(skip_serializing_if = "is_default")]
    pub report_location: Option<String>,
}

impl CopyTableResult {
    pub(crate) fn is_published(&self) -> bool {
        self.metadata_location.is_some() || self.version.is_some()
    }
}
