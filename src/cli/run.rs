//! `lakewarden run`, which executes runs and policies in this process, without a cluster.

use std::sync::Arc;

use kube::ResourceExt;
use tokio_util::sync::CancellationToken;

use super::arguments::RunArguments;
use super::error::check_runs_succeeded;
use super::manifests::Manifests;
use super::workload::{self, Workload};
use super::{CommandError, discovery, duplicates, output, print, progress};
use crate::api::condition::{self, COMMITTED};
use crate::api::{MaintenanceRun, MaintenanceRunStatus};
use crate::removal::Pause;
use crate::removal::ownership::OwnershipChecker;
use crate::worker::{self, run::Run};

/// The temporary directory that holds the reports of all dry runs of this command.
static DRY_RUN_REPORTS: std::sync::LazyLock<std::path::PathBuf> =
    std::sync::LazyLock::new(crate::tasks::temporary_report_directory);

pub async fn run(arguments: &RunArguments) -> Result<(), CommandError> {
    run_and_print(arguments, &worker::stop_on_signal()?).await?;
    Ok(())
}

/// Executes the runs, prints their results, and returns them if all succeeded.
///
/// The runs execute one at a time, because each one uses all cores. A failed run does not prevent
/// the later ones.
pub async fn run_and_print(
    arguments: &RunArguments,
    stop: &CancellationToken,
) -> Result<Vec<MaintenanceRun>, CommandError> {
    let mut manifests = Manifests::read(&arguments.files)?;
    let Some(discovered) = stop
        .run_until_cancelled(discovery::add_tables(&mut manifests))
        .await
    else {
        return Err(CommandError::Failed(
            "the command was stopped before any run started".to_owned(),
        ));
    };
    let listing = discovered?;
    stop.run_until_cancelled(duplicates::identify_tables(&mut manifests))
        .await;
    let pause = Pause::default();
    if manifests.is_paused {
        pause.turn_on();
    }
    let mut runs = Vec::new();
    for workload in workload::plan(&manifests, &arguments.tables)? {
        runs.push(execute(workload, arguments, pause.clone(), stop).await);
    }
    print(&output::render(&runs, arguments.output)?)?;
    check_runs_succeeded(&runs)?;
    listing.check()?;
    Ok(runs)
}

/// Executes one run, and returns it with the status that the operator would give it.
async fn execute(
    workload: Workload,
    arguments: &RunArguments,
    pause: Pause,
    stop: &CancellationToken,
) -> MaintenanceRun {
    let Workload {
        mut run,
        table,
        connection,
        catalogs,
        survey,
    } = workload;
    run.spec.dry_run |= arguments.dry_run;
    let name = run.name_any();
    let start_time = condition::now();
    let counters = Arc::default();
    let dry_run_reports = run.spec.dry_run.then(|| DRY_RUN_REPORTS.as_path());
    let work = Run {
        stage: Default::default(),
        name: &name,
        spec: &run.spec,
        table: &table.spec,
        connection: &connection,
        catalogs,
        report_directory: arguments.report_dir.as_deref().or(dry_run_reports),
        progress: &counters,
        ledger: Arc::default(),
        ownership: Arc::new(OwnershipChecker::local(survey)),
        pause,
        reports_version: false,
    };
    let bars = progress::Bars::show(&table.name_any(), counters.clone());
    let summary = work.execute(run.spec.timeout(), stop).await;
    drop(bars);
    let own_commit = summary
        .commits
        .iter()
        .find(|commit| commit.id == work.ledger.id);

    let generation = *run.metadata.generation.get_or_insert(1);
    let mut conditions = Vec::new();
    let completion_time = condition::now();
    condition::set_succeeded(
        &mut conditions,
        &run.with_retention_note(&summary.to_condition(run.spec.dry_run)),
        Some(generation),
        &completion_time,
    );
    if let Some(commit) = own_commit {
        condition::set(
            &mut conditions,
            COMMITTED,
            &commit.to_condition(),
            Some(generation),
            &completion_time,
        );
    }
    run.status = Some(MaintenanceRunStatus {
        observed_generation: Some(generation),
        conditions,
        start_time: Some(start_time),
        completion_time: Some(completion_time),
        retryable: summary.failure.is_some_and(|failure| failure.is_retryable),
        next_due_time: summary.next_due_time,
        tasks: summary.tasks,
        ..Default::default()
    });
    run
}
