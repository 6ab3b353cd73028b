//! The worker inside a Job: its order comes from a file, its Secrets from the environment.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::run::Run;
use super::survey::survey;
use crate::api::progress::Progress;
use crate::api::protocol::{self, RunOrder, Summary, Work, WorkOrder};
use crate::api::{Failure, Reason, names};
use crate::catalog::Connection;
use crate::commit::Ledger;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

pub async fn work(order_file: &Path, digest: &str, stop: &CancellationToken) -> Summary {
    let worked = async {
        let order = read_order(order_file, digest)?;
        let connection = Connection::new(&order.catalog, secret_properties(order.catalog.properties_from.len()))?;
        match order.work {
            Work::Run(run) => Ok(execute(&run, &connection, stop).await),
            Work::Survey(targets) => {
                let surveyed = stop.run_until_cancelled(survey(&connection, targets, print_line)).await;
                surveyed
                    .ok_or_else(|| Reason::Interrupted.because("The survey was stopped."))?
                    .map(|()| Summary::default())
            }
        }
    };
    let summary = worked.await.unwrap_or_else(|failure: Failure| failure.into());
    print_line(&serde_json::json!({"summary": summary}));
    summary
}

/// The digest is in the Job's spec, so that the right to edit ConfigMaps does not steer a Catalog's credentials.
fn read_order(file: &Path, digest: &str) -> Result<WorkOrder, Failure> {
    let unusable = |problem: &dyn std::fmt::Display| {
        Reason::WorkerFailed.because(format!("Cannot use the order in {}: {problem}.", file.display()))
    };
    let text = std::fs::read_to_string(file).map_err(|error| unusable(&error))?;
    if names::digest(&[&text]) != digest {
        return Err(unusable(&"it is not the one that the operator wrote; find out who changed the ConfigMap"));
    }
    let order: WorkOrder = serde_json::from_str(&text).map_err(|error| unusable(&error))?;
    if order.format_version > protocol::VERSION {
        return Err(unusable(&"it is from a newer operator; give the operator and its workers the same image"));
    }
    Ok(order)
}

fn secret_properties(secrets: usize) -> BTreeMap<String, String> {
    let of_secret = |prefix: String| {
        std::env::vars_os().filter_map(move |(name, value)| {
            Some((name.to_str()?.strip_prefix(&prefix)?.to_owned(), value.to_string_lossy().into_owned()))
        })
    };
    (0..secrets).map(protocol::secret_prefix).flat_map(of_secret).collect()
}

fn print_line<T: Serialize>(line: &T) {
    // A line that is lost makes the log not add up, which the operator checks.
    if let Ok(json) = serde_json::to_string(line) {
        _ = writeln!(std::io::stdout().lock(), "{json}");
    }
}

async fn execute(order: &RunOrder, connection: &Connection, stop: &CancellationToken) -> Summary {
    let progress = Arc::<Progress>::default();
    let run = Run {
        name: &order.name,
        spec: &order.spec,
        table: &order.table,
        connection,
        report_directory: None,
        progress: &progress,
        ledger: Arc::new(Ledger::new(order.id.clone(), order.unsettled.clone())),
    };
    let left = SystemTime::from(order.deadline.0).duration_since(SystemTime::now()).unwrap_or_default();
    let logger = tokio::spawn(log_progress(progress.clone()));
    let summary = run.execute(left, stop).await;
    logger.abort();
    summary
}

async fn log_progress(progress: Arc<Progress>) {
    loop {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        tracing::info!(
            listed_files = progress.listed_files.get(),
            read_manifests = progress.read_manifests.get(),
            manifests = progress.manifests.get(),
            finished_deletes = progress.finished_deletes.get(),
            deletes = progress.deletes.get(),
            "progress"
        );
    }
}
