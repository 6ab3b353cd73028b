//! The JSON-lines report. `docs/reference/reports.md` describes the format, which may only grow.

use serde::Serialize;

use super::plan::{Candidate, Keep};
use crate::catalog::Connection;
use crate::common::Error;
use crate::common::location::Location;
use crate::storage::spool::Spool;
use crate::storage::write_failure;
use crate::table::Table;

const FORMAT_VERSION: u32 = 1;

/// The first line.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    format_version: u32,
    task: &'static str,
    dry_run: bool,
    table_uuid: Option<String>,
    metadata_location: String,
    #[serde(flatten)]
    details: serde_json::Value,
}

impl Header {
    /// `details` is an object of the task's own fields.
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
        reason: Keep,
    },
    WouldDelete,
    /// Stands in the report while the run deletes, so that one which dies leaves its list behind.
    Pending,
    NotAttempted,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Line {
    Header(Header),
    File {
        path: String,
        size: i64,
        #[serde(flatten)]
        outcome: Outcome,
    },
}

pub struct Report {
    directory: Location,
    lines: Spool<Line>,
}

impl Report {
    pub fn new(header: &Header, directory: &Location) -> Result<Self, Error> {
        let mut lines = Spool::default();
        lines.push(&Line::Header(header.clone()))?;
        Ok(Self {
            directory: directory.clone(),
            lines,
        })
    }

    /// A kept file is reported as kept, whatever `outcome` says.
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
            .holding(file)
            .await?
            .write(file, self.lines.bytes()?)
            .await;
        written.map_err(|error| write_failure(file, &error))
    }
}
