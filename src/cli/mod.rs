//! The command line. Its flags, exit codes and JSON are stable; this Rust module is not.

mod arguments;
mod demo;
mod discovery;
mod duplicates;
mod inventory;
mod kubectl;
mod manifests;
mod output;
mod ownership;
mod progress;
mod run;
mod status;
mod workload;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use kube::ResourceExt;
use tracing_subscriber::EnvFilter;

use self::arguments::{
    Command, CrdsArguments, OperatorArguments, ValidateArguments, WorkerArguments,
};
use self::manifests::Manifests;
use crate::api::{MaintenanceRun, Reason, crds};
use crate::common::terminal;
use crate::common::urls::hide_credentials_in_text;
use crate::removal::Pause;
use crate::{operator, worker};

/// Why a command ends with a code other than 0.
#[derive(Debug)]
enum Exit {
    /// A run failed or was refused, and the output says why.
    RunFailed,
    CommitUnknown,
    Broken(String),
    Invalid(Vec<String>),
}

impl Exit {
    /// How a command ends whose runs have ended so.
    fn after(runs: &[MaintenanceRun]) -> Result<(), Self> {
        let mut conditions = runs
            .iter()
            .flat_map(|run| &run.status)
            .flat_map(|status| &status.conditions);
        if conditions.any(|condition| condition.reason == Reason::CommitStateUnknown.to_string()) {
            return Err(Self::CommitUnknown);
        }
        if runs.iter().all(|run| run.succeeded() == Some(true)) {
            Ok(())
        } else {
            Err(Self::RunFailed)
        }
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&match self {
            Self::RunFailed => "a run failed".to_owned(),
            Self::CommitUnknown => "a commit's state is unknown".to_owned(),
            Self::Broken(error) => error.clone(),
            Self::Invalid(errors) => errors.join("; "),
        })
    }
}

impl<E: std::error::Error> From<E> for Exit {
    fn from(error: E) -> Self {
        Self::Broken(error.to_string())
    }
}

/// Runs the command in the process's arguments.
pub fn main() -> ExitCode {
    crate::common::parquet_panics::hush();
    if kubectl::is_called() {
        let arguments = kubectl::Arguments::parse();
        // The client would log each error that the plugin goes on to explain.
        start_logging("off", false);
        return run_to_end(kubectl::dispatch(arguments));
    }
    let command = Command::parse();
    start_logging(
        "warn,lakewarden=info",
        matches!(command, Command::Operator(_) | Command::Worker(_)),
    );
    run_to_end(dispatch(command))
}

fn run_to_end(command: impl Future<Output = Result<(), Exit>>) -> ExitCode {
    let ended = tokio::runtime::Runtime::new()
        .map_err(Exit::from)
        .and_then(|runtime| {
            let ended = runtime.block_on(command);
            // A stopped run may have left a read hanging on a dead disk.
            runtime.shutdown_background();
            ended
        });
    let (code, errors) = match ended {
        Ok(()) => (0, Vec::new()),
        Err(Exit::RunFailed) => (1, Vec::new()),
        Err(Exit::Broken(error)) => (1, vec![error]),
        Err(Exit::Invalid(errors)) => (
            2,
            errors
                .iter()
                .map(|error| terminal::escape(error).into_owned())
                .collect(),
        ),
        Err(Exit::CommitUnknown) => (3, Vec::new()),
    };
    for error in errors {
        _ = writeln!(
            std::io::stderr(),
            "error: {}",
            terminal::escape_lines(&hide_credentials_in_text(&error))
        );
    }
    ExitCode::from(code)
}

fn start_logging(default_filter: &str, as_json: bool) {
    let filter =
        EnvFilter::try_from_env("LAKEWARDEN_LOG").unwrap_or_else(|_| default_filter.into());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(|| terminal::LogWriter)
        .with_target(false);
    if as_json {
        logs.json().flatten_event(true).init();
    } else {
        logs.without_time().with_ansi(false).init();
    }
}

/// Writes to standard output, with control characters escaped.
/// A reader that has gone, as `head` does, is not an error.
fn print(text: &str) -> Result<(), Exit> {
    match std::io::stdout()
        .lock()
        .write_all(terminal::escape_lines(text).as_bytes())
    {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

async fn dispatch(command: Command) -> Result<(), Exit> {
    match command {
        Command::Run(arguments) => run::run(&arguments).await,
        Command::Validate(arguments) => validate(&arguments),
        Command::Status(arguments) => status::status(&arguments).await,
        Command::Inventory(action) => inventory::inventory(&action).await,
        Command::Crds(arguments) => write_crds(&arguments),
        Command::Demo(arguments) => demo::demo(&arguments).await,
        Command::Operator(arguments) => operate(*arguments).await,
        Command::Worker(arguments) => work(&arguments).await,
    }
}

fn validate(arguments: &ValidateArguments) -> Result<(), Exit> {
    let manifests = Manifests::read(&arguments.files)?;
    // On a cluster the rest may be applied from elsewhere.
    for missing in workload::missing_references(&manifests) {
        tracing::warn!("{missing}");
    }
    workload::warn_of_conflicts(&manifests);
    print(&format!(
        "Valid: {} Catalog, {} Table, {} MaintenancePolicy, {} MaintenanceRun.\n",
        manifests.catalogs.len(),
        manifests.tables.len(),
        manifests.policies.len(),
        manifests.runs.len()
    ))
}

fn write_crds(arguments: &CrdsArguments) -> Result<(), Exit> {
    for crd in crds::all() {
        let yaml = format!("---\n{}", serde_yaml::to_string(&crd)?);
        match &arguments.dir {
            Some(directory) => {
                let file = directory.join(format!("{}.yaml", crd.name_any()));
                let written =
                    std::fs::create_dir_all(directory).and_then(|()| std::fs::write(&file, yaml));
                written.map_err(|error| Exit::Broken(format!("{}: {error}", file.display())))?;
            }
            None => print(&yaml)?,
        }
    }
    Ok(())
}

async fn operate(arguments: OperatorArguments) -> Result<(), Exit> {
    let options = operator::Options {
        namespace: arguments.watch_namespace,
        lease_name: arguments.lease_name,
        identity: arguments
            .identity
            .unwrap_or_else(|| uuid::Uuid::new_v4().to_string()),
        probe_address: arguments.probe_address,
        metrics_address: arguments.metrics_address,
        limits: operator::Limits {
            running_jobs: arguments.max_running_jobs,
            running_jobs_per_namespace: arguments.max_running_jobs_per_namespace,
            starts_per_second: arguments.max_starts_per_second,
        },
        worker: operator::WorkerDefaults {
            image: arguments.worker_image,
            pull_policy: arguments.worker_image_pull_policy,
            pull_secrets: arguments.worker_image_pull_secret,
            resources: arguments.worker_resources,
        },
    };
    Ok(operator::run(options, worker::stop_on_signal()?).await?)
}

async fn work(arguments: &WorkerArguments) -> Result<(), Exit> {
    let pause = arguments
        .pause_file
        .clone()
        .map(Pause::following)
        .unwrap_or_default();
    let summary = worker::pod::work(
        &arguments.order,
        &arguments.sha256,
        pause,
        &worker::stop_on_signal()?,
    )
    .await;
    let file = &arguments.termination_log;
    std::fs::write(file, summary.to_termination_message()?)
        .map_err(|error| Exit::Broken(format!("{}: {error}", file.display())))?;
    summary.failure.map_or(Ok(()), |_| Err(Exit::RunFailed))
}
