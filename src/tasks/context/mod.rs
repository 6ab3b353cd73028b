//! What a task may use: a [`ReadContext`] to plan, and a [`WriteContext`] to commit and delete.

mod deletion;
mod emptying;
mod pending_write;
mod scan;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

pub use self::deletion::Deletion;
pub use self::pending_write::PendingWrite;
use crate::api::protocol::Stage;
use crate::api::task::{Commits, Effects};
use crate::api::{LocalRef, RunCause};
use crate::catalog::{Connection, TableHandle};
use crate::commit::{Committer, LastAttempt, Ledger};
use crate::common::progress::Progress;
use crate::common::{Error, ErrorKind, Failure, host};
use crate::removal::ownership::OwnershipChecker;
use crate::removal::{DeleteFunction, Pause};
use crate::table::TableIdentity;

/// What all tasks of one run share. Only the runner sees it, and derives each task's context.
#[derive(Clone)]
pub struct RunContext {
    pub table: TableHandle,
    /// The Catalogs that the tasks name as targets, by name.
    pub catalogs: Arc<BTreeMap<String, Connection>>,
    pub run_name: String,
    pub cause: Option<RunCause>,
    pub dry_run: bool,
    /// A local directory that receives the reports instead of the state location.
    pub report_directory: Option<PathBuf>,
    /// Receives a dry run's report if there is no `report_directory`, and the state location is
    /// inside the table's directory.
    pub fallback_report_directory: Option<PathBuf>,
    /// A library caller's own way to delete an orphan.
    pub delete_function: Option<DeleteFunction>,
    pub ownership: Arc<OwnershipChecker>,
    pub pause: Pause,
    /// It is cancelled by a signal, by the timeout and by the end of the window.
    pub stop: CancellationToken,
    /// It is cancelled by a signal and by the timeout.
    pub stop_ignoring_window: CancellationToken,
    pub progress: Arc<Progress>,
    pub ledger: Arc<Ledger>,
    pub stage: Stage,
    /// The run's table, once a task has started that may change it.
    pub maintained_table: Arc<OnceLock<TableIdentity>>,
}

impl RunContext {
    /// Returns the context for a single task that a library's caller runs.
    pub fn standalone(table: &TableHandle) -> Self {
        Self {
            table: table.clone(),
            catalogs: Arc::default(),
            run_name: "library".to_owned(),
            cause: None,
            dry_run: false,
            report_directory: None,
            fallback_report_directory: Some(temporary_report_directory()),
            delete_function: None,
            ownership: Arc::new(OwnershipChecker::for_table(table, None)),
            pause: Pause::default(),
            stop: CancellationToken::new(),
            stop_ignoring_window: CancellationToken::new(),
            progress: Arc::default(),
            ledger: Arc::default(),
            stage: Stage::Whole,
            maintained_table: Arc::default(),
        }
    }

    /// Returns a context in which a task's planner can be asked outside of any run.
    pub(super) fn for_reading(table: &TableHandle) -> ReadContext {
        let dry_run = Self {
            dry_run: true,
            ..Self::standalone(table)
        };
        dry_run.read_context(host::now(), 1)
    }

    fn read_context(&self, started: SystemTime, attempt: usize) -> ReadContext {
        ReadContext {
            table: self.table.clone(),
            ownership: self.ownership.clone(),
            progress: self.progress.clone(),
            ledger: self.ledger.clone(),
            started,
            attempt,
            run: self.clone(),
        }
    }

    /// Returns the context for one attempt of a task. Nothing else creates a [`WriteContext`].
    pub(super) fn for_task(
        &self,
        effects: &Effects,
        started: SystemTime,
        attempt: usize,
    ) -> TaskContext {
        let read = self.read_context(started, attempt);
        if self.dry_run {
            return TaskContext::DryRun(read);
        }
        let shards = effects.shards.filter(|_| self.stage == Stage::Plan);
        TaskContext::Real(WriteContext {
            read,
            effects: Arc::new(effects.clone()),
            shards,
        })
    }

    /// Converts an error, and hides the secrets of every Catalog that the run uses.
    pub(super) fn to_failure(&self, error: &Error) -> Failure {
        let connections = self.catalogs.values().chain([&self.table.connection]);
        error.to_failure(connections.map(Connection::secrets))
    }
}

/// Owns the context of one attempt of a task.
pub(super) enum TaskContext {
    DryRun(ReadContext),
    Real(WriteContext),
}

impl TaskContext {
    pub fn access(&self) -> Access<'_> {
        match self {
            Self::DryRun(context) => Access::DryRun(context),
            Self::Real(context) => Access::Real(context),
        }
    }
}

/// Lets a task read. It offers no way to commit or to delete.
///
/// In a real run, reading may still update Lakewarden's own records in the state location, such as
/// the outcome of an earlier commit that the table's history has decided.
#[derive(Clone)]
pub struct ReadContext {
    pub table: TableHandle,
    pub ownership: Arc<OwnershipChecker>,
    pub progress: Arc<Progress>,
    pub ledger: Arc<Ledger>,
    /// When the task started. The table was loaded after this time.
    pub started: SystemTime,
    /// The number of this attempt. It starts at 1, and rises each time the task plans again.
    pub attempt: usize,
    run: RunContext,
}

impl ReadContext {
    pub fn is_dry_run(&self) -> bool {
        self.run.dry_run
    }

    /// Returns the Catalog that `reference` names, or without a reference the table's own.
    pub fn catalog(&self, reference: Option<&LocalRef>) -> Result<&Connection, Error> {
        let Some(LocalRef { name }) = reference else {
            return Ok(&self.table.connection);
        };
        self.run.catalogs.get(name).ok_or_else(|| {
            let message =
                format!("targetCatalogRef: there is no Catalog {name} in this namespace.");
            Error::new(ErrorKind::CatalogNotFound, message).with_hint("Apply it.")
        })
    }

    /// Runs `work`, but drops it and fails with `Interrupted` when the run is stopped.
    ///
    /// It must not be used for work that deletes or commits, whose outcome would be lost.
    pub async fn unless_stopped<T>(
        &self,
        work: BoxFuture<'_, Result<T, Error>>,
    ) -> Result<T, Error> {
        self.committer_of(&self.table).unless_stopped(work).await
    }

    /// Fails while one of our earlier commits to the table can still land. Such a commit may
    /// reference files that look unused now.
    pub async fn check_none_can_land(&self, table: &TableIdentity) -> Result<(), Error> {
        self.committer_of(&self.table)
            .check_no_commit_can_land(table)
            .await
    }

    fn committer_of<'a>(&'a self, table: &'a TableHandle) -> Committer<'a> {
        Committer {
            table,
            ledger: &self.ledger,
            stop: &self.run.stop,
            dry_run: self.run.dry_run,
            may_commit: false,
        }
    }
}

/// Lets a task commit and delete, as well as read. A dry run never has one.
///
/// It refuses whatever the task's effects do not declare, because the runner and the operator have
/// then left out the safety steps for it.
pub struct WriteContext {
    read: ReadContext,
    effects: Arc<Effects>,
    shards: Option<usize>,
}

impl Deref for WriteContext {
    type Target = ReadContext;

    fn deref(&self) -> &ReadContext {
        &self.read
    }
}

impl WriteContext {
    pub fn access(&self) -> Access<'_> {
        Access::Real(self)
    }

    /// Returns the number of shards, if the task may fan its work out to them.
    pub fn shards(&self) -> Option<usize> {
        self.shards
    }

    /// Returns the same context for another table, such as a replica that is to be pruned.
    pub fn for_table(&self, table: &TableHandle) -> Self {
        let mut read = self.read.clone();
        read.table = table.clone();
        self.with_read_context(read)
    }

    /// Returns the same context for work that goes on after the end of the window.
    pub fn ignoring_window(&self) -> Self {
        let mut read = self.read.clone();
        read.run.stop = read.run.stop_ignoring_window.clone();
        self.with_read_context(read)
    }

    fn with_read_context(&self, read: ReadContext) -> Self {
        Self {
            read,
            effects: self.effects.clone(),
            shards: None,
        }
    }

    /// Returns the committer for commits that reference no new file. The others need
    /// [`committer_for_write`](Self::committer_for_write).
    pub fn committer(&self) -> Committer<'_> {
        self.committer_of(&self.table)
    }

    pub fn committer_of<'a>(&'a self, table: &'a TableHandle) -> Committer<'a> {
        Committer {
            may_commit: matches!(
                self.effects.commits,
                Commits::ToOwnTable | Commits::ToReplica(_)
            ),
            ..self.read.committer_of(table)
        }
    }

    /// Makes the run remove this table's old records after its last task.
    pub fn remove_old_records_afterwards(&self, table: TableIdentity) {
        _ = self.read.run.maintained_table.set(table);
    }

    pub fn check_not_paused(&self) -> Result<(), Error> {
        self.read.run.pause.check()
    }
}

/// The context of code that a dry run and a real run share. Such code has to match on it in order
/// to write.
#[derive(Clone, Copy)]
pub enum Access<'a> {
    DryRun(&'a ReadContext),
    Real(&'a WriteContext),
}

impl Deref for Access<'_> {
    type Target = ReadContext;

    fn deref(&self) -> &ReadContext {
        self.read()
    }
}

impl<'a> Access<'a> {
    pub fn read(self) -> &'a ReadContext {
        match self {
            Self::DryRun(context) => context,
            Self::Real(context) => &context.read,
        }
    }

    /// Returns a committer for settling the unsettled commits of `table`. It resends them only with
    /// [`Access::Real`], and otherwise only looks.
    fn settler_of(self, table: &'a TableHandle) -> Committer<'a> {
        Committer {
            dry_run: matches!(self, Self::DryRun(_)),
            ..self.read().committer_of(table)
        }
    }

    /// Settles the earlier commits to a replica, and fails if one of them can still land.
    pub async fn settle_commits(
        self,
        replica: &'a TableHandle,
        identity: &TableIdentity,
    ) -> Result<(), Error> {
        self.settler_of(replica)
            .settle_replica_commits(identity)
            .await
    }

    /// Settles the earlier commits to a table as far as possible, and returns the state of each.
    pub async fn resolve_commits(
        self,
        table: &'a TableHandle,
        identity: &TableIdentity,
        asked: &[String],
        abandon: &[String],
    ) -> Result<Vec<LastAttempt>, Error> {
        self.settler_of(table)
            .resolve(identity, asked, abandon)
            .await
    }
}

/// Returns a new name in this machine's temporary folder. The first report creates the folder.
pub fn temporary_report_directory() -> PathBuf {
    std::env::temp_dir().join(format!("lakewarden-reports-{}", host::unique_id().simple()))
}
