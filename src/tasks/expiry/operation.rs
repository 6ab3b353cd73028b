//! The commit that removes the expired snapshots and refs.

use async_trait::async_trait;

use super::retention;
use crate::api::task::ExpireSnapshotsSettings;
use crate::commit::{Commit, Operation, Prepared, Proposal, ResendRule};
use crate::common::Error;
use crate::iceberg::change::Change;
use crate::iceberg::table::IcebergTable;
use crate::removal::guards;
use crate::table::Table;
use crate::tasks::context::WriteContext;

/// Removes those snapshots of a checked plan that the table's latest version still lets expire.
pub struct RemoveSnapshots<'a> {
    pub context: &'a WriteContext,
    pub settings: &'a ExpireSnapshotsSettings,
    /// The version that the plan was made on.
    pub planned_on: &'a IcebergTable,
    /// The change whose files have been found and checked.
    pub planned: &'a Change,
    /// The change of the latest attempt. It is empty if nothing was left to commit.
    pub change: Change,
}

#[async_trait]
impl Operation for RemoveSnapshots<'_> {
    type Base = IcebergTable;

    async fn load_base(&mut self) -> Result<IcebergTable, Error> {
        let load = self.context.table.load_iceberg();
        self.context.committer().unless_stopped(load).await
    }

    /// Applies the retention rules again, because the table may have changed while the plan read
    /// its manifests. A snapshot that has become due since then has not been checked, so it is left
    /// for the next run.
    async fn prepare<'a>(&'a mut self, base: &'a IcebergTable) -> Result<Prepared<'a>, Error> {
        self.context.check_not_paused()?;
        guards::check_same_table(&Table::from(self.planned_on), &Table::from(base))?;
        self.change =
            retention::select(&base.metadata, self.settings, self.context.started)?.change;
        let checked = &self.planned.snapshots;
        self.change.snapshots.retain(|id| checked.contains(id));
        if self.change.is_empty() {
            return Ok(Prepared::NothingToCommit);
        }
        let commit = Commit::Iceberg {
            proposal: Proposal::Change {
                base,
                change: &self.change,
            },
            resend_rule: ResendRule::WhileRefsAndRetentionAreUnchanged,
        };
        Ok(Prepared::Commit(self.context.committer(), commit))
    }
}
