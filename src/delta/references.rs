//! Finds the files that a table's log references, and whether the table still needs each of them.

use futures::TryStreamExt;

use super::file_key::FileKey;
use super::paths::ResolvedFile;
use super::replay::Replay;
use super::table::DeltaTable;
use super::{Action, ActionProjection, FileAction};
use crate::common::{Error, safeguard};
use crate::storage::Stores;

/// Says whether a table still needs a file.
///
/// One file can be visited with several statuses, for example if it was removed and then restored.
/// The status that comes first in this list applies, so a file may be deleted only if it is never
/// visited as live or retained.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileStatus {
    /// The file belongs to the current version.
    Live,
    /// The file was removed, or was written as change data, at or after the cutoff. A file whose
    /// removal is in doubt is also retained.
    Retained,
    /// The file was removed, or was written as change data, before the cutoff.
    Expired,
}

/// Returns the status of a file that was removed, or was written as change data, at `time_ms`.
pub(super) fn status_at(cutoff_ms: i64, time_ms: i64) -> FileStatus {
    if safeguard!(
        "a recent tombstone keeps its file",
        time_ms >= cutoff_ms,
        false
    ) {
        FileStatus::Retained
    } else {
        FileStatus::Expired
    }
}

impl DeltaTable {
    /// Visits the action's data file, and the file of its deletion vector if it has one.
    pub(super) fn visit_files(
        &self,
        file: &FileAction,
        status: FileStatus,
        visit: &mut (impl FnMut(ResolvedFile, FileStatus) -> Result<(), Error> + Send),
    ) -> Result<(), Error> {
        for resolved in file.referenced_files(&self.root)? {
            visit(resolved, status)?;
        }
        Ok(())
    }

    /// Visits the live files and the tombstones of this version, with their deletion vectors.
    ///
    /// A tombstone without a timestamp counts as being from 1970. A caller that deletes files must
    /// therefore also call [`DeltaTable::walk_history`], which uses the time of the commit.
    pub async fn walk_state(
        &self,
        stores: &Stores,
        cutoff_ms: i64,
        visit: &mut (impl FnMut(ResolvedFile, FileStatus) -> Result<(), Error> + Send),
    ) -> Result<(), Error> {
        self.walk_state_and_checkpoint(stores, cutoff_ms, visit)
            .await
            .map(drop)
    }

    /// Does what [`DeltaTable::walk_state`] does, and also returns the key of each `add` of the
    /// checkpoint, including those that later commits override.
    pub(super) async fn walk_state_and_checkpoint(
        &self,
        stores: &Stores,
        cutoff_ms: i64,
        visit: &mut (impl FnMut(ResolvedFile, FileStatus) -> Result<(), Error> + Send),
    ) -> Result<Vec<FileKey>, Error> {
        let visit_action = |action: Action| {
            if let Some(add) = &action.add {
                self.visit_files(add, FileStatus::Live, visit)?;
            }
            if let Some(remove) = &action.remove {
                let status = status_at(cutoff_ms, remove.deletion_timestamp.unwrap_or(0));
                self.visit_files(remove, status, visit)?;
            }
            Ok(())
        };
        let replay = Replay::start(self, stores, ActionProjection::Paths).await?;
        replay.visit_all(visit_action).await
    }

    /// Visits the files that only the commits show: change data, tombstones that a checkpoint has
    /// dropped or that have no timestamp, and files on which readers could disagree. The last kind
    /// is retained whatever the cutoff.
    pub async fn walk_history(
        &self,
        stores: &Stores,
        cutoff_ms: i64,
        visit: &mut (impl FnMut(ResolvedFile, FileStatus) -> Result<(), Error> + Send),
    ) -> Result<(), Error> {
        self.read_history(stores, cutoff_ms, visit, |_, _, _| {})
            .await
            .map(drop)
    }

    /// Visits, as retained, every file that a commit after the version `earlier` references. If one
    /// of those commits is not in the log, it visits every file that the log references.
    pub async fn walk_since(
        &self,
        stores: &Stores,
        earlier: u64,
        visit: &mut (impl FnMut(ResolvedFile, FileStatus) -> Result<(), Error> + Send),
    ) -> Result<(), Error> {
        if let Some(missing_version) = (earlier + 1..=self.snapshot.version)
            .find(|version| self.log.commit(*version).is_none())
        {
            tracing::debug!(
                "The commit {missing_version} is not in the log, so the whole log is read again."
            );
            let mut retain = |file, _| visit(file, FileStatus::Retained);
            self.walk_state(stores, 0, &mut retain).await?;
            return self.walk_history(stores, 0, &mut retain).await;
        }
        let mut commits =
            self.commits::<Action>(stores, (earlier + 1..=self.snapshot.version).collect());
        while let Some((version, actions)) = commits.try_next().await? {
            for action in actions.ok_or_else(|| self.missing_commit_error(version))? {
                for file in action.files() {
                    self.visit_files(file, FileStatus::Retained, visit)?;
                }
            }
        }
        Ok(())
    }
}
