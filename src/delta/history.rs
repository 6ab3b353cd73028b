//! Reads every commit in the log.
//!
//! A replay from the latest checkpoint does not show change data files, tombstones that the
//! checkpoint has dropped, or commits that have lost actions.

use std::collections::{BTreeMap, HashSet};

use futures::TryStreamExt;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::commit_metrics::{ActionCounts, find_shortage};
use super::file_key::FileKey;
use super::paths::ResolvedFile;
use super::references::{FileStatus, status_at};
use super::table::{DeltaTable, read_commit};
use super::{Action, FileAction};
use crate::common::{Error, safeguard};
use crate::storage::Stores;

/// One line of a commit. `add` actions are most of a log, so only their keys are kept.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CommitLine {
    pub add: Option<FileKey>,
    pub remove: Option<Box<FileAction>>,
    cdc: Option<Box<FileAction>>,
    commit_info: Option<Box<Value>>,
    meta_data: Option<IgnoredAny>,
}

/// A commit that has fewer actions than its own metrics count.
pub(super) struct TruncatedCommit {
    pub version: u64,
    pub problem: String,
}

/// The files that a single commit both adds and removes with the same deletion vector.
///
/// Readers disagree on whether such a file is live, so it is retained until a later commit adds or
/// removes it. Each is stored with the version of that single commit.
#[derive(Default)]
pub(super) struct DisputedFiles(BTreeMap<FileKey, (u64, FileAction)>);

impl DisputedFiles {
    fn apply(&mut self, version: u64, lines: &[CommitLine]) {
        let removes = || lines.iter().filter_map(|line| line.remove.as_deref());
        if self.0.is_empty() && removes().next().is_none() {
            return;
        }
        let added: HashSet<FileKey> = lines.iter().filter_map(|line| line.add).collect();
        for key in &added {
            self.0.remove(key);
        }
        for remove in removes() {
            let key = FileKey::of(remove);
            if added.contains(&key) {
                self.0.insert(key, (version, remove.clone()));
            } else {
                self.0.remove(&key);
            }
        }
    }

    pub fn contains(&self, key: FileKey) -> bool {
        self.0.contains_key(&key)
    }

    /// Returns the version of the latest commit with a disputed file, and the path of one such
    /// file.
    pub fn latest(&self) -> Option<(u64, &str)> {
        self.0
            .values()
            .map(|(version, file)| (*version, file.path.as_str()))
            .max()
    }
}

/// What was found in the commits.
#[derive(Default)]
pub(super) struct History {
    pub disputed: DisputedFiles,
    pub first_truncated_commit: Option<TruncatedCommit>,
    /// Whether a `RESTORE` commit has lost actions. A restore adds files that earlier commits
    /// removed, so no tombstone can be trusted in that case.
    pub has_truncated_restore: bool,
    pub earliest_retained_ms: Option<i64>,
}

fn count_actions(lines: &[CommitLine]) -> ActionCounts {
    let mut counts = ActionCounts::default();
    for line in lines {
        counts.add += u64::from(line.add.is_some());
        counts.remove += u64::from(line.remove.is_some());
        counts.cdc += u64::from(line.cdc.is_some());
        counts.metadata += u64::from(line.meta_data.is_some());
    }
    counts
}

impl DeltaTable {
    /// Describes how the commit has fewer actions than its own metrics count, if it does.
    async fn describe_missing_actions(
        &self,
        stores: &Stores,
        version: u64,
        commit_info: &Value,
        counts: ActionCounts,
    ) -> Result<Option<String>, Error> {
        let Some(shortage) = find_shortage(commit_info, counts) else {
            return Ok(None);
        };
        let Some(expected_rows) = shortage.complete_row_count else {
            return Ok(Some(shortage.problem));
        };
        let Some(actions) = read_commit::<Action>(stores, &self.root, version).await? else {
            return Ok(None);
        };
        let mut adds = actions.iter().filter_map(|action| action.add.as_deref());
        let rows = adds.try_fold(0_u64, |sum, add| {
            sum.checked_add(add.num_records()?.cast_unsigned())
        });
        match rows {
            Some(rows) if rows < expected_rows => Ok(Some(shortage.problem)),
            _ => Ok(None),
        }
    }

    /// Visits the removed files and change data files of every commit up to this version, and then
    /// the disputed files. A file is expired only if its commit is complete and it was removed or
    /// written before the cutoff.
    ///
    /// `observe` is called with each commit in order. It gets `None` for a commit that log cleanup
    /// has deleted since the log was listed.
    pub(super) async fn read_history(
        &self,
        stores: &Stores,
        cutoff_ms: i64,
        visit: &mut (impl FnMut(ResolvedFile, FileStatus) -> Result<(), Error> + Send),
        mut observe: impl FnMut(u64, Option<&[CommitLine]>, &DisputedFiles) + Send,
    ) -> Result<History, Error> {
        let mut history = History::default();
        let versions = self
            .log
            .commits()
            .map(|file| file.version)
            .filter(|version| *version <= self.snapshot.version);
        let mut commits = self.commits::<CommitLine>(stores, versions.collect());
        while let Some((version, lines)) = commits.try_next().await? {
            let Some(lines) = lines else {
                observe(version, None, &history.disputed);
                continue;
            };
            history.disputed.apply(version, &lines);
            observe(version, Some(&lines), &history.disputed);

            let commit_info = lines
                .iter()
                .find_map(|line| line.commit_info.as_deref())
                .unwrap_or(&Value::Null);
            let shortage = self
                .describe_missing_actions(stores, version, commit_info, count_actions(&lines))
                .await?;
            // A file's modification time can be changed, and a writer's clock can be behind. Using
            // the later of the two times can only retain more files.
            let modified_ms = self
                .log
                .commit(version)
                .map_or(i64::MAX, |file| file.location.last_modified);
            let committed_ms =
                modified_ms.max(commit_info["timestamp"].as_i64().unwrap_or(i64::MIN));
            let removes = lines.iter().flat_map(|line| &line.remove);
            let change_data = lines.iter().flat_map(|line| &line.cdc);
            let change_data = change_data
                .filter(|_| safeguard!("a vacuum keeps recent change data", true, false));
            for file in removes.chain(change_data) {
                let time_ms = file.deletion_timestamp.unwrap_or(committed_ms);
                if time_ms >= cutoff_ms {
                    let earliest = history.earliest_retained_ms.get_or_insert(time_ms);
                    *earliest = time_ms.min(*earliest);
                }
                let status = match shortage {
                    // A lost line may have added the same file again with another deletion vector.
                    Some(_) => FileStatus::Retained,
                    None => status_at(cutoff_ms, time_ms),
                };
                self.visit_files(file, status, visit)?;
            }
            if let Some(problem) = shortage {
                history.has_truncated_restore |= commit_info["operation"] == "RESTORE";
                history
                    .first_truncated_commit
                    .get_or_insert(TruncatedCommit { version, problem });
            }
        }
        for (_, file) in history.disputed.0.values() {
            self.visit_files(file, FileStatus::Retained, visit)?;
        }
        Ok(history)
    }
}
