use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};
use k8s_openapi::api::core::v1::ResourceRequirements;

/// Maintains Apache Iceberg and Delta tables, as a Kubernetes operator or from the command line.
#[derive(Parser)]
#[command(
    name = "lakewarden",
    version,
    after_help = "Exit codes: 0 all succeeded, 1 a run failed or was refused, 2 invalid manifests or arguments, \
                  3 a commit's state is unknown."
)]
pub enum Command {
    /// Run each MaintenanceRun, and each policy once for every Table that it selects, without a
    /// cluster
    Run(RunArguments),
    /// Check manifests without touching a catalog or a store
    Validate(ValidateArguments),
    /// Show each Table, its commits and its replicas, from storage and catalogs alone
    Status(StatusArguments),
    /// Read or empty the database that the task updateInventory fills
    #[command(subcommand)]
    Inventory(super::inventory::Action),
    /// Print the CustomResourceDefinitions
    Crds(CrdsArguments),
    /// Clean a small table in a temporary folder, and show what went and what stayed
    Demo(DemoArguments),
    /// Run the controllers; the Helm chart does this
    Operator(Box<OperatorArguments>),
    /// Carry out one order inside a Job; the operator does this
    Worker(WorkerArguments),
}

#[derive(Args)]
pub struct RunArguments {
    /// A YAML or JSON file, a directory (read recursively), or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", required = true, num_args = 1..)]
    pub files: Vec<PathBuf>,
    /// Change nothing; only report what would happen
    #[arg(long)]
    pub dry_run: bool,
    /// Run only on the Table with this name; may be repeated
    #[arg(long = "table", value_name = "NAME")]
    pub tables: Vec<String>,
    /// Write reports here instead of to each table's state location, or for a dry run a new
    /// temporary folder
    #[arg(long, value_name = "DIR")]
    pub report_dir: Option<PathBuf>,
    /// How to print the runs
    #[arg(short, long, default_value = "table")]
    pub output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Yaml,
}

#[derive(Args)]
pub struct ValidateArguments {
    /// A YAML or JSON file, a directory (read recursively), or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", required = true, num_args = 1..)]
    pub files: Vec<PathBuf>,
}

#[derive(Args)]
pub struct StatusArguments {
    /// A YAML or JSON file, a directory (read recursively), or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", required = true, num_args = 1..)]
    pub files: Vec<PathBuf>,
    /// Show only the Table with this name; may be repeated
    #[arg(long = "table", value_name = "NAME")]
    pub tables: Vec<String>,
    /// How to print the Tables
    #[arg(short, long, default_value = "table")]
    pub output: Format,
}

#[derive(Args)]
pub struct CrdsArguments {
    /// Write a file for each into this directory instead
    #[arg(long)]
    pub dir: Option<PathBuf>,
}

#[derive(Args)]
pub struct DemoArguments {
    /// Build the table in this new directory, and keep it
    #[arg(long, value_name = "DIR")]
    pub keep: Option<PathBuf>,
}

#[derive(Args)]
pub struct OperatorArguments {
    /// The image of worker pods: the operator's own
    #[arg(long, value_name = "IMAGE")]
    pub worker_image: String,
    /// The pull policy of that image
    #[arg(long, value_name = "POLICY", value_parser = ["Always", "IfNotPresent", "Never"])]
    pub worker_image_pull_policy: Option<String>,
    /// A pull Secret for worker pods, looked up in each pod's own namespace; may be repeated
    #[arg(long, value_name = "NAME")]
    pub worker_image_pull_secret: Vec<String>,
    /// A worker's requests and limits where its run and Catalog give none
    #[arg(long, value_name = "JSON", value_parser = |json: &str| serde_json::from_str::<ResourceRequirements>(json))]
    pub worker_resources: Option<ResourceRequirements>,
    /// Watch only this namespace, instead of all
    #[arg(long, value_name = "NAMESPACE")]
    pub watch_namespace: Option<String>,
    /// The Lease that elects the leader, in the operator's own namespace
    #[arg(long, value_name = "NAME", default_value = "lakewarden")]
    pub lease_name: String,
    /// This replica's name in the Lease [default: a random one]
    #[arg(long, value_name = "NAME", env = "POD_NAME")]
    pub identity: Option<String>,
    /// Where /healthz and /readyz are served
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8081")]
    pub probe_address: SocketAddr,
    /// Where /metrics is served
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8080")]
    pub metrics_address: SocketAddr,
    /// How many runs may have a Job at once. Surveys have as many again
    #[arg(long, value_name = "COUNT", default_value = "20")]
    pub max_running_jobs: NonZeroU32,
    /// The same, for each namespace
    #[arg(long, value_name = "COUNT", default_value = "5")]
    pub max_running_jobs_per_namespace: NonZeroU32,
    /// How many Jobs are made in a second, at most
    #[arg(long, value_name = "COUNT", default_value = "5")]
    pub max_starts_per_second: NonZeroU32,
}

#[derive(Args)]
pub struct WorkerArguments {
    /// The order, as JSON
    #[arg(long, value_name = "FILE")]
    pub order: PathBuf,
    /// The SHA-256 that the order must have
    #[arg(long, value_name = "HEX")]
    pub sha256: String,
    /// Deletion goes on only while this file is there and empty
    #[arg(long, value_name = "FILE")]
    pub pause_file: Option<PathBuf>,
    /// Where the summary goes
    #[arg(long, value_name = "FILE", default_value = "/dev/termination-log")]
    pub termination_log: PathBuf,
}
