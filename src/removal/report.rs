//! Writes the JSON-lines report of a deletion. `docs/reference/reports.md` describes the format, in
//! which fields and values may be added but never changed or removed.

use serde::Serialize;

use super::candidate::{Candidate, KeepReason};
use crate::catalog::Connection;
use crate::common::Error;
use crate::common::location::Location;
use crate::storage::spool::Spool;
use crate::storage::write_error;
use crate::table::Table;

const FORMAT_VERSION: u32 = 1;

/// The first line of a report.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReportHeader {
    format_version: u32,
    task: &'static str,
    dry_run: bool,
    table_uuid: Option<String>,
    metadata_location: String,
    #[serde(flatten)]
    details: serde_json::Value,
}

impl ReportHeader {
    /// Creates a header. `details` is a JSON object with the fields that are specific to the task.
    pub fn new(
        task: &'static str,
        table: &Table,
        dry_run: bool,
        details: serde_json::Value,
    ) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            task,
            dry_run,
            table_uuid: table.identity().uuid,
            metadata_location: table.version_file().to_string(),
            details,
        }
    }
}

/// What happened to one file.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase", tag = "outcome")]
pub enum Outcome {
    Deleted,
    #[serde(rename_all = "camelCase")]
    Trashed {
        trash_path: String,
    },
    Failed {
        error: String,
    },
    Kept {
        reason: KeepReason,
    },
    WouldDelete,
    /// The report that is written before the first deletion has this outcome. If the run crashes,
    /// that report lists the files that may have been deleted.
    Pending,
    /// The run was stopped or paused first, or an older metadata file could not be deleted.
    NotAttempted,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Line {
    Header(ReportHeader),
    File {
        path: String,
        size: i64,
        #[serde(flatten)]
        outcome: Outcome,
    },
}

/// A report whose lines are collected in scratch space until it is written.
pub struct Report {
    directory: Location,
    lines: Spool<Line>,
}

impl Report {
    pub fn new(header: &ReportHeader, directory: &Location) -> Result<Self, Error> {
        let mut lines = Spool::default();
        lines.push(&Line::Header(header.clone()))?;
        Ok(Self {
            directory: directory.clone(),
            lines,
        })
    }

    /// Adds the line for a file. If the plan keeps the file, `outcome` is ignored.
    pub fn push(&mut self, file: &Candidate, outcome: Outcome) -> Result<(), Error> {
        let outcome = file.keep.map_or(outcome, |reason| Outcome::Kept { reason });
        self.lines.push(&Line::File {
            path: file.location(&self.directory),
            size: file.size,
            outcome,
        })
    }

    pub async fn write(mut self, connection: &Connection, file: &Location) -> Result<(), Error> {
        let written = connection
            .stores()
            .store_for(file)
            .await?
            .write(file, self.lines.bytes()?)
            .await;
        written.map_err(|error| write_error(file, &error))
    }
}
