//! The ways in which a command can fail, and their exit codes.

use std::fmt;
use std::io::Write;

use crate::api::MaintenanceRun;
use crate::common::Reason;
use crate::common::terminal::{escape, escape_lines};
use crate::common::urls::hide_credentials_in_text;

/// The reason why a command exits with a code other than 0.
#[derive(Debug)]
pub enum CommandError {
    /// A run failed or was refused. The command has already printed the cause.
    RunFailed,
    /// It is unknown whether a commit was applied. The command has already printed the details.
    CommitUnknown,
    /// The command itself failed. The message may have several lines.
    Failed(String),
    /// The manifests or the arguments are invalid. There is one message for each problem.
    Invalid(Vec<String>),
}

impl CommandError {
    /// Returns the error for a single problem in the manifests or the arguments.
    pub fn invalid(problem: impl Into<String>) -> Self {
        Self::Invalid(vec![problem.into()])
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Self::RunFailed | Self::Failed(_) => 1,
            Self::Invalid(_) => 2,
            Self::CommitUnknown => 3,
        }
    }

    /// Prints the messages to standard error, with the credentials in URLs redacted and control
    /// characters escaped.
    pub fn print(&self) {
        match self {
            Self::RunFailed | Self::CommitUnknown => {}
            Self::Failed(message) => print_error(message),
            Self::Invalid(problems) => {
                for problem in problems {
                    print_error(&escape(problem));
                }
            }
        }
    }
}

fn print_error(message: &str) {
    let redacted = hide_credentials_in_text(message);
    _ = writeln!(std::io::stderr(), "error: {}", escape_lines(&redacted));
}

/// Succeeds if every run succeeded. An unknown commit state takes precedence over other failures.
pub fn check_runs_succeeded(runs: &[MaintenanceRun]) -> Result<(), CommandError> {
    let mut conditions = runs
        .iter()
        .flat_map(|run| &run.status)
        .flat_map(|status| &status.conditions);
    if conditions.any(|condition| condition.reason == Reason::CommitStateUnknown.to_string()) {
        return Err(CommandError::CommitUnknown);
    }
    if runs.iter().all(|run| run.succeeded() == Some(true)) {
        Ok(())
    } else {
        Err(CommandError::RunFailed)
    }
}

impl fmt::Display for CommandError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RunFailed => formatter.write_str("a run failed"),
            Self::CommitUnknown => formatter.write_str("a commit's state is unknown"),
            Self::Failed(message) => formatter.write_str(message),
            Self::Invalid(problems) => formatter.write_str(&problems.join("; ")),
        }
    }
}

impl<E: std::error::Error> From<E> for CommandError {
    fn from(error: E) -> Self {
        Self::Failed(error.to_string())
    }
}
