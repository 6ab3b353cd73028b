//! Commits rewritten file groups, unless a concurrent commit conflicts with them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::common::Error;
use crate::iceberg::layout::Layout;
use crate::iceberg::snapshot::{FileKey, NewDataFile, SnapshotFiles};
use crate::iceberg::table::IcebergTable;
use crate::tasks::context::{PendingWrite, WriteContext};

/// The version of the table on which a compaction was planned.
#[derive(Clone)]
pub struct StartingPoint {
    pub table: IcebergTable,
    pub layout: Arc<Layout>,
    pub branch: String,
    pub files: SnapshotFiles,
}

/// A group whose new files are complete. A shard stores this for the Job that commits.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FinishedGroup {
    /// The paths of the data files that were rewritten, with the deletes of the starting point.
    pub inputs: Vec<String>,
    pub outputs: Vec<NewDataFile>,
    pub deleted_rows: u64,
}

/// What the commits of a [`GroupCommitter`] have done so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct CommittedTotals {
    pub rewritten_files: i64,
    pub rewritten_bytes: i64,
    pub added_files: i64,
    pub added_bytes: i64,
    pub removed_delete_files: i64,
    pub commits: i64,
    pub conflicted_groups: i64,
}

pub struct GroupCommitter<'a> {
    context: &'a WriteContext,
    pub totals: CommittedTotals,
}

impl<'a> GroupCommitter<'a> {
    pub fn new(context: &'a WriteContext, start: StartingPoint, write: &'a PendingWrite) -> Self {
        todo!("commit")
    }

    /// Commits the groups that do not conflict, in one snapshot, and removes the delete files that
    /// then apply to no data file. Without groups, it commits only if there are such files.
    ///
    /// It deletes the new files of every group that is proved not to have been committed. The
    /// caller must never delete the files of a group that it has passed to this method.
    pub async fn commit(&mut self, groups: Vec<FinishedGroup>) -> Result<(), Error> {
        todo!("commit")
    }
}

/// Returns how many delete files would be removed if the data files at `inputs` were rewritten.
pub async fn count_obsolete_deletes(
    start: &StartingPoint,
    inputs: &std::collections::HashSet<&str>,
    context: &crate::tasks::context::ReadContext,
) -> Result<usize, Error> {
    todo!("commit")
}
