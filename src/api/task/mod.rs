mod copy;
mod expiry;
mod inventory;
mod kept;
mod orphans;
mod promote;
mod resolve;
mod restore;
mod row_tracking;
mod verify;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::copy::{
    CopyTableResult, CopyTableSpec, MAX_PREFIXES, MAX_SHARDS, OnDiverged, PrefixPair,
    RewriteTablePathResult, RewriteTablePathSpec, Verification,
};
pub use self::expiry::{ExpireSnapshotsResult, ExpireSnapshotsSpec};
pub use self::inventory::{InventoryLevel, UpdateInventoryResult, UpdateInventorySpec};
pub use self::kept::{KeptByReason, KeptFiles};
pub use self::orphans::{
    DeleteOrphanFilesResult, DeleteOrphanFilesSpec, PrefixMismatchMode, TrashSpec,
};
pub use self::promote::{PromoteReplicaResult, PromoteReplicaSpec};
pub use self::resolve::{ResolveCommitsResult, ResolveCommitsSpec};
pub use self::restore::{RestoreFilesResult, RestoreFilesSpec};
pub use self::row_tracking::{EnableRowTrackingResult, EnableRowTrackingSpec};
pub use self::verify::{VerifyTableResult, VerifyTableSpec};
use super::is_default;

/// All of a run's results must fit in a termination message.
pub const MAX_TASKS: usize = 10;

/// One task. Exactly one field is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.deleteOrphanFiles), has(self.expireSnapshots), has(self.resolveCommits), has(self.rewriteTablePath), \
        has(self.copyTable), has(self.verifyTable), has(self.promoteReplica), has(self.restoreFiles), \
             has(self.enableRowTracking), has(self.updateInventory)].exists_one(set, set)",
    "message": "name exactly one task; for its defaults write deleteOrphanFiles: {}"
}]))]
#[non_exhaustive]
pub struct Task {
    /// Deletes old files that no snapshot reaches. For Delta, it is a full VACUUM.
    #[serde(skip_serializing_if = "is_default")]
    pub delete_orphan_files: Option<DeleteOrphanFilesSpec>,
    /// Removes old snapshots, and then the files that only they reached.
    #[serde(skip_serializing_if = "is_default")]
    pub expire_snapshots: Option<ExpireSnapshotsSpec>,
    /// Settles commits whose state is unknown. The operator starts this by itself.
    #[serde(skip_serializing_if = "is_default")]
    pub resolve_commits: Option<ResolveCommitsSpec>,
    /// Stages the metadata for other prefixes, and lists the files to copy there.
    #[serde(skip_serializing_if = "is_default")]
    pub rewrite_table_path: Option<RewriteTablePathSpec>,
    /// Copies what a replica lacks, verifies it, and publishes it.
    #[serde(skip_serializing_if = "is_default")]
    pub copy_table: Option<CopyTableSpec>,
    /// Checks that everything the table reaches is there at its recorded size.
    #[serde(skip_serializing_if = "is_default")]
    pub verify_table: Option<VerifyTableSpec>,
    /// Makes a replica a table of its own.
    #[serde(skip_serializing_if = "is_default")]
    pub promote_replica: Option<PromoteReplicaSpec>,
    /// Brings files back from the trash. It never overwrites.
    #[serde(skip_serializing_if = "is_default")]
    pub restore_files: Option<RestoreFilesSpec>,
    /// Gives each row of a Delta table an id, without rewriting a data file.
    #[serde(skip_serializing_if = "is_default")]
    pub enable_row_tracking: Option<EnableRowTrackingSpec>,
    /// Records the table's current files and their statistics in the Catalog's inventory.
    #[serde(skip_serializing_if = "is_default")]
    pub update_inventory: Option<UpdateInventorySpec>,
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
    /// The result of rewriteTablePath.
    #[serde(skip_serializing_if = "is_default")]
    pub rewrite_table_path: Option<RewriteTablePathResult>,
    /// The result of copyTable.
    #[serde(skip_serializing_if = "is_default")]
    pub copy_table: Option<CopyTableResult>,
    /// The result of verifyTable.
    #[serde(skip_serializing_if = "is_default")]
    pub verify_table: Option<VerifyTableResult>,
    /// The result of promoteReplica.
    #[serde(skip_serializing_if = "is_default")]
    pub promote_replica: Option<PromoteReplicaResult>,
    /// The result of restoreFiles.
    #[serde(skip_serializing_if = "is_default")]
    pub restore_files: Option<RestoreFilesResult>,
    /// The result of enableRowTracking.
    #[serde(skip_serializing_if = "is_default")]
    pub enable_row_tracking: Option<EnableRowTrackingResult>,
    /// The result of updateInventory.
    #[serde(skip_serializing_if = "is_default")]
    pub update_inventory: Option<UpdateInventoryResult>,
}

impl TaskResult {
    /// Holds the place of a task that the pause kept from starting.
    pub(crate) fn paused(task: &Task) -> Self {
        let skipped = || Some("Deletion is paused.".to_owned());
        let orphans = DeleteOrphanFilesResult {
            skipped: skipped(),
            ..Default::default()
        };
        let expiry = ExpireSnapshotsResult {
            skipped: skipped(),
            ..Default::default()
        };
        Self {
            delete_orphan_files: task.delete_orphan_files.is_some().then_some(orphans),
            expire_snapshots: task.expire_snapshots.is_some().then_some(expiry),
            ..Default::default()
        }
    }

    pub(crate) fn report_location(&self) -> Option<&String> {
        let orphans = self
            .delete_orphan_files
            .as_ref()
            .map(|result| &result.report_location);
        let expiry = self
            .expire_snapshots
            .as_ref()
            .map(|result| &result.report_location);
        orphans
            .or(expiry)
            .or(self
                .copy_table
                .as_ref()
                .map(|result| &result.report_location))?
            .as_ref()
    }

    /// The fields that may be long, the least needed first.
    pub(crate) fn texts_mut(&mut self) -> Vec<&mut Option<String>> {
        let mut texts = Vec::new();
        if let Some(result) = &mut self.delete_orphan_files {
            texts.extend([
                &mut result.trash_report_location,
                &mut result.report_location,
                &mut result.trash_location,
            ]);
        }
        if let Some(result) = &mut self.expire_snapshots {
            texts.extend([
                &mut result.trash_report_location,
                &mut result.report_location,
                &mut result.trash_location,
            ]);
        }
        texts.extend(
            self.promote_replica
                .iter_mut()
                .map(|result| &mut result.metadata_location),
        );
        texts.extend(
            self.enable_row_tracking
                .iter_mut()
                .map(|result| &mut result.protocol),
        );
        if let Some(result) = &mut self.rewrite_table_path {
            texts.extend([
                &mut result.staging_location,
                &mut result.file_list_location,
                &mut result.latest_version,
            ]);
        }
        if let Some(result) = &mut self.copy_table {
            texts.extend([
                &mut result.report_location,
                &mut result.metadata_location,
                &mut result.source_version,
            ]);
            texts.push(&mut result.time_travel_warning);
        }
        texts
    }

    /// Removes `keptByReason`, which the report repeats. Returns false if there was none.
    pub(crate) fn give_up_reasons(&mut self) -> bool {
        let reasons = [
            self.delete_orphan_files
                .as_mut()
                .map(|result| &mut result.kept_by_reason),
            self.expire_snapshots
                .as_mut()
                .map(|result| &mut result.kept_by_reason),
            self.copy_table
                .as_mut()
                .map(|result| &mut result.kept_by_reason),
        ];
        reasons
            .into_iter()
            .flatten()
            .any(|reasons| !std::mem::take(reasons).is_empty())
    }

    /// Removes the details that the reports repeat. Returns false if there were none.
    pub(crate) fn give_up_detail(&mut self) -> bool {
        let before = self.clone();
        if let Some(result) = &mut self.delete_orphan_files {
            result.change_data_files = None;
            result.trashed_files = 0;
            result.trashed_bytes = 0;
            result.trash_due_time = None;
        }
        if let Some(result) = &mut self.expire_snapshots {
            result.trashed_files = 0;
            result.trashed_bytes = 0;
            result.trash_due_time = None;
            result.emptied_files = 0;
            result.retention_extended_by.clear();
            result.snapshots_kept_for_writers = 0;
            result.snapshots_kept_for_publishing = 0;
            result.unreadable_manifests = 0;
        }
        *self != before
    }

    pub(crate) fn skipped(&self) -> Option<&String> {
        let reasons = [
            self.delete_orphan_files
                .as_ref()
                .map(|result| &result.skipped),
            self.expire_snapshots.as_ref().map(|result| &result.skipped),
            self.rewrite_table_path
                .as_ref()
                .map(|result| &result.skipped),
            self.enable_row_tracking
                .as_ref()
                .map(|result| &result.skipped),
        ];
        reasons.into_iter().flatten().next()?.as_ref()
    }

    pub(crate) fn sentence(&self, dry_run: bool) -> String {
        let verb = |done: &str, to_do: &str| {
            if dry_run {
                format!("Dry run: would {to_do}")
            } else {
                done.to_owned()
            }
        };
        let emptied_sentence = |files: i64| {
            if files == 0 {
                String::new()
            } else {
                format!(
                    " {} {files} files from the trash.",
                    verb("Emptied", "empty")
                )
            }
        };
        if let Some(why) = self.skipped() {
            format!("Skipped: {why}")
        } else if let Some(result) = &self.delete_orphan_files {
            let DeleteOrphanFilesResult {
                orphan_files,
                listed_files,
                orphan_bytes,
                emptied_files,
                ..
            } = result;
            let is_all_trashed =
                result.trashed_files > 0 && result.trashed_files == result.deleted_files;
            let done = verb(if is_all_trashed { "Trashed" } else { "Deleted" }, "delete");
            let changes = result
                .change_data_files
                .filter(|files| *files > 0)
                .map(|files| format!(" {files} of them hold change data."));
            format!(
                "{done} {orphan_files} of {listed_files} files ({orphan_bytes} bytes).{}{}{}",
                changes.unwrap_or_default(),
                trash_sentence(result.trashed_bytes, result.trash_due_time.as_ref()),
                emptied_sentence(*emptied_files)
            )
        } else if let Some(EnableRowTrackingResult {
            backfilled_files,
            protocol,
            ..
        }) = &self.enable_row_tracking
        {
            let moved = protocol.as_ref().map(|protocol| {
                format!(
                    " {} the protocol to {protocol}, which locks out older writers.",
                    verb("Moved", "move")
                )
            });
            format!(
                "{} row ids to {backfilled_files} files.{}",
                verb("Gave", "give"),
                moved.unwrap_or_default()
            )
        } else if let Some(RestoreFilesResult {
            restored_files,
            restored_bytes,
            ..
        }) = self.restore_files
        {
            format!(
                "{} {restored_files} files ({restored_bytes} bytes).",
                verb("Restored", "restore")
            )
        } else if let Some(result) = &self.expire_snapshots {
            let ExpireSnapshotsResult {
                expired_snapshots,
                expired_files,
                expired_bytes,
                ..
            } = result;
            format!(
                "{} {expired_snapshots} snapshots, with {expired_files} files ({expired_bytes} bytes).{}{}",
                verb("Expired", "expire"),
                trash_sentence(result.trashed_bytes, result.trash_due_time.as_ref()),
                emptied_sentence(result.emptied_files)
            )
        } else if let Some(RewriteTablePathResult {
            listed_files,
            staged_files,
            ..
        }) = self.rewrite_table_path
        {
            format!(
                "{} {staged_files} of {listed_files} files to copy.",
                verb("Staged", "stage")
            )
        } else if let Some(CopyTableResult {
            copied_files,
            copied_bytes,
            ..
        }) = self.copy_table
        {
            format!(
                "{} {copied_files} files ({copied_bytes} bytes).",
                verb("Copied", "copy")
            )
        } else if let Some(UpdateInventoryResult {
            overwritten_units,
            deleted_units,
        }) = self.update_inventory
        {
            let (wrote, deleted) = (
                verb("Wrote", "write"),
                if dry_run { "delete" } else { "deleted" },
            );
            format!(
                "{wrote} {overwritten_units} units of the inventory, and {deleted} {deleted_units}."
            )
        } else if let Some(VerifyTableResult { checked_files, .. }) = self.verify_table {
            format!("Checked {checked_files} files.")
        } else if let Some(PromoteReplicaResult { checked_files, .. }) = self.promote_replica {
            format!(
                "{} the replica, of {checked_files} verified files.",
                verb("Promoted", "promote")
            )
        } else {
            let ResolveCommitsResult {
                succeeded,
                failed,
                unknown,
                abandoned,
            } = self.resolve_commits.clone().unwrap_or_default();
            format!(
                "Commits: {succeeded} succeeded, {failed} failed, {unknown} unknown, {abandoned} abandoned."
            )
        }
    }
}

/// Starts with a space, or is empty if nothing was moved to the trash.
fn trash_sentence(bytes: i64, due_time: Option<&Time>) -> String {
    due_time
        .map(|Time(due)| format!(" The trash keeps {bytes} bytes until {due}."))
        .unwrap_or_default()
}
