//! Checks whether a log contradicts itself. If it does, a file that it does not reference may still
//! belong to the table.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};

use super::comparison::{Comparison, Differences};
use super::file_key::FileKey;
use super::history::{CommitLine, DisputedFiles, History};
use super::log::{LAST_CHECKPOINT, commit_name};
use super::paths::ResolvedFile;
use super::references::FileStatus;
use super::replay::Replay;
use super::table::DeltaTable;
use super::{Action, ActionProjection, FileAction};
use crate::common::{Error, ErrorKind, safeguard};
use crate::storage::Stores;

const RESTORE_COMMIT: &str = "Restore that commit from a replica or a backup";
const REPLACE_CHECKPOINT: &str = "Restore the checkpoint from a backup, or delete it together with \
    _last_checkpoint and every earlier checkpoint that has the same problem, provided that the \
    commits which they cover are still in the log";
const ACCEPT_STATE: &str = "To accept the table as it reads now, have its engine write a commit \
    and then a checkpoint, and delete the log files before that checkpoint";

/// Says who wrote a log, which decides what counts as an inconsistency.
#[derive(Clone, Copy)]
pub enum LogOrigin {
    /// Only ordinary Delta writers have written to the log.
    Writers,
    /// The table is or was a replica. A copy writes the parts of a checkpoint before it writes that
    /// version's commit. If a copy has replaced a diverged replica, the versions before
    /// `first_version` belong to a different history.
    Copies { first_version: u64 },
}

/// The result of checking a log. Each message is a few sentences that end with a remedy.
#[derive(Default)]
pub struct LogCheck {
    /// Describes how the log contradicts itself.
    pub inconsistency: Option<String>,
    /// Describes a file that some readers of the current version consider live and others do not.
    pub dispute: Option<String>,
    /// The earliest time after the cutoff at which a commit removed a file or wrote change data.
    pub earliest_retained_ms: Option<i64>,
}

impl LogCheck {
    /// Fails if the log is inconsistent. A task calls this before work that would erase the
    /// evidence. `consequence` is a sentence that says what was not done.
    pub fn require_consistent(&self, consequence: &str) -> Result<(), Error> {
        fail_on_problem(self.inconsistency.as_deref(), consequence)
    }

    /// Also fails if a file is disputed. A task calls this before it writes the table's files into
    /// a commit or a checkpoint, because doing so would decide whether that file is live.
    pub fn require_unambiguous(&self, consequence: &str) -> Result<(), Error> {
        self.require_consistent(consequence)?;
        fail_on_problem(self.dispute.as_deref(), consequence)
    }
}

fn fail_on_problem(problem: Option<&str>, consequence: &str) -> Result<(), Error> {
    match problem {
        Some(problem) => {
            Err(Error::new(ErrorKind::VerificationFailed, problem).with_context(consequence))
        }
        None => Ok(()),
    }
}

impl DeltaTable {
    /// Reads the whole log, and checks it for inconsistencies and disputed files.
    pub async fn check_log(&self, stores: &Stores, origin: LogOrigin) -> Result<LogCheck, Error> {
        self.walk_and_check_log(stores, 0, origin, &mut |_: ResolvedFile, _: FileStatus| {
            Ok(())
        })
        .await
    }

    /// Does what [`DeltaTable::check_log`] does, and also decodes every field of the checkpoint.
    pub async fn check_log_and_checkpoint(
        &self,
        stores: &Stores,
        origin: LogOrigin,
    ) -> Result<LogCheck, Error> {
        let replay = Replay::start(self, stores, ActionProjection::AllFields).await?;
        let replaying = replay.visit_all(|_| Ok(()));
        self.check_log_during(stores, origin, replaying.boxed())
            .await
    }

    /// Checks the log while the caller replays it. `replaying` returns the checkpoint's files.
    pub(super) async fn check_log_during(
        &self,
        stores: &Stores,
        origin: LogOrigin,
        replaying: BoxFuture<'_, Result<Vec<FileKey>, Error>>,
    ) -> Result<LogCheck, Error> {
        let ignore = |_: ResolvedFile, _: FileStatus| Ok(());
        self.check_history(stores, 0, origin, ignore, replaying)
            .await
    }

    /// Does what [`DeltaTable::walk_state`] and [`DeltaTable::walk_history`] do, and checks the log
    /// in the same pass.
    ///
    /// If the log is inconsistent, each file whose removal is in doubt is also visited as retained.
    /// The caller must then keep every file that was not visited at all, because a lost action may
    /// have added it.
    pub async fn walk_and_check_log(
        &self,
        stores: &Stores,
        cutoff_ms: i64,
        origin: LogOrigin,
        visit: &mut (impl FnMut(ResolvedFile, FileStatus) -> Result<(), Error> + Send),
    ) -> Result<LogCheck, Error> {
        // The state and the history are read concurrently, and share the visitor.
        let visit = Mutex::new(visit);
        let shared_visit = |file: ResolvedFile, status: FileStatus| {
            visit.lock().unwrap_or_else(PoisonError::into_inner)(file, status)
        };
        let mut visit_state = shared_visit;
        let state = self.walk_state_and_checkpoint(stores, cutoff_ms, &mut visit_state);
        self.check_history(stores, cutoff_ms, origin, shared_visit, state.boxed())
            .await
    }

    /// Reads the commits while `state` replays the version, and compares the two.
    async fn check_history(
        &self,
        stores: &Stores,
        cutoff_ms: i64,
        origin: LogOrigin,
        mut visit: impl FnMut(ResolvedFile, FileStatus) -> Result<(), Error> + Send,
        state: BoxFuture<'_, Result<Vec<FileKey>, Error>>,
    ) -> Result<LogCheck, Error> {
        let first_version = match origin {
            LogOrigin::Writers => 0,
            LogOrigin::Copies { first_version } => first_version,
        };
        let mut comparison = safeguard!(
            "a checkpoint is compared with its commits",
            Comparison::new(&self.log, self.snapshot.version, first_version),
            None
        );
        let mut base_error = None;
        let history = async {
            if let Some(comparison) = &mut comparison {
                base_error = comparison.read_base(stores, self).await.err();
            }
            let compare = |version: u64, lines: Option<&[CommitLine]>, disputed: &DisputedFiles| {
                if let Some(comparison) = &mut comparison {
                    comparison.apply(version, lines, disputed);
                }
            };
            self.read_history(stores, cutoff_ms, &mut visit, compare)
                .await
        };
        let (in_checkpoint, history) = tokio::try_join!(state, history)?;

        // The lost actions may have restored any removed file, so all of them are retained.
        if history.has_truncated_restore {
            self.walk_state(stores, i64::MIN, &mut visit).await?;
            self.walk_history(stores, i64::MIN, &mut visit).await?;
        }
        let mut problem = history.first_truncated_commit.as_ref().map(|commit| {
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
            self.retain_omitted(stores, base, &differences.omitted, &mut visit)
                .await?;
            problem = problem
                .or_else(|| self.checkpoint_problem(version, &differences, in_checkpoint.len()));
        }
        if let LogOrigin::Writers = origin {
            problem = problem.or_else(|| self.later_checkpoint_problem());
        }
        let unverified = base_error.map(|error| {
            format!(
                "The latest checkpoint in {} cannot be compared with an earlier one. {} \
                 {ACCEPT_STATE}.",
                self.log.folder,
                error.to_failure([]).message
            )
        });
        let inconsistency = problem.map(|problem| {
            format!(
                "The log {} is inconsistent: {problem}. {ACCEPT_STATE}.",
                self.log.folder
            )
        });
        Ok(LogCheck {
            inconsistency: inconsistency.or(unverified),
            dispute: self.dispute_after(checkpoint, &history),
            earliest_retained_ms: history.earliest_retained_ms,
        })
    }

    /// Describes how the checkpoint disagrees with the commits or with `_last_checkpoint`. The
    /// `size` in that file is not compared, because writers differ in what they count.
    fn checkpoint_problem(
        &self,
        version: u64,
        differences: &Differences,
        found: usize,
    ) -> Option<String> {
        let recorded = self
            .log
            .last_checkpoint_add_files
            .filter(|_| self.log.last_checkpoint_version == Some(version));
        let problem = if !differences.omitted.is_empty() {
            format!(
                "lacks {} files that no commit has removed",
                differences.omitted.len()
            )
        } else if differences.resurrected > 0 {
            format!(
                "holds {} files that commits have removed",
                differences.resurrected
            )
        } else {
            let recorded = recorded.filter(|recorded| *recorded != found as u64)?;
            format!("holds {found} files, but {LAST_CHECKPOINT} counts {recorded}")
        };
        Some(format!(
            "the checkpoint of version {version} {problem}. {REPLACE_CHECKPOINT}"
        ))
    }

    /// Describes a checkpoint file that is newer than the latest version. A writer starts a
    /// checkpoint only after its commit, so even an incomplete one shows that commits are missing.
    fn later_checkpoint_problem(&self) -> Option<String> {
        let latest = self.log.latest_version()?;
        let part = self
            .log
            .files
            .iter()
            .find(|file| file.is_checkpoint() && file.version > latest)?;
        Some(format!(
            "it ends at version {latest}, but {} belongs to a later version. Restore the \
             missing commits from a replica or a backup, or delete that file if they never existed",
            part.filename
        ))
    }

    /// Describes a disputed file in a commit after the latest checkpoint. Earlier disputes do not
    /// matter, because all readers start from that checkpoint.
    fn dispute_after(&self, checkpoint: Option<u64>, history: &History) -> Option<String> {
        let (version, path) = history
            .disputed
            .latest()
            .filter(|(version, _)| Some(*version) > checkpoint)?;
        Some(format!(
            "The commit {} both adds and removes {path}, so readers disagree on whether that \
             file is live. Write a checkpoint with an engine that reads the table as you intend, \
             and run again.",
            self.log.folder.join(&commit_name(version))
        ))
    }

    /// Visits, as retained, the files that the checkpoint wrongly omits. Such a file may also have
    /// an old tombstone, for example from before a restore, which would let it be deleted.
    async fn retain_omitted(
        &self,
        stores: &Stores,
        base: Option<u64>,
        omitted: &HashSet<FileKey>,
        visit: &mut (impl FnMut(ResolvedFile, FileStatus) -> Result<(), Error> + Send),
    ) -> Result<(), Error> {
        if omitted.is_empty() {
            return Ok(());
        }
        let mut retain = |add: &FileAction| {
            if omitted.contains(&FileKey::of(add)) {
                self.visit_files(add, FileStatus::Retained, visit)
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
            for action in actions.ok_or_else(|| self.missing_commit_error(version))? {
                if let Some(add) = &action.add {
                    retain(add)?;
                }
            }
        }
        Ok(())
    }
}
