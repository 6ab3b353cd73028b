//! `kubectl lakewarden`: this binary under the name that kubectl looks for. It talks to the API
//! server alone.

mod arguments;
mod cluster;
mod fleet;
mod logs;
mod operators;
mod pause;
mod run;
mod status;
mod wait;

use std::io::Write;
use std::path::Path;

pub use self::arguments::Arguments;
use self::arguments::Command;
use self::cluster::Cluster;
use super::Exit;
use crate::common::terminal::escape;

const PROGRAM: &str = "kubectl-lakewarden";

/// By the name that it was called by: the path of the executable would be the link's target.
pub fn is_called() -> bool {
    std::env::args_os().next().is_some_and(|called| {
        Path::new(&called)
            .file_stem()
            .is_some_and(|name| name == PROGRAM)
    })
}

pub async fn dispatch(arguments: Arguments) -> Result<(), Exit> {
    let cluster = Cluster::connect(&arguments.connection).await?;
    match &arguments.command {
        Command::Status(arguments) => status::status(&cluster, arguments).await,
        Command::Run(arguments) => run::run(&cluster, arguments).await,
        Command::Logs(arguments) => logs::logs(&cluster, arguments).await,
        Command::Pause(arguments) => pause::pause(&cluster, arguments).await,
        Command::Resume(arguments) => pause::resume(&cluster, arguments).await,
    }
}

/// Progress and advice, which stay out of the output that a script reads.
fn note(text: &str) {
    _ = writeln!(std::io::stderr(), "{}", escape(text));
}

fn invalid(problem: impl Into<String>) -> Exit {
    Exit::Invalid(vec![problem.into()])
}

/// "1 Table", "2 Tables".
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few, for a sentence.
fn some_of<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    const NAMED: usize = 5;
    let names: Vec<&str> = names.into_iter().map(String::as_str).collect();
    let more = if names.len() > NAMED {
        format!(" and {} more", names.len() - NAMED)
    } else {
        String::new()
    };
    names[..names.len().min(NAMED)].join(", ") + &more
}
