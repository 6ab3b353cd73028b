//! The Delta format. The public part is row tracking, in [`row_id`], and the actions that it works
//! on.

mod action;
pub(crate) mod checkpoint;
pub(crate) mod clustering;
pub(crate) mod columns;
mod commit_metrics;
mod comparison;
pub(crate) mod consistency;
mod file_key;
mod history;
pub(crate) mod live_files;
pub(crate) mod log;
mod new_checkpoint;
pub(crate) mod paths;
mod projection;
mod protocol;
pub(crate) mod references;
mod replacements;
mod replay;
mod retention;
pub mod row_id;
pub(crate) mod row_ranges;
pub(crate) mod schema;
mod segment;
pub(crate) mod statistics;
pub(crate) mod table;
pub(crate) mod write_options;

use std::fmt::Display;

pub use self::action::{Action, DomainMetadata, FileAction, Metadata};
pub(crate) use self::action::{parse_actions, to_json_lines};
pub(crate) use self::projection::ActionProjection;
pub use self::protocol::Protocol;
use crate::common::{Error, ErrorKind};

pub(crate) const CHANGE_DATA_FOLDER: &str = "_change_data";

/// Returns the error for a log or log file that is incomplete or corrupt.
pub(crate) fn damaged(
    file: &dyn Display,
    problem: impl Into<Box<dyn std::error::Error + Send + Sync>>,
) -> Error {
    Error::new(ErrorKind::ReadFailed, format!("Cannot read {file}."))
        .with_source(problem)
        .with_hint("Restore it from a replica or a backup.")
}
