//! Reads every commit in the log, for what a replay from the latest checkpoint does not show.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use futures::TryStreamExt;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::action::DeletionVector;
use super::commit_metrics::{ActionCounts, find_shortage};
use super::paths::{Named, path_key};
use super::reach::{Need, since};
use super::table::{DeltaTable, read_commit};
use super::{Action, FileAction};
use crate::common::{Error, safeguard};
use crate::storage::Stores;

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// A hash of a data file's path and its deletion vector, which together identify a file action. The path is decoded
/// first, because some writers encode it differently in a checkpoint than in a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(from = "AddedFile")]
pub(super) struct FileKey([u8; 8]);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AddedFile {
    #[serde(default)]
    path: String,
    deletion_vector: Option<DeletionVector>,
}

impl FileKey {
    fn new(path: &str, vector: Option<&DeletionVector>) -> Self {
        let path = path_key(path);
        let decoded = percent_decode_str(&path).decode_utf8_lossy();
        let vector = vector.map(|vector| {
            (
                &vector.storage_type,
                &vector.path_or_inline_dv,
                vector.offset,
            )
        });
        Self(HASHER.hash_one((decoded, vector)).to_ne_bytes())
    }

    pub fn of(file: &FileAction) -> Self {
        Self::new(&file.path, file.deletion_vector.as_ref())
    }
}

impl From<AddedFile> for FileKey {
    fn from(file: AddedFile) -> Self {
        Self::new(&file.path, file.deletion_vector.as_ref())
    }
}

/// One line of a commit. The adds are most of a log, so only their keys are kept.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Line {
    pub add: Option<FileKey>,
    pub remove: Option<Box<FileAction>>,
    cdc: Option<Box<FileAction>>,
    commit_info: Option<Box<Value>>,
    meta_data: Option<IgnoredAny>,
}

/// A commit that has fewer actions than its own metrics count.
pub(super) struct ShortCommit {
    pub version: u64,
    pub problem: String,
}

/// The files that a commit both adds and removes with the same deletion vector. Readers disagree on whether such a
/// file is live, so it is kept until a later commit adds or removes it.
#[derive(Default)]
pub(super) struct DisputedFiles(BTreeMap<FileKey, (u64, FileAction)>);

impl DisputedFiles {
    fn apply(&mut self, version: u64, lines: &[Line]) {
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

    /// The latest such commit's version, and one of its files.
    pub fn latest(&self) -> Option<(u64, &str)> {
        self.0
            .values()
            .map(|(version, file)| (*version, file.path.as_str()))
            .max()
    }
}

#[derive(Default)]
pub(super) struct History {
    pub disputed: DisputedFiles,
    pub first_short_commit: Option<ShortCommit>,
    /// A restore adds files that earlier commits removed, so if it has lost actions, no removal can be trusted.
    pub has_short_restore: bool,
}

fn count_actions(lines: &[Line]) -> ActionCounts {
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
    /// Says how the commit falls short of its own metrics, if it does.
    async fn shortage_of(
        &self,
        stores: &Stores,
        version: u64,
        commit_info: &Value,
        counts: ActionCounts,
    ) -> Result<Option<String>, Error> {
        let Some(shortage) = find_shortage(commit_info, counts) else {
            return Ok(None);
        };
        let Some(expected_rows) = shortage.unless_rows else {
            return Ok(Some(shortage.problem));
        };
        let Some(actions) = read_commit::<Action>(stores, &self.root, version).await? else {
            return Ok(None);
        };
        let mut adds = actions.iter().filter_map(|action| action.add.as_deref());
        let rows = adds.try_fold(0_u64, |sum, add| {
            sum.checked_add(add.num_records()?.cast_unsigned())
        });
        Ok(rows
            .is_some_and(|rows| rows < expected_rows)
            .then_some(shortage.problem))
    }

    /// Visits the removed files and the change data of every commit up to this version, and last the disputed files.
    ///
    /// `observe` is called with each commit in order, and with `None` for one that was cleaned away meanwhile.
    pub(super) async fn read_history(
        &self,
        stores: &Stores,
        cutoff_ms: i64,
        visit: &mut (impl FnMut(Named, Need) -> Result<(), Error> + Send),
        mut observe: impl FnMut(u64, Option<&[Line]>, &DisputedFiles) + Send,
    ) -> Result<History, Error> {
        let mut history = History::default();
        let versions = self
            .log
            .commits()
            .map(|file| file.version)
            .filter(|version| {
                safeguard!(
                    "a vacuum keeps recent change data",
                    *version <= self.head.version,
                    false
                )
            });
        let mut commits = self.commits::<Line>(stores, versions.collect());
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
                .shortage_of(stores, version, commit_info, count_actions(&lines))
                .await?;
            // A file's time can be set, and a writer's clock can be behind, so the later of the two counts.
            let modified_ms = self
                .log
                .commit(version)
                .map_or(i64::MAX, |file| file.location.last_modified);
            let committed_ms =
                modified_ms.max(commit_info["timestamp"].as_i64().unwrap_or(i64::MIN));
            for file in lines
                .iter()
                .flat_map(|line| line.remove.iter().chain(&line.cdc))
            {
                let need = match shortage {
                    // A lost line may have added the same file again, with another deletion vector.
                    Some(_) => Need::Retained,
                    None => since(cutoff_ms, file.deletion_timestamp.unwrap_or(committed_ms)),
                };
                self.visit_each(file, need, visit)?;
            }
            if let Some(problem) = shortage {
                history.has_short_restore |= commit_info["operation"] == "RESTORE";
                history
                    .first_short_commit
                    .get_or_insert(ShortCommit { version, problem });
            }
        }
        for (_, file) in history.disputed.0.values() {
            self.visit_each(file, Need::Retained, visit)?;
        }
        Ok(history)
    }
}
