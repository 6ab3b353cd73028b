//! `deleteOrphanFiles`: listed, older than the cutoff, and reached by no snapshot.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;

use futures::{FutureExt, TryFutureExt};

use super::TaskError;
use super::context::{Deletion, Progressed, TaskContext};
use crate::api::{DeleteOrphanFilesResult, DeleteOrphanFilesSpec, TrashSpec, validate};
use crate::catalog::TableHandle;
use crate::common::host;
use crate::removal::trash::Takes;
use crate::removal::{DeleteFunction, orphans};
use crate::table::Table;

const TASK: &str = "deleteOrphanFiles";

/// Deletes the files under a table that no snapshot reaches. For Delta, that is a full VACUUM.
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
    context: TaskContext,
    spec: DeleteOrphanFilesSpec,
    delete_function: Option<DeleteFunction>,
}

impl DeleteOrphanFiles {
    /// A real run, with its report in the table's state location.
    pub fn new(table: &TableHandle, spec: DeleteOrphanFilesSpec) -> Self {
        Self::within(TaskContext::alone(table), spec)
    }

    pub(crate) fn within(context: TaskContext, spec: DeleteOrphanFilesSpec) -> Self {
        Self {
            context,
            spec,
            delete_function: None,
        }
    }

    /// Reports what would be deleted, and deletes nothing. Every guard still applies. Unless the Catalog has a
    /// `stateLocation`, the report is written to a new temporary folder, and not into the table's directory.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.context.dry_run = dry_run;
        self
    }

    /// Writes the report to this local directory instead.
    pub fn report_directory(mut self, directory: impl Into<PathBuf>) -> Self {
        self.context.report_directory = Some(directory.into());
        self
    }

    /// Calls `delete` with the location of each orphan, instead of asking the store. At most
    /// `max_concurrent_deletes` calls are in flight. An error counts that file as failed, and the others go on.
    ///
    /// The function takes the place of the default trash. If the spec sets `trash`, each file is copied there first.
    pub fn delete_with<F, E>(mut self, delete: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        let erased: DeleteFunction = Arc::new(move |path| {
            delete(path)
                .map_err(|error| error.into().to_string())
                .boxed()
        });
        self.spec.trash.get_or_insert_with(|| TrashSpec::new("0s"));
        Self {
            delete_function: Some(erased),
            ..self
        }
    }

    /// Plans, checks every guard, and only then deletes. A file that cannot be deleted fails the task.
    pub async fn execute(
        self,
    ) -> Result<DeleteOrphanFilesResult, TaskError<DeleteOrphanFilesResult>> {
        self.context.conclude(self.plan_and_apply().await)
    }

    async fn plan_and_apply(&self) -> Progressed<DeleteOrphanFilesResult> {
        validate::delete_orphan_files(TASK, &self.spec).into_result()?;
        let (context, started) = (&self.context, host::now());
        context.check_not_paused()?;
        let table = context
            .unless_stopped(Table::load(&context.table).boxed())
            .await?;
        let skipped = context.replica_skip_reason(&table.identity()).await?;
        if skipped.is_some() {
            return Ok((
                DeleteOrphanFilesResult {
                    skipped,
                    ..Default::default()
                },
                None,
            ));
        }
        let planning = orphans::plan(context, &self.spec, table, started);
        let planned = context.unless_stopped(planning).await?;
        let emptied = context
            .empty_trash(
                TASK,
                &planned.table,
                planned.due,
                self.spec.max_concurrent_deletes,
            )
            .await?;
        let deletion = Deletion {
            task: TASK,
            keep_in_trash: Some(crate::api::task::Spec::settings(&self.spec)?.keep_in_trash()),
            trash_takes: if self.spec.trash.is_some() {
                Takes::Everything
            } else {
                Takes::UnknownFiles
            },
            details: planned.details,
            max_concurrent: self.spec.max_concurrent_deletes,
            function: self.delete_function.clone(),
            ..Default::default()
        };
        let removed = self
            .context
            .remove(&planned.table, planned.plan, deletion)
            .await?;
        let result = DeleteOrphanFilesResult {
            listed_files: planned.listed_files,
            orphan_files: removed.doomed.files,
            orphan_bytes: removed.doomed.bytes,
            change_data_files: planned.change_data_files,
            deleted_files: removed.deleted.files,
            deleted_bytes: removed.deleted.bytes,
            failed_files: removed.failed.files,
            kept_files: removed.kept.files,
            kept_by_reason: removed.kept_by_reason.to_result(),
            trashed_files: removed.trashed.files,
            trashed_bytes: removed.trashed.bytes,
            trash_due_time: removed.trash_due_time,
            emptied_files: emptied.deleted.files,
            trash_location: removed.trash_location,
            trash_report_location: emptied.report_location,
            report_location: removed.report_location,
            skipped: None,
        };
        Ok((result, removed.failure.or(emptied.failure)))
    }
}
