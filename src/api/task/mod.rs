//! The tasks that a run can name.
//!
//! [`Task`] is the form that manifests use: a struct with one optional field for each task. This file
//! converts it to the enum [`TaskSpec`]. Every conversion and match here and in [`result`] is
//! exhaustive, so the compiler points out each place that a new task needs. Everything else about a
//! task is in its own file.

mod branch;
mod checkpoint;
mod compaction;
mod copy;
mod demote;
mod effects;
mod expiry;
mod file_selection;
mod inventory;
mod kept;
mod list_trash;
mod manifests;
mod orphans;
mod promote;
mod read_report;
mod resolve;
mod restore;
mod result;
mod rewrite;
mod row_tracking;
mod shards;
mod sort_by;
mod traits;
mod trash;
mod verify;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::checkpoint::{CheckpointLogResult, CheckpointLogSpec};
pub use self::compaction::{
    RewriteDataFilesResult, RewriteDataFilesSettings, RewriteDataFilesSpec, RewriteStrategy,
    RewriteVerification, SkippedFiles,
};
pub use self::copy::{CopyTableResult, CopyTableSettings, CopyTableSpec, OnDiverged, Verification};
pub use self::demote::{DemoteTableResult, DemoteTableSpec};
pub use self::effects::{Commits, Deletes, Effects, Purpose};
pub use self::expiry::{ExpireSnapshotsResult, ExpireSnapshotsSettings, ExpireSnapshotsSpec};
pub use self::file_selection::{FileSelection, FileSelector, OUTCOMES};
pub use self::inventory::{InventoryLevel, UpdateInventoryResult, UpdateInventorySpec};
pub use self::kept::{KeptByReason, KeptFiles};
pub use self::list_trash::{ListTrashResult, ListTrashSpec};
pub use self::manifests::{RewriteManifestsResult, RewriteManifestsSettings, RewriteManifestsSpec};
pub use self::orphans::{
    DeleteOrphanFilesResult, DeleteOrphanFilesSettings, DeleteOrphanFilesSpec, PrefixMismatchMode,
};
pub use self::promote::{PromoteReplicaResult, PromoteReplicaSettings, PromoteReplicaSpec};
pub use self::read_report::{ReadReportResult, ReadReportSettings, ReadReportSpec};
pub use self::resolve::{ResolveCommitsResult, ResolveCommitsSpec};
pub use self::restore::{RestoreFilesResult, RestoreFilesSettings, RestoreFilesSpec};
pub use self::result::{TaskOutput, TaskResult};
pub use self::rewrite::{RewriteTablePathResult, RewriteTablePathSettings, RewriteTablePathSpec};
pub use self::row_tracking::{
    EnableRowTrackingResult, EnableRowTrackingSettings, EnableRowTrackingSpec,
};
pub use self::sort_by::SortKey;
pub use self::traits::{Amounts, Detail, Output, Row, Spec, Tense};
pub use self::trash::TrashSpec;
pub use self::verify::{VerifyTableResult, VerifyTableSpec};
use super::problems::Problems;
use super::{TableFormat, is_default};

/// The most tasks in one run. All of a run's results must fit in a termination message.
pub const MAX_TASKS: usize = 10;

const EXACTLY_ONE_ADVICE: &str =
    "name exactly one task; for its defaults write deleteOrphanFiles: {}";

/// One task. Exactly one field is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": Task::exactly_one_rule(),
    "message": EXACTLY_ONE_ADVICE
}]))]
#[non_exhaustive]
pub struct Task {
    /// Deletes old files that no snapshot references. On a Delta table, this is a full VACUUM.
    #[serde(skip_serializing_if = "is_default")]
    pub delete_orphan_files: Option<DeleteOrphanFilesSpec>,
    /// Removes old snapshots of an Iceberg table, and deletes the files that only they referenced.
    #[serde(skip_serializing_if = "is_default")]
    pub expire_snapshots: Option<ExpireSnapshotsSpec>,
    /// Finds the outcome of commits whose status is unknown. The operator runs this task
    /// automatically.
    #[serde(skip_serializing_if = "is_default")]
    pub resolve_commits: Option<ResolveCommitsSpec>,
    /// Stages an Iceberg table's metadata with rewritten paths, and lists the files that another
    /// tool must copy.
    #[serde(skip_serializing_if = "is_default")]
    pub rewrite_table_path: Option<RewriteTablePathSpec>,
    /// Copies the files that a replica lacks, verifies the replica, and publishes it.
    #[serde(skip_serializing_if = "is_default")]
    pub copy_table: Option<CopyTableSpec>,
    /// Checks that every file that the table references exists and has its recorded size.
    #[serde(skip_serializing_if = "is_default")]
    pub verify_table: Option<VerifyTableSpec>,
    /// Turns a replica into an independent table.
    #[serde(skip_serializing_if = "is_default")]
    pub promote_replica: Option<PromoteReplicaSpec>,
    /// Turns a table into a replica, so that a copy can continue its history.
    #[serde(skip_serializing_if = "is_default")]
    pub demote_table: Option<DemoteTableSpec>,
    /// Restores files from the trash. It never overwrites a file.
    #[serde(skip_serializing_if = "is_default")]
    pub restore_files: Option<RestoreFilesSpec>,
    /// Gives each row of a Delta table an id, without rewriting any data file.
    #[serde(skip_serializing_if = "is_default")]
    pub enable_row_tracking: Option<EnableRowTrackingSpec>,
    /// Records the table's current files and their statistics in the Catalog's inventory.
    #[serde(skip_serializing_if = "is_default")]
    pub update_inventory: Option<UpdateInventorySpec>,
    /// Compacts data files, and applies their deletes. On a Delta table, this is OPTIMIZE.
    #[serde(skip_serializing_if = "is_default")]
    pub rewrite_data_files: Option<RewriteDataFilesSpec>,
    /// Regroups the entries of an Iceberg table's manifests by partition.
    #[serde(skip_serializing_if = "is_default")]
    pub rewrite_manifests: Option<RewriteManifestsSpec>,
    /// Writes a checkpoint of a Delta table if one is due, and deletes its expired log files.
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint_log: Option<CheckpointLogSpec>,
    /// Lists the content of a run's reports in the worker's log. It changes nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub read_report: Option<ReadReportSpec>,
    /// Lists the content of the table's trash in the worker's log. It changes nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub list_trash: Option<ListTrashSpec>,
}

/// The task that a [`Task`] names.
#[derive(Clone, Copy)]
pub enum TaskSpec<'a> {
    DeleteOrphanFiles(&'a DeleteOrphanFilesSpec),
    ExpireSnapshots(&'a ExpireSnapshotsSpec),
    ResolveCommits(&'a ResolveCommitsSpec),
    RewriteTablePath(&'a RewriteTablePathSpec),
    CopyTable(&'a CopyTableSpec),
    VerifyTable(&'a VerifyTableSpec),
    PromoteReplica(&'a PromoteReplicaSpec),
    DemoteTable(&'a DemoteTableSpec),
    RestoreFiles(&'a RestoreFilesSpec),
    EnableRowTracking(&'a EnableRowTrackingSpec),
    UpdateInventory(&'a UpdateInventorySpec),
    RewriteDataFiles(&'a RewriteDataFilesSpec),
    RewriteManifests(&'a RewriteManifestsSpec),
    CheckpointLog(&'a CheckpointLogSpec),
    ReadReport(&'a ReadReportSpec),
    ListTrash(&'a ListTrashSpec),
}

/// One field of a [`Task`], which may or may not be set.
struct TaskField<'a> {
    name: &'static str,
    spec: Option<TaskSpec<'a>>,
    /// Returns the effects that the task has with its default options.
    default_effects: fn() -> Effects,
}

impl<'a> TaskField<'a> {
    fn new<S: Spec + Default>(value: &'a Option<S>, variant: fn(&'a S) -> TaskSpec<'a>) -> Self {
        Self {
            name: S::NAME,
            spec: value.as_ref().map(variant),
            default_effects: || S::default().effects(),
        }
    }
}

impl Task {
    fn fields(&self) -> Vec<TaskField<'_>> {
        let Self {
            delete_orphan_files,
            expire_snapshots,
            resolve_commits,
            rewrite_table_path,
            copy_table,
            verify_table,
            promote_replica,
            demote_table,
            restore_files,
            enable_row_tracking,
            update_inventory,
            rewrite_data_files,
            rewrite_manifests,
            checkpoint_log,
            read_report,
            list_trash,
        } = self;
        vec![
            TaskField::new(delete_orphan_files, TaskSpec::DeleteOrphanFiles),
            TaskField::new(expire_snapshots, TaskSpec::ExpireSnapshots),
            TaskField::new(resolve_commits, TaskSpec::ResolveCommits),
            TaskField::new(rewrite_table_path, TaskSpec::RewriteTablePath),
            TaskField::new(copy_table, TaskSpec::CopyTable),
            TaskField::new(verify_table, TaskSpec::VerifyTable),
            TaskField::new(promote_replica, TaskSpec::PromoteReplica),
            TaskField::new(demote_table, TaskSpec::DemoteTable),
            TaskField::new(restore_files, TaskSpec::RestoreFiles),
            TaskField::new(enable_row_tracking, TaskSpec::EnableRowTracking),
            TaskField::new(update_inventory, TaskSpec::UpdateInventory),
            TaskField::new(rewrite_data_files, TaskSpec::RewriteDataFiles),
            TaskField::new(rewrite_manifests, TaskSpec::RewriteManifests),
            TaskField::new(checkpoint_log, TaskSpec::CheckpointLog),
            TaskField::new(read_report, TaskSpec::ReadReport),
            TaskField::new(list_trash, TaskSpec::ListTrash),
        ]
    }

    /// Returns the CEL rule with which the API server requires exactly one field.
    fn exactly_one_rule() -> String {
        let tests: Vec<String> = Self::default()
            .fields()
            .iter()
            .map(|field| format!("has(self.{})", field.name))
            .collect();
        format!("[{}].exists_one(set, set)", tests.join(", "))
    }

    /// Returns the spec of each field that is set. A valid task has exactly one.
    pub(crate) fn specs(&self) -> impl Iterator<Item = TaskSpec<'_>> {
        self.fields().into_iter().filter_map(|field| field.spec)
    }

    /// Returns the one task that is named, or `None` if there are none or several.
    pub(crate) fn spec(&self) -> Option<TaskSpec<'_>> {
        let mut specs = self.specs();
        let first = specs.next()?;
        specs.next().is_none().then_some(first)
    }

    /// Returns the field name of the task, such as `expireSnapshots`.
    pub(crate) fn name(&self) -> Option<&'static str> {
        let mut fields = self.fields().into_iter();
        fields.find_map(|field| field.spec.map(|_| field.name))
    }

    /// Returns whether the task only lists Lakewarden's own records.
    pub(crate) fn is_listing(&self) -> bool {
        self.specs()
            .any(|spec| spec.effects().purpose == Purpose::Listing)
    }

    /// Records the problems of this task, which is at `path` in its resource.
    pub(crate) fn validate(&self, path: &str, problems: &mut Problems) {
        problems.require(self.spec().is_some(), path, EXACTLY_ONE_ADVICE);
        for TaskField { name, spec, .. } in self.fields() {
            if let Some(spec) = spec {
                problems.add_nested(&format!("{path}.{name}"), spec.problems());
            }
        }
    }
}

/// Returns whether the task with this name frees space or compacts a table of this format.
pub fn is_maintenance(task: &str, format: TableFormat) -> bool {
    let unset = Task::default();
    let mut fields = unset.fields().into_iter();
    fields.any(|field| field.name == task && (field.default_effects)().maintains(format))
}

/// Returns the effects of each of `tasks`, in order.
pub fn effects_of(tasks: &[Task]) -> impl Iterator<Item = Effects> {
    tasks.iter().flat_map(Task::specs).map(TaskSpec::effects)
}

impl TaskSpec<'_> {
    pub fn effects(self) -> Effects {
        match self {
            Self::DeleteOrphanFiles(spec) => spec.effects(),
            Self::ExpireSnapshots(spec) => spec.effects(),
            Self::ResolveCommits(spec) => spec.effects(),
            Self::RewriteTablePath(spec) => spec.effects(),
            Self::CopyTable(spec) => spec.effects(),
            Self::VerifyTable(spec) => spec.effects(),
            Self::PromoteReplica(spec) => spec.effects(),
            Self::DemoteTable(spec) => spec.effects(),
            Self::RestoreFiles(spec) => spec.effects(),
            Self::EnableRowTracking(spec) => spec.effects(),
            Self::UpdateInventory(spec) => spec.effects(),
            Self::RewriteDataFiles(spec) => spec.effects(),
            Self::RewriteManifests(spec) => spec.effects(),
            Self::CheckpointLog(spec) => spec.effects(),
            Self::ReadReport(spec) => spec.effects(),
            Self::ListTrash(spec) => spec.effects(),
        }
    }

    /// Returns whether a commit of the task `later` can give this task more work. If it is not
    /// known to be harmless, it can.
    pub fn gets_work_from(self, later: TaskSpec<'_>) -> bool {
        !matches!(
            (self, later),
            (
                Self::RewriteDataFiles(_),
                TaskSpec::RewriteManifests(_) | TaskSpec::ExpireSnapshots(_)
            ) | (Self::RewriteManifests(_), TaskSpec::ExpireSnapshots(_))
        )
    }

    fn problems(self) -> Problems {
        fn of(spec: &impl Spec) -> Problems {
            let mut problems = Problems::default();
            spec.parse(&mut problems);
            problems
        }
        match self {
            Self::DeleteOrphanFiles(spec) => of(spec),
            Self::ExpireSnapshots(spec) => of(spec),
            Self::ResolveCommits(spec) => of(spec),
            Self::RewriteTablePath(spec) => of(spec),
            Self::CopyTable(spec) => of(spec),
            Self::VerifyTable(spec) => of(spec),
            Self::PromoteReplica(spec) => of(spec),
            Self::DemoteTable(spec) => of(spec),
            Self::RestoreFiles(spec) => of(spec),
            Self::EnableRowTracking(spec) => of(spec),
            Self::UpdateInventory(spec) => of(spec),
            Self::RewriteDataFiles(spec) => of(spec),
            Self::RewriteManifests(spec) => of(spec),
            Self::CheckpointLog(spec) => of(spec),
            Self::ReadReport(spec) => of(spec),
            Self::ListTrash(spec) => of(spec),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_task_maintains_only_the_formats_that_it_does_not_skip() {
        let maintaining = |format| {
            let unset = Task::default();
            let names = unset.fields().into_iter().map(|field| field.name);
            let names: Vec<_> = names.filter(|name| is_maintenance(name, format)).collect();
            names.join(" ")
        };
        assert_eq!(
            maintaining(TableFormat::Iceberg),
            "deleteOrphanFiles expireSnapshots rewriteDataFiles rewriteManifests"
        );
        assert_eq!(
            maintaining(TableFormat::Delta),
            "deleteOrphanFiles rewriteDataFiles checkpointLog"
        );
    }

    #[test]
    fn each_name_is_the_serialised_name_of_its_field_and_of_its_result() {
        for TaskField { name, .. } in Task::default().fields() {
            let task: Task = serde_json::from_value(json!({name: {"prefixes": []}})).unwrap();
            let fields = task.fields();
            let set: Vec<_> = fields.iter().filter(|field| field.spec.is_some()).collect();
            assert_eq!(set.len(), 1, "{name}");
            assert_eq!(set[0].name, name);

            let result: TaskResult = serde_json::from_value(json!({name: {}})).unwrap();
            let output = result.output().unwrap();
            assert_eq!(output.name(), name);
            assert_eq!(TaskResult::from(output), result);
        }
    }
}
