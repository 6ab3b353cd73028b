//! The files that a table's log names, and whether it still needs each.

use futures::TryStreamExt;

use super::paths::Named;
use super::table::DeltaTable;
use super::{Action, Detail, FileAction};
use crate::common::{Error, safeguard};
use crate::storage::Stores;

/// One file can be visited in several of these, and then the earliest here counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Live,
    /// It was removed since the cutoff, or holds the change data of a commit since then.
    Retained,
    /// The log itself says that it may go.
    Released,
}

pub(super) fn since(cutoff_ms: i64, time_ms: i64) -> Need {
    if safeguard!(
        "a recent tombstone keeps its file",
        time_ms >= cutoff_ms,
        false
    ) {
        Need::Retained
    } else {
        Need::Released
    }
}

impl DeltaTable {
    pub(super) fn visit_each(
        &self,
        file: &FileAction,
        need: Need,
        visit: &mut (impl FnMut(Named, Need) -> Result<(), Error> + Send),
    ) -> Result<(), Error> {
        file.named(&self.root)?
            .try_for_each(|named| visit(named, need))
    }

    /// The live files and the tombstones of this version, with their deletion vectors.
    pub async fn walk_state(
        &self,
        stores: &Stores,
        cutoff_ms: i64,
        visit: &mut (impl FnMut(Named, Need) -> Result<(), Error> + Send),
    ) -> Result<(), Error> {
        self.walk_state_and_checkpoint(stores, cutoff_ms, visit, |_| {})
            .await
    }

    /// Also calls `observe` with each `add` of the checkpoint, including those that later commits override.
    pub(super) async fn walk_state_and_checkpoint(
        &self,
        stores: &Stores,
        cutoff_ms: i64,
        visit: &mut (impl FnMut(Named, Need) -> Result<(), Error> + Send),
        observe: impl FnMut(&FileAction) + Send,
    ) -> Result<(), Error> {
        let visit_action = |action: Action| {
            action
                .add
                .iter()
                .try_for_each(|add| self.visit_each(add, Need::Live, visit))?;
            let need =
                |remove: &FileAction| since(cutoff_ms, remove.deletion_timestamp.unwrap_or(0));
            action
                .remove
                .iter()
                .try_for_each(|remove| self.visit_each(remove, need(remove), visit))
        };
        self.replay_and_observe(stores, Detail::Paths, visit_action, observe)
            .await
    }

    /// Visits what only the commits show: change data, tombstones that a checkpoint has dropped or that have no time,
    /// and the files about which readers could disagree. Those are retained whatever the cutoff.
    pub async fn walk_history(
        &self,
        stores: &Stores,
        cutoff_ms: i64,
        visit: &mut (impl FnMut(Named, Need) -> Result<(), Error> + Send),
    ) -> Result<(), Error> {
        self.read_history(stores, cutoff_ms, visit, |_, _, _| {})
            .await
            .map(drop)
    }

    /// All that the commits after the version `earlier` name, as retained.
    pub async fn walk_since(
        &self,
        stores: &Stores,
        earlier: u64,
        visit: &mut (impl FnMut(Named, Need) -> Result<(), Error> + Send),
    ) -> Result<(), Error> {
        if let Some(lost) =
            (earlier + 1..=self.head.version).find(|version| self.log.commit(*version).is_none())
        {
            tracing::debug!(
                "The commit {lost} is not in the log, so all of the state is read again."
            );
            let mut retain = |file, _| visit(file, Need::Retained);
            self.walk_state(stores, 0, &mut retain).await?;
            return self.walk_history(stores, 0, &mut retain).await;
        }
        let mut commits =
            self.commits::<Action>(stores, (earlier + 1..=self.head.version).collect());
        while let Some((version, actions)) = commits.try_next().await? {
            for action in actions.ok_or_else(|| self.lost_commit(version))? {
                action
                    .files()
                    .try_for_each(|file| self.visit_each(file, Need::Retained, visit))?;
            }
        }
        Ok(())
    }
}
