//! The one way in which a task deletes files, or in a dry run reports that it would.

use std::path::Path;
use std::time::Duration;

use super::{Access, ReadContext};
use crate::api::task::Deletes;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind, safeguard};
use crate::removal::trash::{Trash, TrashScope};
use crate::removal::{Plan, Removal, Removed, ReportHeader, ReportOrigin};
use crate::state::{DeletionName, StateLocation};
use crate::table::{Table, TableIdentity};

const DEFAULT_CONCURRENT_DELETES: usize = 8;

/// How a task deletes the files of a plan.
#[derive(Default)]
pub struct Deletion {
    /// The task's name, for the first line of the report.
    pub task: &'static str,
    /// Further fields for that line.
    pub details: serde_json::Value,
    pub max_concurrent: Option<i32>,
    /// Whether the library caller's own delete function is used, if there is one.
    pub uses_delete_function: bool,
    /// How long the files are kept in the trash. With `None` or zero, they are deleted at once.
    pub keep_in_trash: Option<Duration>,
    pub trash_scope: TrashScope,
    /// A metadata file that is copied into the trash before any file is moved there. The original
    /// is not deleted.
    pub earlier_metadata: Option<Location>,
}

enum ReportDestination<'a> {
    Local(&'a Path),
    State(Location),
    Log,
}

impl Access<'_> {
    /// Deletes the files of `plan`, except those that another table may use, and writes a report.
    /// A dry run writes only the report.
    ///
    /// An `Err` means that nothing was deleted. An error after that point is in
    /// [`Removed::failure`], beside the counts of what was done.
    pub async fn remove(
        self,
        table: &Table,
        mut plan: Plan,
        deletion: Deletion,
    ) -> Result<Removed, Error> {
        if let Self::Real(context) = self
            && context.effects.deletes == Deletes::Nothing
        {
            return Err(Error::new(
                ErrorKind::WorkerFailed,
                "The task planned a deletion that its declared effects do not allow.",
            ));
        }
        let context = self.read();
        let run = &context.run;
        let handle = &context.table;
        let checks_other_tables = safeguard!(
            "an expiry keeps what other tables use",
            true,
            deletion.task != "expireSnapshots"
        );
        if checks_other_tables {
            let keeping = context
                .ownership
                .keep_files_of_other_tables(handle, table, None, &mut plan);
            context.unless_stopped(keeping).await?;
        }
        plan.keep_versions_after_a_recent_one()?;

        let connection = &handle.connection;
        let destination = context.report_destination(&table.identity());
        // A directory that the caller chose is not subject to the Catalog's allowedLocations.
        let report_is_exempt = matches!(destination, ReportDestination::Local(_));
        let reports = match destination {
            ReportDestination::Local(directory) => Some(local_directory(directory)?),
            ReportDestination::State(directory) => Some(directory),
            ReportDestination::Log => None,
        };
        let name = DeletionName::new(&run.run_name);
        let trash = deletion
            .keep_in_trash
            .filter(|keep_for| !keep_for.is_zero())
            .map(|keep_for| Trash {
                location: StateLocation::of(connection, &table.identity()).trash_of(&name),
                table: table.identity(),
                version_file: table.version_file(),
                keep_for,
                scope: deletion.trash_scope,
                earlier_metadata: deletion.earlier_metadata,
            });
        let origin = ReportOrigin {
            run: Some(run.run_name.clone()),
            run_uid: Some(run.ledger.id.clone()),
            cause: run.cause.clone(),
        };
        let removal = Removal {
            connection,
            header: ReportHeader::new(deletion.task, table, run.dry_run, origin, deletion.details),
            report: reports.map(|reports| name.report_in(&reports)),
            report_is_exempt,
            max_concurrent_deletes: deletion
                .max_concurrent
                .map_or(DEFAULT_CONCURRENT_DELETES, |limit| limit as usize),
            delete_function: run
                .delete_function
                .clone()
                .filter(|_| deletion.uses_delete_function),
            trash,
            pause: &run.pause,
            stop: &run.stop,
            progress: &context.progress,
        };
        Ok(match self {
            Self::DryRun(_) => removal.preview(plan).await,
            Self::Real(_) => removal.apply(plan).await,
        })
    }
}

impl ReadContext {
    /// A dry run must not write into the table's directory, where the state location is by default.
    fn report_destination(&self, table: &TableIdentity) -> ReportDestination<'_> {
        if let Some(directory) = &self.run.report_directory {
            return ReportDestination::Local(directory);
        }
        let state = StateLocation::of(&self.table.connection, table);
        if !self.run.dry_run || !table.location.contains(state.root()) {
            return ReportDestination::State(state.reports());
        }
        match &self.run.fallback_report_directory {
            Some(directory) => ReportDestination::Local(directory),
            None => ReportDestination::Log,
        }
    }
}

fn local_directory(directory: &Path) -> Result<Location, Error> {
    let unusable = || {
        Error::new(
            ErrorKind::InvalidSpec,
            "The report directory cannot be used.",
        )
    };
    let absolute = std::path::absolute(directory).map_err(|error| unusable().with_source(error))?;
    Location::parse(&absolute.to_string_lossy()).map_err(|error| unusable().with_source(error))
}
