//! Follows a table's version through a run, to find the version at which every task is done.
//!
//! A run must not report a version that contains another writer's commit, because the tasks may not
//! have seen that commit. If in doubt, it reports none, which costs one more run.

use crate::api::task::TaskSpec;
use crate::catalog::TableHandle;
use crate::table::{Table, VersionMark};

#[derive(Default)]
pub struct VersionTracker<'a> {
    /// The version at which all of `finished` are done.
    version: Option<VersionMark>,
    finished: Vec<TaskSpec<'a>>,
}

impl<'a> VersionTracker<'a> {
    pub async fn start(handle: &TableHandle) -> Self {
        let table = Table::load_to_read(handle).await.ok();
        Self {
            version: table.map(|table| table.version_mark()),
            finished: Vec::new(),
        }
    }

    /// Advances the version past the task's own commits.
    pub async fn record(&mut self, task: TaskSpec<'a>, added_versions: u64, handle: &TableHandle) {
        if added_versions > 0
            && let Some(before) = self.version.take()
            && !self
                .finished
                .iter()
                .any(|earlier| earlier.gets_work_from(task))
            && let Ok(table) = Table::load_to_read(handle).await
            && table.versions_since(&before) == Some(added_versions)
        {
            self.version = Some(table.version_mark());
        }
        self.finished.push(task);
    }

    pub fn into_hash(self) -> Option<String> {
        self.version.map(|version| version.hash)
    }
}
