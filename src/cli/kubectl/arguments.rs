use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

use crate::cli::arguments::Format;
use crate::common::duration;

/// Shows and steers Lakewarden on a cluster.
#[derive(Parser)]
#[command(
    name = super::PROGRAM,
    bin_name = "kubectl lakewarden",
    version,
    after_help = "Exit codes: 0 all succeeded, 1 a run or a request failed or was refused, 2 invalid arguments, \
                  3 a commit's state is unknown."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub(super) command: Command,
    #[command(flatten)]
    pub(super) connection: ConnectionArguments,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show the fleet at a glance, trouble first
    Status(StatusArguments),
    /// Run a policy now, or some tasks on one Table
    Run(RunArguments),
    /// Print the log of a run, or of a Table's latest
    Logs(LogsArguments),
    /// Stop all deletion, in running Jobs too
    Pause(PauseArguments),
    /// Let deletion go on
    Resume(ResumeArguments),
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct ConnectionArguments {
    /// The namespace; for pause and resume, the operator's own
    #[arg(short, long, global = true, value_parser = name)]
    pub namespace: Option<String>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig file, instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub impersonate: Option<String>,
}

#[derive(Args)]
pub struct StatusArguments {
    /// Show every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only the Tables with these labels, such as tier=gold
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// List all trouble and every namespace, instead of a summary
    #[arg(long)]
    pub all: bool,
    /// How to print it; json and yaml leave nothing out
    #[arg(short, long, default_value = "table")]
    pub output: Format,
}

#[derive(Args)]
pub struct RunArguments {
    /// A policy, to run on all its Tables; or a Table, with --policy or --task
    #[arg(value_name = "policy/NAME|table/NAME", value_parser = target)]
    pub target: Target,
    /// Give the Table this policy's tasks
    #[arg(long, value_name = "NAME", value_parser = name, conflicts_with = "tasks")]
    pub policy: Option<String>,
    /// A task's name, or its YAML, such as 'expireSnapshots: {olderThan: 7d}'; may be repeated
    #[arg(long = "task", value_name = "TASK")]
    pub tasks: Vec<String>,
    /// Make runs that change nothing, and only report what would happen
    #[arg(long)]
    pub dry_run: bool,
    /// In a dry run of a policy, only the Tables that also have these labels
    #[arg(short = 'l', long, requires = "dry_run", conflicts_with_all = ["policy", "tasks"])]
    pub selector: Option<String>,
    /// Wait for the runs to end, print their results, and exit as they did
    #[arg(long)]
    pub wait: bool,
    /// Give up waiting after this long, such as 30m; the runs go on
    #[arg(long, value_name = "DURATION", requires = "wait", value_parser = duration::parse)]
    pub timeout: Option<Duration>,
    /// How to print the runs
    #[arg(short, long, default_value = "table")]
    pub output: Format,
}

#[derive(Args)]
pub struct LogsArguments {
    /// A run, or a Table for its latest run
    #[arg(value_name = "run/NAME|table/NAME", value_parser = target)]
    pub target: Target,
    /// Wait for the worker to start, and print its lines until it ends
    #[arg(short, long)]
    pub follow: bool,
    /// Start this many lines from the end
    #[arg(long, value_name = "LINES")]
    pub tail: Option<u32>,
}

#[derive(Args)]
pub struct PauseArguments {
    /// Why, for whoever runs status next
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// Every operator of the cluster, which is also the default without -n
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// How to print the operators
    #[arg(short, long, default_value = "table")]
    pub output: Format,
}

#[derive(Args)]
pub struct ResumeArguments {
    /// Every operator of the cluster, where several are paused
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// How to print the operators
    #[arg(short, long, default_value = "table")]
    pub output: Format,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Policy(String),
    Table(String),
    Run(String),
}

/// Also takes what `kubectl get -o name` prints.
fn target(text: &str) -> Result<Target, String> {
    let (kind, rest) = text.split_once('/').unwrap_or_default();
    let of_kind = match kind.to_ascii_lowercase().trim_end_matches(".lakewarden.io") {
        "policy" | "lwpolicy" | "maintenancepolicy" | "maintenancepolicies" => Target::Policy,
        "table" | "lwtable" | "tables" => Target::Table,
        "run" | "lwrun" | "maintenancerun" | "maintenanceruns" => Target::Run,
        _ => return Err("give the kind and the name, such as table/orders".to_owned()),
    };
    name(rest).map(of_kind)
}

/// A name becomes part of a URL.
fn name(text: &str) -> Result<String, String> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    if text.starts_with(is_plain) && text.chars().all(|c| is_plain(c) || "-.".contains(c)) {
        return Ok(text.to_owned());
    }
    Err("give the resource's own name, of lower-case letters, digits, - and .".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_a_kind_and_a_plain_name() {
        assert_eq!(
            target("maintenancerun.lakewarden.io/a-1"),
            Ok(Target::Run("a-1".into()))
        );
        assert_eq!(target("Table/a.b"), Ok(Target::Table("a.b".into())));
        for text in [
            "",
            "orders",
            "table/",
            "pod/a",
            "table/..",
            "table/a/b",
            "table/a?x",
            "table/é",
        ] {
            assert!(target(text).is_err(), "{text}");
        }
    }

    #[test]
    fn no_spelling_of_dry_run_is_taken_for_a_real_run() {
        for flag in [
            "--dry-run=client",
            "--dry-run=false",
            "--dry-run server",
            "--dryrun",
            "-- --dry-run",
        ] {
            let words = ["kubectl-lakewarden", "run", "policy/p"]
                .into_iter()
                .chain(flag.split(' '));
            assert!(Arguments::try_parse_from(words).is_err(), "{flag}");
        }
    }
}
