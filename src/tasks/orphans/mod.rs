//! `deleteOrphanFiles`: listed, older than the cutoff, and reached by no snapshot.

mod listing;
mod live;
mod neighbours;
mod pending;
mod planner;
mod scope;
mod unlisted;
mod versions;

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;

use futures::{FutureExt, TryFutureExt};
use tokio_util::sync::CancellationToken;

use super::TaskError;
use crate::api::location::Location;
use crate::api::progress::Progress;
use crate::api::{DeleteOrphanFilesResult, DeleteOrphanFilesSpec, Failure, Reason, validate};
use crate::catalog::TableHandle;
use crate::removal::{DeleteFunction, Header, Removal};

const TASK: &str = "deleteOrphanFiles";
const DEFAULT_CONCURRENT_DELETES: i32 = 8;

/// Deletes the files under a table that no snapshot reaches.
///
/// ```no_run
/// # use lakewarden::{api::DeleteOrphanFilesSpec, catalog::TableHandle, tasks::DeleteOrphanFiles};
/// # async fn example(table: TableHandle) -> Result<(), Box<dyn std::error::Error>> {
/// let mut spec = DeleteOrphanFilesSpec::default();
/// spec.older_than = Some("7d".to_owned());
/// spec.max_concurrent_deletes = Some(16);
/// let result = DeleteOrphanFiles::new(&table, spec)
///     .delete_with(|path| async move { tokio::fs::remove_file(path).await })
///     .execute()
///     .await?;
/// println!("deleted {} files", result.deleted_files);
/// # Ok(()) }
/// ```
#[must_use]
pub struct DeleteOrphanFiles {
    table: TableHandle,
    spec: DeleteOrphanFilesSpec,
    dry_run: bool,
    report_directory: Option<PathBuf>,
    run_name: String,
    delete_function: Option<DeleteFunction>,
    stop: CancellationToken,
    progress: Arc<Progress>,
}

impl DeleteOrphanFiles {
    /// A real run, with its report in the table's state location.
    pub fn new(table: &TableHandle, spec: DeleteOrphanFilesSpec) -> Self {
        Self {
            table: table.clone(),
            spec,
            dry_run: false,
            report_directory: None,
            run_name: TASK.to_owned(),
            delete_function: None,
            stop: CancellationToken::new(),
            progress: Arc::default(),
        }
    }

    /// Reports what would go, and deletes nothing. Every guard still applies.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Writes the report to this local directory instead.
    pub fn report_directory(self, directory: impl Into<PathBuf>) -> Self {
        Self { report_directory: Some(directory.into()), ..self }
    }

    /// Calls `delete` with the location of each orphan, instead of asking the store. At most
    /// `max_concurrent_deletes` calls are in flight. An error counts that file as failed, and the others go on.
    pub fn delete_with<F, E>(self, delete: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        let erased: DeleteFunction =
            Arc::new(move |path| delete(path).map_err(|error| error.into().to_string()).boxed());
        Self { delete_function: Some(erased), ..self }
    }

    pub(crate) fn within_run(self, name: &str, stop: &CancellationToken, progress: &Arc<Progress>) -> Self {
        Self { run_name: name.to_owned(), stop: stop.clone(), progress: progress.clone(), ..self }
    }

    /// Plans, checks every guard, and only then deletes. A file that cannot be deleted fails the task.
    pub async fn execute(self) -> Result<DeleteOrphanFilesResult, TaskError<DeleteOrphanFilesResult>> {
        let (result, failure) = match self.plan_and_apply().await {
            Ok((result, None)) => return Ok(result),
            Ok((result, Some(failure))) => (Some(Box::new(result)), failure),
            Err(failure) => (None, failure),
        };
        Err(TaskError { failure: self.table.connection.redact_failure(failure), result })
    }

    async fn plan_and_apply(&self) -> Result<(DeleteOrphanFilesResult, Option<Failure>), Failure> {
        validate::delete_orphan_files(TASK, &self.spec).into_result()?;
        let planning = planner::plan(&self.table, &self.spec, &self.progress).boxed();
        let planned = self.stop.run_until_cancelled(planning).await;
        let planned = planned.ok_or_else(|| Reason::Interrupted.because("Stopped before anything was deleted."))??;

        let connection = &self.table.connection;
        let reports = match &self.report_directory {
            Some(directory) => local_directory(directory)?,
            None => connection.state_location(&planned.table).join("reports"),
        };
        let unique = &uuid::Uuid::new_v4().simple().to_string()[..8];
        let run = crate::api::names::label_value(&self.run_name);
        let removal = Removal {
            connection,
            header: Header::new(TASK, &planned.table, self.dry_run, planned.details),
            report: reports.join(&format!("{}-{run}-{unique}.jsonl", chrono::Utc::now().format("%Y%m%dT%H%M%SZ"))),
            report_is_exempt: self.report_directory.is_some(),
            max_concurrent_deletes: self.spec.max_concurrent_deletes.unwrap_or(DEFAULT_CONCURRENT_DELETES) as usize,
            delete_function: self.delete_function.clone(),
            stop: &self.stop,
            progress: &self.progress,
        };
        let (orphans, kept) = (planned.plan.doomed, planned.plan.kept);
        let removed =
            if self.dry_run { removal.preview(planned.plan).await } else { removal.apply(planned.plan).await };
        let result = DeleteOrphanFilesResult {
            listed_files: planned.listed_files,
            orphan_files: orphans.files,
            orphan_bytes: orphans.bytes,
            deleted_files: removed.deleted.files,
            deleted_bytes: removed.deleted.bytes,
            failed_files: removed.failed.files,
            kept_files: kept.files,
            report_location: removed.has_report.then(|| removal.report.to_string()),
        };
        Ok((result, removed.failure))
    }
}

fn local_directory(directory: &std::path::Path) -> Result<Location, Failure> {
    let absolute = std::path::absolute(directory).map_err(|error| error.to_string());
    absolute
        .and_then(|path| Location::parse(&path.to_string_lossy()))
        .map_err(|error| Reason::InvalidSpec.because(format!("The report directory cannot be used: {error}.")))
}
