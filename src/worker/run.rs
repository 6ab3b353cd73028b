use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::api::progress::Progress;
use crate::api::protocol::Summary;
use crate::api::{MaintenanceRunSpec, Reason, TableSpec, TaskResult};
use crate::catalog::Connection;
use crate::tasks::DeleteOrphanFiles;

/// One run, in a Job or on the command line.
pub struct Run<'a> {
    pub name: &'a str,
    pub spec: &'a MaintenanceRunSpec,
    pub table: &'a TableSpec,
    pub connection: &'a Connection,
    pub report_directory: Option<&'a Path>,
    pub progress: &'a Arc<Progress>,
}

impl Run<'_> {
    /// At the timeout, as on `stop`, requests in flight finish and the report tells what they did.
    pub async fn execute(&self, timeout: Duration, stop: &CancellationToken) -> Summary {
        let stop = stop.child_token();
        let mut tasks = pin!(self.tasks(&stop));
        if let Ok(summary) = tokio::time::timeout(timeout, &mut tasks).await {
            return summary;
        }
        stop.cancel();
        let mut summary = tasks.await;
        if let Some(failure) = summary.failure.as_mut().filter(|failure| failure.reason == Reason::Interrupted) {
            let limit = humantime::format_duration(self.spec.timeout());
            *failure =
                Reason::TimedOut.because(format!("The timeout of {limit} passed. {} Raise timeout.", failure.message));
        }
        summary
    }

    async fn tasks(&self, stop: &CancellationToken) -> Summary {
        let table = match self.connection.table(self.table) {
            Ok(table) => table,
            Err(failure) => return failure.into(),
        };
        let mut summary = Summary::default();
        for spec in self.spec.tasks.iter().filter_map(|task| task.delete_orphan_files.clone()) {
            let mut task = DeleteOrphanFiles::new(&table, spec).dry_run(self.spec.dry_run).within_run(
                self.name,
                stop,
                self.progress,
            );
            if let Some(directory) = self.report_directory {
                task = task.report_directory(directory);
            }
            let (result, failure) = match task.execute().await {
                Ok(result) => (Some(result), None),
                Err(error) => (error.result.map(|result| *result), Some(error.failure)),
            };
            summary.tasks.extend(result.map(|result| TaskResult { delete_orphan_files: Some(result) }));
            if failure.is_some() {
                return Summary { failure, ..summary };
            }
        }
        summary
    }
}
