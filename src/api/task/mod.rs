mod expiry;
mod orphans;
mod resolve;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::expiry::{ExpireSnapshotsResult, ExpireSnapshotsSpec};
pub use self::orphans::{DeleteOrphanFilesResult, DeleteOrphanFilesSpec, PrefixMismatchMode};
pub use self::resolve::{ResolveCommitsResult, ResolveCommitsSpec};
use super::is_default;

/// All of a run's results must fit in a termination message.
pub const MAX_TASKS: usize = 10;

/// One task. Exactly one field is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.deleteOrphanFiles), has(self.expireSnapshots), has(self.resolveCommits)].exists_one(set, set)",
    "message": "name exactly one task; for its defaults write deleteOrphanFiles: {}"
}]))]
#[non_exhaustive]
pub struct Task {
    /// Deletes old files that no snapshot reaches.
    #[serde(skip_serializing_if = "is_default")]
    pub delete_orphan_files: Option<DeleteOrphanFilesSpec>,
    /// Removes old snapshots, and then the files that only they reached.
    #[serde(skip_serializing_if = "is_default")]
    pub expire_snapshots: Option<ExpireSnapshotsSpec>,
    /// Settles commits whose state is unknown. The operator starts this by itself.
    #[serde(skip_serializing_if = "is_default")]
    pub resolve_commits: Option<ResolveCommitsSpec>,
}

/// What one task did. Exactly one field is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TaskResult {
    /// The result of deleteOrphanFiles.
    #[serde(skip_serializing_if = "is_default")]
    pub delete_orphan_files: Option<DeleteOrphanFilesResult>,
    /// The result of expireSnapshots.
    #[serde(skip_serializing_if = "is_default")]
    pub expire_snapshots: Option<ExpireSnapshotsResult>,
    /// The result of resolveCommits.
    #[serde(skip_serializing_if = "is_default")]
    pub resolve_commits: Option<ResolveCommitsResult>,
}

impl TaskResult {
    pub(crate) fn report_location(&self) -> Option<&String> {
        let orphans = self.delete_orphan_files.as_ref().map(|result| &result.report_location);
        orphans.or(self.expire_snapshots.as_ref().map(|result| &result.report_location))?.as_ref()
    }

    pub(crate) fn report_location_mut(&mut self) -> Option<&mut Option<String>> {
        let orphans = self.delete_orphan_files.as_mut().map(|result| &mut result.report_location);
        orphans.or(self.expire_snapshots.as_mut().map(|result| &mut result.report_location))
    }

    pub(crate) fn sentence(&self, dry_run: bool) -> String {
        match (&self.delete_orphan_files, &self.expire_snapshots, &self.resolve_commits) {
            (Some(result), ..) => {
                let done = if dry_run { "Dry run: would delete" } else { "Deleted" };
                format!(
                    "{done} {} of {} files ({} bytes).",
                    result.orphan_files, result.listed_files, result.orphan_bytes
                )
            }
            (_, Some(result), _) => {
                let done = if dry_run { "Dry run: would expire" } else { "Expired" };
                let (files, bytes) = (result.expired_files, result.expired_bytes);
                format!("{done} {} snapshots, with {files} files ({bytes} bytes).", result.expired_snapshots)
            }
            (.., result) => {
                let ResolveCommitsResult { succeeded, failed, unknown, abandoned } = result.clone().unwrap_or_default();
                format!("Commits: {succeeded} succeeded, {failed} failed, {unknown} unknown, {abandoned} abandoned.")
            }
        }
    }
}
