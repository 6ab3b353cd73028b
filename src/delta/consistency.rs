//! Decides whether a log contradicts itself. If it does, a file that it does not name may still belong to the table.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use futures::TryStreamExt;

use super::comparison::{Comparison, Differences};
use super::history::{DisputedFiles, FileKey, History, Line};
use super::log::{CHECKPOINT_HINT, commit_name};
use super::paths::Named;
use super::reach::Need;
use super::table::DeltaTable;
use super::{Action, FileAction};
use crate::common::{Error, ErrorKind, safeguard};
use crate::storage::Stores;

const RESTORE_COMMIT: &str = "Restore that commit from a replica or a backup";
const REPLACE_CHECKPOINT: &str = "Restore the checkpoint from a backup, or delete it together with _last_checkpoint \
                                  and every earlier checkpoint that has the same fault, provided that the commits \
                                  which they cover are still in the log";
const ACCEPT_STATE: &str = "To accept the table as it reads now, have its engine write a commit and then a \
                            checkpoint, and delete the log files before that checkpoint";

/// Who wrote a log.
#[derive(Clone, Copy)]
pub enum Origin {
    Writers,
    /// The table is or was a replica. A copy writes the parts of a checkpoint before that version exists, and a copy
    /// that replaced a diverged replica has left another history below `first_version`.
    Copies {
        first_version: u64,
    },
}

/// What the whole log shows. Each message is a few complete sentences that end with a remedy.
#[derive(Default)]
pub struct Verdict {
    /// How the log contradicts itself.
    pub inconsistency: Option<String>,
    /// A file about which readers of the current version disagree.
    pub dispute: Option<String>,
}

impl Verdict {
    /// For a task that would erase the evidence. `refused` is the sentence that says what was not done.
    pub fn require_consistent(&self, refused: &str) -> Result<(), Error> {
        refuse(self.inconsistency.as_deref(), refused)
    }

    /// For a task that writes the table's files into a commit or a checkpoint, and so would also decide a dispute.
    pub fn require_unambiguous(&self, refused: &str) -> Result<(), Error> {
        self.require_consistent(refused)?;
        refuse(self.dispute.as_deref(), refused)
    }
}

fn refuse(problem: Option<&str>, refused: &str) -> Result<(), Error> {
    problem.map_or(Ok(()), |problem| {
        Err(Error::new(
            ErrorKind::VerificationFailed,
            format!("{refused} {problem}"),
        ))
    })
}

impl DeltaTable {
    /// Reads the whole log, and says what is wrong with it.
    pub async fn examine_log(&self, stores: &Stores, origin: Origin) -> Result<Verdict, Error> {
        self.walk_and_examine(stores, 0, origin, &mut |_: Named, _: Need| Ok(()))
            .await
    }

    /// Does what [`DeltaTable::walk_state`] and [`DeltaTable::walk_history`] do, and examines the
    /// log in the same pass.
    ///
    /// If the log is inconsistent, each file that it names and whose removal is in doubt is also visited as retained.
    /// The caller must then keep the files that the log does not name at all.
    pub async fn walk_and_examine(
        &self,
        stores: &Stores,
        cutoff_ms: i64,
        origin: Origin,
        visit: &mut (impl FnMut(Named, Need) -> Result<(), Error> + Send),
    ) -> Result<Verdict, Error> {
        let first_version = match origin {
            Origin::Writers => 0,
            Origin::Copies { first_version } => first_version,
        };
        let mut comparison = safeguard!(
            "a checkpoint is compared with its commits",
            Comparison::new(&self.log, self.head.version, first_version),
            None
        );
        let mut in_checkpoint = Vec::new();
        let mut unreadable_base = None;

        let visit = Mutex::new(visit);
        let mut shared = |file: Named, need: Need| {
            visit.lock().unwrap_or_else(PoisonError::into_inner)(file, need)
        };
        let mut visit_state = shared;
        let note_add = |add: &FileAction| in_checkpoint.push(FileKey::of(add));
        let state = self.walk_state_and_checkpoint(stores, cutoff_ms, &mut visit_state, note_add);
        let history = async {
            if let Some(comparison) = &mut comparison {
                unreadable_base = comparison.read_base(stores, self).await.err();
            }
            let compare = |version: u64, lines: Option<&[Line]>, disputed: &DisputedFiles| {
                if let Some(comparison) = &mut comparison {
                    comparison.apply(version, lines, disputed);
                }
            };
            self.read_history(stores, cutoff_ms, &mut shared, compare)
                .await
        };
        let ((), history) = tokio::try_join!(state, history)?;

        if history.has_short_restore {
            self.walk_state(stores, i64::MIN, &mut shared).await?;
            self.walk_history(stores, i64::MIN, &mut shared).await?;
        }
        let mut problem = history.first_short_commit.as_ref().map(|commit| {
            format!(
                "the commit {} {}. {RESTORE_COMMIT}",
                commit_name(commit.version),
                commit.problem
            )
        });
        let checkpoint = comparison.as_ref().map(|comparison| comparison.checkpoint);
        if let Some(comparison) = comparison {
            let version = comparison.checkpoint;
            let base = comparison.base;
            let differences = comparison.finish(&in_checkpoint);
            self.retain_omitted(stores, base, &differences.omitted, &mut shared)
                .await?;
            problem = problem
                .or_else(|| self.checkpoint_problem(version, &differences, in_checkpoint.len()));
        }
        if let Origin::Writers = origin {
            problem = problem.or_else(|| self.later_checkpoint_problem());
        }
        let unverified = unreadable_base.map(|failure| {
            format!(
                "The latest checkpoint in {} cannot be compared with an earlier one. {} {ACCEPT_STATE}.",
                self.log.folder, failure
            )
        });
        let inconsistency = problem.map(|problem| {
            format!(
                "The log {} is inconsistent: {problem}. {ACCEPT_STATE}.",
                self.log.folder
            )
        });
        Ok(Verdict {
            inconsistency: inconsistency.or(unverified),
            dispute: self.dispute_after(checkpoint, &history),
        })
    }

    /// The `size` in `_last_checkpoint` is not compared, because writers differ in what they count.
    fn checkpoint_problem(
        &self,
        version: u64,
        differences: &Differences,
        found: usize,
    ) -> Option<String> {
        let recorded = self
            .log
            .hinted_add_files
            .filter(|_| self.log.hint == Some(version));
        let problem = if !differences.omitted.is_empty() {
            format!(
                "lacks {} files that no commit has removed",
                differences.omitted.len()
            )
        } else if differences.revived > 0 {
            format!(
                "holds {} files that commits have removed",
                differences.revived
            )
        } else {
            let recorded = recorded.filter(|recorded| *recorded != found as u64)?;
            format!("holds {found} files, but {CHECKPOINT_HINT} counts {recorded}")
        };
        Some(format!(
            "the checkpoint of version {version} {problem}. {REPLACE_CHECKPOINT}"
        ))
    }

    /// A writer starts a checkpoint only after its commit, so even an incomplete one shows that a later version existed.
    fn later_checkpoint_problem(&self) -> Option<String> {
        let latest = self.log.latest()?;
        let part = self
            .log
            .files
            .iter()
            .find(|file| file.is_checkpoint() && file.version > latest)?;
        Some(format!(
            "it ends at version {latest}, but {} belongs to a later version. Restore the missing commits from a \
             replica or a backup, or delete that file if they never existed",
            part.filename
        ))
    }

    /// All readers follow a checkpoint, so only a commit after the latest one can leave them in disagreement.
    fn dispute_after(&self, checkpoint: Option<u64>, history: &History) -> Option<String> {
        let (version, path) = history
            .disputed
            .latest()
            .filter(|(version, _)| Some(*version) > checkpoint)?;
        Some(format!(
            "The commit {} both adds and removes {path}, so readers disagree on whether that file is live. Write a \
             checkpoint with an engine that reads the table as you intend, and run again.",
            self.log.folder.join(&commit_name(version))
        ))
    }

    /// An omitted file may also have an old tombstone, for example from before a restore, which would release it.
    async fn retain_omitted(
        &self,
        stores: &Stores,
        base: Option<u64>,
        omitted: &HashSet<FileKey>,
        visit: &mut (impl FnMut(Named, Need) -> Result<(), Error> + Send),
    ) -> Result<(), Error> {
        if omitted.is_empty() {
            return Ok(());
        }
        let mut retain = |add: &FileAction| {
            if omitted.contains(&FileKey::of(add)) {
                self.visit_each(add, Need::Retained, visit)
            } else {
                Ok(())
            }
        };
        if let Some(base) = base {
            self.read_checkpoint_adds(stores, base, &mut retain).await?;
        }
        let mut commits = self.commits::<Action>(
            stores,
            self.log.commits().map(|file| file.version).collect(),
        );
        while let Some((version, actions)) = commits.try_next().await? {
            for action in actions.ok_or_else(|| self.lost_commit(version))? {
                action.add.as_deref().map_or(Ok(()), &mut retain)?;
            }
        }
        Ok(())
    }
}
