//! What the tasks of one run share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::TaskError;
use crate::api::LocalRef;
use crate::api::protocol::Stage;
use crate::catalog::{Connection, TableHandle};
use crate::commit::{Committer, Ledger};
use crate::common::location::Location;
use crate::common::progress::Progress;
use crate::common::{Error, ErrorKind, host, safeguard};
use crate::removal::ownership::Ownership;
use crate::removal::trash::{Takes, Trash};
use crate::removal::{DeleteFunction, Header, Pause, Plan, Removal, Removed};
use crate::replica::Records;
use crate::state::{DeletionName, StateLocation};
use crate::table::{Table, TableIdentity};

const DEFAULT_CONCURRENT_DELETES: usize = 8;

#[derive(Clone)]
pub struct TaskContext {
    pub table: TableHandle,
    /// The Catalogs that tasks name as targets.
    pub catalogs: Arc<BTreeMap<String, Connection>>,
    pub run_name: String,
    pub dry_run: bool,
    pub report_directory: Option<PathBuf>,
    /// Where a dry run's report goes if there is no `report_directory` and the Catalog has no `stateLocation`.
    pub fallback_report_directory: Option<PathBuf>,
    pub ownership: Arc<Ownership>,
    pub pause: Pause,
    pub stop: CancellationToken,
    pub progress: Arc<Progress>,
    pub ledger: Arc<Ledger>,
    pub stage: Stage,
    /// Set by a copy that leaves the rest to shards.
    pub shard_plan: Arc<OnceLock<String>>,
}

/// How one task deletes, and what its report's first line says.
#[derive(Default)]
pub struct Deletion {
    pub task: &'static str,
    pub details: serde_json::Value,
    pub max_concurrent: Option<i32>,
    pub function: Option<DeleteFunction>,
    /// How long the files stay in the trash. With `None` or zero, they are deleted at once.
    pub keep_in_trash: Option<Duration>,
    pub trash_takes: Takes,
    /// A metadata file that is copied into the trash before any file is moved there. The original is not deleted.
    pub earlier_metadata: Option<Location>,
}

/// A result, with the failure that cut it short. An `Err` came before there was any.
pub type Progressed<R> = Result<(R, Option<Error>), Error>;

impl TaskContext {
    /// For a task that a library's caller runs by itself.
    pub fn alone(table: &TableHandle) -> Self {
        Self {
            table: table.clone(),
            catalogs: Arc::default(),
            run_name: "library".to_owned(),
            dry_run: false,
            report_directory: None,
            fallback_report_directory: Some(temporary_report_directory()),
            ownership: Arc::new(Ownership::of_table(table, None)),
            pause: Pause::default(),
            stop: CancellationToken::new(),
            progress: Arc::default(),
            ledger: Arc::default(),
            stage: Stage::Whole,
            shard_plan: Arc::default(),
        }
    }

    pub fn committer(&self) -> Committer<'_> {
        self.committer_of(&self.table)
    }

    pub fn committer_of<'a>(&'a self, table: &'a TableHandle) -> Committer<'a> {
        Committer {
            table,
            ledger: &self.ledger,
            stop: &self.stop,
            dry_run: self.dry_run,
        }
    }

    /// Without a reference, the table's own.
    pub fn catalog(&self, reference: Option<&LocalRef>) -> Result<&Connection, Error> {
        let Some(LocalRef { name }) = reference else {
            return Ok(&self.table.connection);
        };
        let missing =
            || format!("targetCatalogRef: there is no Catalog {name} in this namespace. Apply it.");
        self.catalogs
            .get(name)
            .ok_or_else(|| Error::new(ErrorKind::CatalogNotFound, missing()))
    }

    /// For work that deletes nothing, and so can be dropped at any point.
    pub async fn unless_stopped<T>(
        &self,
        work: BoxFuture<'_, Result<T, Error>>,
    ) -> Result<T, Error> {
        self.committer().unless_stopped(work).await
    }

    /// A dry run deletes nothing, and so goes on.
    pub fn check_not_paused(&self) -> Result<(), Error> {
        if self.dry_run {
            Ok(())
        } else {
            self.pause.check()
        }
    }

    /// Returns the reason for which a task that changes the table must be skipped, if the table is
    /// a replica.
    pub async fn replica_skip_reason(
        &self,
        table: &TableIdentity,
    ) -> Result<Option<String>, Error> {
        let records = Records::of(&self.table.connection, table);
        let origin = self.unless_stopped(Box::pin(records.origin())).await?;
        let is_replica = origin.is_some_and(|origin| !origin.promoted);
        Ok(is_replica.then(|| "It is a replica, which only copyTable changes.".to_owned()))
    }

    /// Applies the plan, or in a dry run only reports it.
    pub async fn remove(
        &self,
        table: &Table,
        mut plan: Plan,
        deletion: Deletion,
    ) -> Result<Removed, Error> {
        safeguard!(
            "an expiry keeps what other tables use",
            self.unless_stopped(self.ownership.protect(&self.table, table, None, &mut plan))
                .await?,
            if deletion.task != "expireSnapshots" {
                self.unless_stopped(self.ownership.protect(&self.table, table, None, &mut plan))
                    .await?
            }
        );
        let connection = &self.table.connection;
        plan.keep_versions_after_a_recent_one()?;
        let (reports, report_is_exempt) = match self.report_place(&table.identity()) {
            ReportPlace::Local(directory) => (Some(local_directory(directory)?), true),
            ReportPlace::State(directory) => (Some(directory), false),
            ReportPlace::Log => (None, false),
        };
        let name = DeletionName::new(&self.run_name);
        let trash = deletion
            .keep_in_trash
            .filter(|keep_for| !keep_for.is_zero())
            .map(|keep_for| Trash {
                location: StateLocation::of(connection, &table.identity()).trash_of(&name),
                table: table.identity(),
                version_file: table.version_file(),
                keep_for,
                takes: deletion.trash_takes,
                earlier_metadata: deletion.earlier_metadata,
            });
        let removal = Removal {
            connection,
            header: Header::new(deletion.task, table, self.dry_run, deletion.details),
            report: reports.map(|reports| name.report_in(&reports)),
            report_is_exempt,
            max_concurrent_deletes: deletion
                .max_concurrent
                .map_or(DEFAULT_CONCURRENT_DELETES, |limit| limit as usize),
            delete_function: deletion.function,
            trash,
            pause: &self.pause,
            stop: &self.stop,
            progress: &self.progress,
        };
        Ok(if self.dry_run {
            removal.preview(plan).await
        } else {
            removal.apply(plan).await
        })
    }

    /// A dry run writes nothing into the table's directory, where its state is by default.
    fn report_place(&self, table: &TableIdentity) -> ReportPlace<'_> {
        let state = StateLocation::of(&self.table.connection, table);
        match (&self.report_directory, &self.fallback_report_directory) {
            (Some(directory), _) => ReportPlace::Local(directory),
            _ if !self.dry_run || !table.location.contains(state.root()) => {
                ReportPlace::State(state.reports())
            }
            (None, Some(directory)) => ReportPlace::Local(directory),
            (None, None) => ReportPlace::Log,
        }
    }

    pub fn conclude<R>(&self, outcome: Progressed<R>) -> Result<R, TaskError<R>> {
        let (result, failure) = match outcome {
            Ok((result, None)) => return Ok(result),
            Ok((result, Some(failure))) => (Some(Box::new(result)), failure),
            Err(failure) => (None, failure),
        };
        let connections = self.catalogs.values().chain([&self.table.connection]);
        Err(TaskError {
            failure: failure.to_failure(connections.map(Connection::secrets)),
            result,
        })
    }
}

enum ReportPlace<'a> {
    Local(&'a Path),
    State(Location),
    Log,
}

/// A new name in this machine's temporary folder. The folder is created with its first report.
pub fn temporary_report_directory() -> PathBuf {
    std::env::temp_dir().join(format!("lakewarden-reports-{}", host::unique_id().simple()))
}

fn local_directory(directory: &Path) -> Result<Location, Error> {
    let absolute = std::path::absolute(directory).map_err(|error| error.to_string());
    absolute
        .and_then(|path| Location::parse(&path.to_string_lossy()))
        .map_err(|error| {
            Error::new(
                ErrorKind::InvalidSpec,
                format!("The report directory cannot be used: {error}."),
            )
        })
}
