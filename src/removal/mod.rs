//! The one way to delete: it takes a checked plan, and reports what really happened.

mod deleter;
pub mod guards;
mod order;
pub mod orphans;
mod owned;
pub mod ownership;
mod pause;
mod plan;
mod report;
pub mod trash;

use std::sync::Arc;

use futures::future::BoxFuture;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use tokio_util::sync::CancellationToken;

use self::deleter::Deleter;
pub use self::order::Age;
pub use self::owned::OwnedPlaces;
pub use self::pause::Pause;
pub use self::plan::{Candidate, Keep, Plan, Provenance, Reasons, Tally};
pub use self::report::Header;
use self::report::{Outcome, Report};
use self::trash::Trash;
use crate::catalog::Connection;
use crate::common::location::Location;
use crate::common::progress::Progress;
use crate::common::{Error, safeguard};

/// The most files that a dry run without a report lists in the log.
const MAX_LOGGED_FILES: usize = 1000;

/// A caller's own way to delete the file at a location.
pub type DeleteFunction =
    Arc<dyn Fn(String) -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

pub struct Removal<'a> {
    pub connection: &'a Connection,
    pub header: Header,
    /// `None` for a dry run that has no place for a report outside the table's directory.
    pub report: Option<Location>,
    /// Whether the report's place is the caller's own choice, and so outside what `allowedLocations` confines.
    pub report_is_exempt: bool,
    pub max_concurrent_deletes: usize,
    pub delete_function: Option<DeleteFunction>,
    pub trash: Option<Trash>,
    pub pause: &'a Pause,
    pub stop: &'a CancellationToken,
    pub progress: &'a Progress,
}

#[derive(Default)]
pub struct Removed {
    /// The files that the plan was to delete, less those that had to be kept after all.
    pub doomed: Tally,
    pub kept: Tally,
    pub kept_by_reason: Reasons,
    /// Includes `trashed`.
    pub deleted: Tally,
    pub trashed: Tally,
    /// When all of `trashed` may be deleted permanently.
    pub trash_due_time: Option<Time>,
    pub failed: Tally,
    pub report_location: Option<String>,
    pub trash_location: Option<String>,
    pub failure: Option<Error>,
}

impl Removed {
    /// The counts before anything is deleted.
    fn planned(plan: &Plan) -> Self {
        Self {
            doomed: plan.doomed,
            kept: plan.kept,
            kept_by_reason: plan.kept_by_reason.clone(),
            ..Default::default()
        }
    }
}

impl Removal<'_> {
    /// Writes only the report. Without a place for it, or if the credentials only read, it lists the files in the log.
    pub async fn preview(&self, mut plan: Plan) -> Removed {
        let mut removed = Removed::planned(&plan);
        match self.write_plan(&mut plan, Outcome::WouldDelete).await {
            Ok(()) => removed.report_location = self.report.as_ref().map(Location::to_string),
            Err(failure) => tracing::warn!(
                "The dry run has no report. {}",
                self.connection.to_failure(&failure).message
            ),
        }
        if removed.report_location.is_none() {
            removed.failure = self.log_plan(&mut plan).err();
        }
        removed
    }

    /// Deletes nothing unless the list of what may be deleted has been written first.
    pub async fn apply(&self, mut plan: Plan) -> Removed {
        let mut removed = Removed::planned(&plan);
        let applied = async {
            self.write_plan(&mut plan, Outcome::Pending).await?;
            removed.report_location = self.report.as_ref().map(Location::to_string);
            if let Some(trash) = self
                .trash
                .as_ref()
                .filter(|trash| plan.doomed.files > 0 || trash.earlier_metadata.is_some())
            {
                guards::check_allowed(self.connection, &trash.location).await?;
            } else if plan.doomed.files == 0 {
                return Ok(());
            }
            Deleter::new(self, plan.directory.clone())
                .await?
                .delete(&mut plan, &mut removed)
                .await
        };
        let failure = applied.await.err();
        Removed { failure, ..removed }
    }

    async fn write_plan(&self, plan: &mut Plan, outcome: Outcome) -> Result<(), Error> {
        let Some(file) = &self.report else {
            return Ok(());
        };
        if !self.report_is_exempt {
            guards::check_allowed(self.connection, file).await?;
        }
        let mut report = Report::new(&self.header, &plan.directory)?;
        for batch in plan.candidates.batches(1024)? {
            batch?
                .iter()
                .try_for_each(|file| report.push(file, outcome.clone()))?;
        }
        report.write(self.connection, file).await
    }

    /// Lists the files that would be deleted before those that would be kept.
    fn log_plan(&self, plan: &mut Plan) -> Result<(), Error> {
        let mut room = MAX_LOGGED_FILES;
        for lists_kept in [false, true] {
            for batch in plan.candidates.batches(1024)? {
                for file in batch?
                    .iter()
                    .filter(|file| file.keep.is_some() == lists_kept)
                    .take(room)
                {
                    room -= 1;
                    let path = self.connection.redact(&file.location(&plan.directory));
                    match file.keep {
                        Some(reason) => {
                            tracing::info!("Would keep {path:?} ({} bytes): {reason:?}.", file.size)
                        }
                        None => tracing::info!("Would delete {path:?} ({} bytes).", file.size),
                    }
                }
                if room == 0 {
                    break;
                }
            }
        }
        let total = plan.doomed.files + plan.kept.files;
        if total > MAX_LOGGED_FILES as i64 {
            tracing::info!(
                "The log lists only {MAX_LOGGED_FILES} of {total} files. For a full report, give the Catalog a stateLocation outside the table's directory, or use lakewarden run --dry-run."
            );
        }
        Ok(())
    }

    fn is_halted(&self) -> bool {
        safeguard!(
            "the pause stops a deletion under way",
            self.stop.is_cancelled() || self.pause.is_on(),
            self.stop.is_cancelled()
        )
    }
}
