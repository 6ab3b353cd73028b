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
use crate::api::CatalogSpec;
use crate::api::known_properties::CA_BUNDLE;
use crate::api::ownership::Neighbourhood;
use crate::api::protocol::{self, RunOrder, Stage, Summary, Work, WorkOrder};
use crate::catalog::Connection;
use crate::commit::Ledger;
use crate::common::progress::Progress;
use crate::common::{Failure, Reason, digest};
use crate::removal::Pause;
use crate::removal::ownership::Ownership;

/// Kubernetes sets it in the pods of an Indexed Job.
const SHARD_VARIABLE: &str = "JOB_COMPLETION_INDEX";
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

pub async fn work(
    order_file: &Path,
    digest: &str,
    pause: Pause,
    stop: &CancellationToken,
) -> Summary {
    let worked = async {
        let order = read_order(order_file, digest)?;
        let connection = connect(&order.catalog, None)?;
        match order.work {
            Work::Run(run) => execute(&run, &connection, pause, stop).await,
            Work::Survey(work) => {
                let survey = survey(
                    &connection,
                    work,
                    order.catalog.discovery.as_ref(),
                    print_line,
                );
                let surveyed = stop.run_until_cancelled(survey).await;
                surveyed
                    .ok_or_else(|| Failure::new(Reason::Interrupted, "The survey was stopped."))?
                    .map(|()| Summary::default())
            }
        }
    };
    let summary = worked
        .await
        .unwrap_or_else(|failure: Failure| failure.into());
    print_line(&serde_json::json!({"summary": summary}));
    summary
}

/// The digest is in the Job's spec, so that the right to edit ConfigMaps does not steer a Catalog's credentials.
fn read_order(file: &Path, digest: &str) -> Result<WorkOrder, Failure> {
    let unusable = |problem: &dyn std::fmt::Display| {
        Failure::new(
            Reason::WorkerFailed,
            format!("Cannot use the order in {}: {problem}.", file.display()),
        )
    };
    let content = std::fs::File::open(file).map_err(|error| unusable(&error))?;
    let text = if file.to_string_lossy().ends_with(protocol::GZIP_SUFFIX) {
        std::io::read_to_string(flate2::read::GzDecoder::new(content))
    } else {
        std::io::read_to_string(content)
    };
    let text = text.map_err(|error| unusable(&error))?;
    if digest::sha256_of_parts(&[&text]) != digest {
        return Err(unusable(
            &"it is not the one that the operator wrote; find out who changed the ConfigMap",
        ));
    }
    let order: WorkOrder = serde_json::from_str(&text).map_err(|error| unusable(&error))?;
    if order.format_version > protocol::VERSION {
        return Err(unusable(
            &"it is from a newer operator; give the operator and its workers the same image",
        ));
    }
    Ok(order)
}

fn connect(catalog: &CatalogSpec, target: Option<usize>) -> Result<Connection, Failure> {
    let of_secret = |(_, prefix): (&str, String)| {
        std::env::vars_os().filter_map(move |(name, value)| {
            Some((
                name.to_str()?.strip_prefix(&prefix)?.to_owned(),
                value.to_string_lossy().into_owned(),
            ))
        })
    };
    let mut properties: BTreeMap<_, _> = protocol::secret_prefixes(catalog, target)
        .flat_map(of_secret)
        .collect();
    if catalog.ca_bundle_ref.is_some() {
        let bundle = std::fs::read_to_string(
            Path::new(&protocol::ca_bundle_folder(target)).join(protocol::CA_BUNDLE_FILE),
        );
        let bundle = bundle.map_err(|error| {
            Failure::new(Reason::InvalidSpec, format!("spec.caBundleRef: {error}."))
        })?;
        properties.insert(CA_BUNDLE.to_owned(), bundle);
    }
    Connection::new(catalog, properties)
}

/// Returns the size of the line in the kubelet's log file, where it follows a time and the stream's name.
fn print_line<T: Serialize>(line: &T) -> usize {
    const LOG_PREFIX_BYTES: usize = 46;
    // A line that is lost makes the log not add up, which the operator checks.
    let Ok(json) = serde_json::to_string(line) else {
        return 0;
    };
    let text = crate::common::terminal::escape(&json).to_string();
    _ = writeln!(std::io::stdout().lock(), "{text}");
    LOG_PREFIX_BYTES + text.len()
}

async fn execute(
    order: &RunOrder,
    connection: &Connection,
    pause: Pause,
    stop: &CancellationToken,
) -> Result<Summary, Failure> {
    let mut catalogs = BTreeMap::new();
    for (index, (name, spec)) in order.targets.iter().enumerate() {
        let connection = connect(spec, Some(index));
        let named = |failure: Failure| {
            Failure::new(
                failure.reason,
                format!("The Catalog {name}: {}", failure.message),
            )
        };
        catalogs.insert(name.clone(), connection.map_err(named)?);
    }
    let progress = Arc::<Progress>::default();
    let mut stage = order.stage.clone();
    if let Stage::Copy { shard, .. } = &mut stage {
        let index = std::env::var(SHARD_VARIABLE)
            .ok()
            .and_then(|index| index.parse().ok());
        *shard = index.ok_or_else(|| {
            Failure::new(
                Reason::WorkerFailed,
                format!("{SHARD_VARIABLE} names no shard."),
            )
        })?;
    }
    let mut connections = catalogs.clone();
    // The ownership check knows a Catalog by its connection, so one that is also a target must have only one.
    let own_name = &order.table.catalog_ref.name;
    let connection = connections
        .entry(own_name.clone())
        .or_insert_with(|| connection.clone())
        .clone();
    let no_claims = || Neighbourhood {
        locations: Some(Vec::new()),
        ..Default::default()
    };
    let ownership = Ownership::of_order(
        order.ownership.clone().unwrap_or_else(no_claims),
        connections,
    );
    let run = Run {
        ownership: Arc::new(ownership),
        stage,
        name: &order.name,
        spec: &order.spec,
        table: &order.table,
        connection: &connection,
        catalogs: Arc::new(catalogs),
        report_directory: None,
        progress: &progress,
        pause,
        ledger: Arc::new(Ledger::new(order.id.clone(), order.unsettled.clone())),
    };
    let left = SystemTime::from(order.deadline.0)
        .duration_since(SystemTime::now())
        .unwrap_or_default();
    let logger = tokio::spawn(log_progress(progress.clone()));
    let summary = run.execute(left, stop).await;
    logger.abort();
    Ok(summary)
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
            finished_copies = progress.finished_copies.get(),
            copies = progress.copies.get(),
            "progress"
        );
    }
}
