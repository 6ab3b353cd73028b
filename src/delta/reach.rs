//! The files that a table's log names, and whether it still needs each.

use futures::TryStreamExt;
use serde::Deserialize;

use super::paths::Named;
use super::snapshot::Snapshot;
use super::{Action, Detail, FileAction};
use crate::api::Failure;
use crate::api::progress::Progress;
use crate::storage::Stores;
use crate::storage::census::Census;

/// One file can be visited in several of these, and then the earliest here counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Live,
    /// It was removed since the cutoff, or holds the change data of a commit since then.
    Retained,
    /// The log itself says that it may go.
    Released,
}

pub trait Visit: FnMut(Named, Need) -> Result<(), Failure> + Send {}

impl<F: FnMut(Named, Need) -> Result<(), Failure> + Send> Visit for F {}

/// An action, as far as the history needs it. The adds are most of a log, and passing over them is cheap.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WithoutAdds {
    remove: Option<Box<FileAction>>,
    cdc: Option<Box<FileAction>>,
    commit_info: Option<Box<serde_json::Value>>,
}

fn since(cutoff_ms: i64, time_ms: i64) -> Need {
    if time_ms >= cutoff_ms { Need::Retained } else { Need::Released }
}

impl Snapshot {
    fn visit_each(&self, file: &FileAction, need: Need, visit: &mut impl Visit) -> Result<(), Failure> {
        file.named(&self.root)?.try_for_each(|named| visit(named, need))
    }

    /// The live files and the tombstones of this version, with their deletion vectors.
    pub async fn walk_state(&self, stores: &Stores, cutoff_ms: i64, visit: &mut impl Visit) -> Result<(), Failure> {
        self.replay(stores, Detail::Paths, |action| {
            action.add.iter().try_for_each(|add| self.visit_each(add, Need::Live, visit))?;
            let need = |remove: &FileAction| since(cutoff_ms, remove.deletion_timestamp.unwrap_or(0));
            action.remove.iter().try_for_each(|remove| self.visit_each(remove, need(remove), visit))
        })
        .await
    }

    /// What only the commits show: change data, and tombstones that a checkpoint has dropped or that have no time.
    pub async fn walk_history(&self, stores: &Stores, cutoff_ms: i64, visit: &mut impl Visit) -> Result<(), Failure> {
        let versions = self.log.commits().map(|file| file.version).filter(|version| *version <= self.head.version);
        let mut commits = self.commits::<WithoutAdds>(stores, versions.collect());
        while let Some((version, actions)) = commits.try_next().await? {
            // A file's time can be set, and a writer's clock can be behind, so the later of the two counts.
            let claimed =
                actions.iter().flatten().filter_map(|action| action.commit_info.as_ref()?["timestamp"].as_i64());
            let modified_ms = self.log.commit(version).map_or(i64::MAX, |file| file.location.last_modified);
            let committed_ms = claimed.fold(modified_ms, i64::max);
            for file in actions.iter().flatten().flat_map(|action| action.remove.iter().chain(&action.cdc)) {
                self.visit_each(file, since(cutoff_ms, file.deletion_timestamp.unwrap_or(committed_ms)), visit)?;
            }
        }
        Ok(())
    }

    /// All that the commits after the version `earlier` name, as retained.
    pub async fn walk_since(&self, stores: &Stores, earlier: u64, visit: &mut impl Visit) -> Result<(), Failure> {
        if let Some(lost) = (earlier + 1..=self.head.version).find(|version| self.log.commit(*version).is_none()) {
            tracing::debug!("The commit {lost} is not in the log, so all of the state is read again.");
            let mut retain = |file, _| visit(file, Need::Retained);
            self.walk_state(stores, 0, &mut retain).await?;
            return self.walk_history(stores, 0, &mut retain).await;
        }
        let mut commits = self.commits::<Action>(stores, (earlier + 1..=self.head.version).collect());
        while let Some((version, actions)) = commits.try_next().await? {
            for action in actions.ok_or_else(|| self.lost_commit(version))? {
                action.files().try_for_each(|file| self.visit_each(file, Need::Retained, visit))?;
            }
        }
        Ok(())
    }

    /// Holds the live files to their recorded sizes. A healthy table may lack any other.
    pub async fn census(&self, stores: &Stores, progress: &Progress) -> Result<Census, Failure> {
        let mut census = Census::default();
        let mut add = |file: Named, need| match need {
            Need::Live => census.add(&file.location, &file.location.to_string(), file.size, false),
            _ => Ok(()),
        };
        self.walk_state(stores, 0, &mut add).await?;
        census.hold_to_sizes(stores, &self.root, progress).await?;
        Ok(census)
    }
}
