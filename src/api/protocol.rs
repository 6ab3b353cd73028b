//! What the operator and a worker say to each other. A Job outlives an upgrade of the operator, so only add to it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};

use super::condition::{Verdict, shorten};
use super::{CatalogSpec, Failure, MaintenanceRunSpec, Reason, TableFacts, TableSpec, TaskResult};

pub const VERSION: u32 = 1;

/// The kubelet cuts a termination message at this size.
const MAX_SUMMARY_BYTES: usize = 4096;

/// Starts the name of each environment variable that carries a key of the Catalog's `index`th Secret.
pub fn secret_prefix(index: usize) -> String {
    format!("LAKEWARDEN_SECRET_{index}_")
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkOrder {
    pub format_version: u32,
    pub catalog: CatalogSpec,
    pub work: Work,
}

impl WorkOrder {
    pub fn new(catalog: &CatalogSpec, work: Work) -> Self {
        Self { format_version: VERSION, catalog: CatalogSpec { worker: None, ..catalog.clone() }, work }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Work {
    Run(Box<RunOrder>),
    Survey(Vec<SurveyTarget>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunOrder {
    pub name: String,
    pub table: TableSpec,
    pub spec: MaintenanceRunSpec,
    pub deadline: Time,
}

/// One generation of one Table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableVersion {
    pub name: String,
    pub uid: Option<String>,
    pub generation: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SurveyTarget {
    pub table: TableVersion,
    pub spec: TableSpec,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SurveyedTable {
    pub table: TableVersion,
    pub found: Result<TableFacts, Failure>,
}

/// A line of a survey's output.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SurveyLine {
    Table(Box<SurveyedTable>),
    /// The last line, which counts the others.
    End {
        tables: usize,
    },
}

/// Picks the survey out of a pod's log. `None` when the log does not add up, as after a rotation.
pub fn read_survey(log: &str) -> Option<Vec<SurveyedTable>> {
    let mut found = Vec::new();
    for line in log.lines().filter_map(|line| serde_json::from_str(line).ok()) {
        match line {
            SurveyLine::Table(table) => found.push(*table),
            SurveyLine::End { tables } => return (tables == found.len()).then_some(found),
        }
    }
    None
}

/// A worker's last word.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub tasks: Vec<TaskResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

impl From<Failure> for Summary {
    fn from(failure: Failure) -> Self {
        Self { tasks: Vec::new(), failure: Some(failure) }
    }
}

impl Summary {
    /// Gives up the length of the message, and then report locations, until the JSON fits.
    pub fn to_termination_message(&self) -> Result<String, serde_json::Error> {
        let mut summary = self.clone();
        loop {
            let json = serde_json::to_string(&summary)?;
            if json.len() <= MAX_SUMMARY_BYTES {
                return Ok(json);
            }
            let mut results = summary.tasks.iter_mut().filter_map(|task| task.delete_orphan_files.as_mut());
            match &mut summary.failure {
                Some(failure) if failure.message.len() > 200 => {
                    failure.message = shorten(&failure.message, failure.message.len() * 3 / 4);
                }
                _ if results.any(|result| result.report_location.take().is_some()) => {}
                _ => return Ok(json),
            }
        }
    }

    /// The run's `Succeeded` condition.
    pub fn verdict(&self, dry_run: bool) -> Verdict {
        if let Some(failure) = &self.failure {
            return failure.clone().into();
        }
        let results = self.tasks.iter().filter_map(|task| task.delete_orphan_files.as_ref()).map(|result| {
            let done = if dry_run { "Dry run: would delete" } else { "Deleted" };
            let (files, bytes, listed) = (result.orphan_files, result.orphan_bytes, result.listed_files);
            format!("{done} {files} of {listed} files ({bytes} bytes).")
        });
        Verdict::yes(Reason::Completed, results.collect::<Vec<_>>().join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::DeleteOrphanFilesResult;
    use crate::api::task::MAX_TASKS;

    #[test]
    fn the_largest_summary_fits_and_keeps_its_counts_and_reason() {
        let result = DeleteOrphanFilesResult {
            listed_files: i64::MAX,
            orphan_files: i64::MAX,
            orphan_bytes: i64::MAX,
            deleted_files: i64::MAX,
            deleted_bytes: i64::MAX,
            failed_files: i64::MAX,
            kept_files: i64::MAX,
            report_location: Some("r".repeat(1024)),
        };
        let summary = Summary {
            tasks: vec![TaskResult { delete_orphan_files: Some(result) }; MAX_TASKS],
            failure: Some(Reason::DeleteFailed.because("\u{1}".repeat(9000))),
        };
        let message = summary.to_termination_message().unwrap();
        assert!(message.len() <= MAX_SUMMARY_BYTES);
        let read: Summary = serde_json::from_str(&message).unwrap();
        assert_eq!((read.tasks.len(), read.failure.unwrap().reason), (MAX_TASKS, Reason::DeleteFailed));
    }

    #[test]
    fn a_survey_log_must_add_up() {
        let table = r#"{"table":{"table":{"name":"t","uid":"u","generation":1},"found":{"Ok":{}}}}"#;
        let end = r#"{"end":{"tables":2}}"#;
        assert_eq!(read_survey(&[table, "a log line", table, end].join("\n")).unwrap().len(), 2);
        assert_eq!(read_survey(&[table, end].join("\n")), None);
        assert_eq!(read_survey(&[table, table].join("\n")), None);
    }
}
