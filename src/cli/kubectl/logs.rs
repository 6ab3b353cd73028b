//! `logs`: from a run, or a Table, to its worker's log.

use std::io::Write;
use std::time::Duration;

use futures::AsyncBufReadExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::LogParams;

use super::arguments::{LogsArguments, Target};
use super::cluster::Cluster;
use super::{invalid, note};
use crate::api::{MaintenanceRun, Table};
use crate::cli::{Exit, output};
use crate::common::terminal::{escape, escape_lines};

const WORKER_CONTAINER: &str = "worker";
const JOB_LABEL: &str = "batch.kubernetes.io/job-name";
const POLL: Duration = Duration::from_millis(500);

pub async fn logs(cluster: &Cluster, arguments: &LogsArguments) -> Result<(), Exit> {
    let name = match &arguments.target {
        Target::Run(name) => name.clone(),
        Target::Table(table) => latest_run(cluster, table).await?,
        Target::Policy(_) => {
            return Err(invalid(
                "a policy has a run for each Table: give table/NAME or run/NAME",
            ));
        }
    };
    let pod = started_pod(cluster, &name, arguments.follow).await?;
    let request = LogParams {
        container: Some(WORKER_CONTAINER.to_owned()),
        follow: arguments.follow,
        tail_lines: arguments.tail.map(i64::from),
        ..Default::default()
    };
    let log = cluster
        .api::<Pod>()
        .log_stream(&pod, &request)
        .await
        .map_err(|error| cluster.explain(error))?;
    let (mut log, mut line) = (std::pin::pin!(log), Vec::new());
    let broken = |error| {
        Exit::Broken(format!(
            "the log of the pod {pod} broke off: {error}. Ask for it again."
        ))
    };
    while log.read_until(b'\n', &mut line).await.map_err(broken)? > 0 {
        match std::io::stdout().write_all(escape_lines(&String::from_utf8_lossy(&line)).as_bytes())
        {
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => break,
            written => written?,
        }
        line.clear();
    }
    Ok(())
}

/// The one that is working, if there is one, and not those that are queued behind it.
async fn latest_run(cluster: &Cluster, table: &str) -> Result<String, Exit> {
    // A run applied by hand has no label for its Table.
    let runs = cluster.list(Some(cluster.namespace()), None, |run: MaintenanceRun| {
        let start = run
            .status
            .as_ref()
            .and_then(|status| status.start_time.clone());
        let is_unfinished = run.succeeded().is_none();
        (run.spec.table_ref.name == table).then(|| {
            (
                is_unfinished,
                start,
                run.creation_timestamp(),
                run.name_any(),
            )
        })
    });
    let Some((.., name)) = runs.await?.into_iter().max() else {
        cluster.get::<Table>(table).await?;
        return Err(Exit::Broken(format!(
            "the Table {table} has no run, or its policy has pruned them. `kubectl lakewarden \
             run` starts one."
        )));
    };
    note(&format!("The latest run is {name}."));
    Ok(name)
}

async fn started_pod(cluster: &Cluster, name: &str, waits: bool) -> Result<String, Exit> {
    let mut said = String::new();
    loop {
        let run: MaintenanceRun = cluster.get(name).await?;
        if let Some(job) = run
            .status
            .as_ref()
            .and_then(|status| status.job_name.as_ref())
        {
            let labels = format!("{JOB_LABEL}={job}");
            let started = |pod: Pod| has_started(&pod).then(|| pod.name_any());
            if let Some(pod) = cluster
                .list(Some(cluster.namespace()), Some(&labels), started)
                .await?
                .pop()
            {
                return Ok(pod);
            }
        }
        let state = run
            .summary()
            .map_or("The operator has not seen it.".to_owned(), |summary| {
                format!("{}: {}", summary.reason, escape(&summary.message))
            });
        if run.succeeded().is_some() {
            let reports = output::results(&run).filter_map(|result| result.report_location());
            return Err(Exit::Broken(format!(
                "the pod of the run {name} is gone, or never started, so there is no log. \
                 `kubectl -n {} get lwrun {name} -o yaml` has its results.\n{state}{}",
                cluster.namespace(),
                reports
                    .map(|report| format!("\nreport: {}", escape(&report)))
                    .collect::<String>()
            )));
        }
        if !waits {
            return Err(Exit::Broken(format!(
                "the run {name} has no worker yet; -f waits for it. {state}"
            )));
        }
        if said != state {
            note(&format!("Waiting for the worker. {state}"));
            said = state;
        }
        tokio::time::sleep(POLL).await;
    }
}

fn has_started(pod: &Pod) -> bool {
    let containers = pod
        .status
        .iter()
        .flat_map(|status| &status.container_statuses)
        .flatten();
    let mut states = containers
        .filter(|container| container.name == WORKER_CONTAINER)
        .flat_map(|worker| &worker.state);
    states.any(|state| state.running.is_some() || state.terminated.is_some())
}
