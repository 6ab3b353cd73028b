//! The protocol between the operator and a worker: the work order that a worker receives, and the
//! results that it returns.
//!
//! A Job can still be running after the operator has been upgraded, so the protocol may only be
//! extended.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};

use super::commit::CommitUpdate;
use super::condition::ConditionState;
use super::discovery::{ListedTable, PropertyLabels};
use super::health::Measurement;
use super::ownership::{ClaimUpdate, RunClaims, SurveyEnd, SurveyStart};
use super::task::{Detail, Tense};
use super::{
    CatalogSpec, Failure, MaintenanceRunSpec, Reason, TableFacts, TableSpec, TaskResult,
    UnsettledCommit, WorkerSpec,
};
use crate::common::text::shorten;

pub const VERSION: u32 = 1;

/// A work order whose file name has this suffix is compressed.
pub const GZIP_SUFFIX: &str = ".gz";

/// The kubelet truncates a termination message at this size.
const MAX_SUMMARY_BYTES: usize = 4096;
/// A failure's message of at most this size is not shortened to fit a termination message.
const MIN_MESSAGE_BYTES: usize = 120;

/// Returns the name of each of a Catalog's Secrets, with the prefix of the environment variables
/// that carry the Secret's keys.
///
/// `target` is `None` for the table's own Catalog, and otherwise the Catalog's index in
/// [`RunOrder::targets`].
pub fn secret_prefixes(
    catalog: &CatalogSpec,
    target: Option<usize>,
) -> impl Iterator<Item = (&str, String)> {
    let owner = target.map_or(String::new(), |target| format!("TARGET_{target}_"));
    let names = catalog
        .properties_from
        .iter()
        .map(|source| source.secret_ref.name.as_str());
    names
        .enumerate()
        .map(move |(index, name)| (name, format!("LAKEWARDEN_{owner}SECRET_{index}_")))
}

/// Returns the directory in which the pod mounts a Catalog's `caBundleRef`. `target` has the same
/// meaning as in [`secret_prefixes`].
pub fn ca_bundle_folder(target: Option<usize>) -> String {
    format!(
        "/etc/lakewarden-ca-{}",
        target.map_or(0, |target| target + 1)
    )
}

pub const CA_BUNDLE_FILE: &str = "bundle.pem";

/// Everything that a worker needs to know, apart from credentials.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkOrder {
    pub format_version: u32,
    pub catalog: CatalogSpec,
    pub work: Work,
}

impl WorkOrder {
    pub fn new(catalog: &CatalogSpec, work: Work) -> Self {
        // The ServiceAccount can determine which AWS account's Glue catalog is used. The worker
        // needs none of the other pod settings.
        let service_account_name = catalog
            .worker
            .as_ref()
            .and_then(|worker| worker.service_account_name.clone());
        let worker = Some(WorkerSpec {
            service_account_name,
            ..Default::default()
        });
        Self {
            format_version: VERSION,
            catalog: CatalogSpec {
                worker,
                ..catalog.clone()
            },
            work,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Work {
    Run(Box<RunOrder>),
    Survey(SurveyOrder),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SurveyOrder {
    /// The declared Tables.
    pub targets: Vec<SurveyTarget>,
    pub claims: SurveyStart,
    /// The `measurement_id` of each Table that has figures. The survey measures the others.
    pub measured: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunOrder {
    pub name: String,
    pub table: TableSpec,
    pub spec: MaintenanceRunSpec,
    pub deadline: Time,
    /// The id under which the run's commits are recorded.
    pub id: String,
    /// The Table's unsettled commits.
    pub unsettled: Vec<UnsettledCommit>,
    /// The Catalogs of the run's replicas, by name.
    pub targets: BTreeMap<String, CatalogSpec>,
    pub stage: Stage,
    /// The claims that overlap the run's tables. Without them, the run deletes nothing. They are
    /// absent for a run that does not delete, and in a work order from a release without claims.
    pub ownership: Option<RunClaims>,
    /// Whether the summary should name the version that the run leaves.
    #[serde(default, rename = "reportsVersion")]
    pub reports_version: bool,
}

/// The part of a run that a worker executes.
///
/// A run with a task that has shards takes three Jobs: `Plan`, `Work` and `Finish`. In the last
/// two, `plan` is the text that the task returned when it fanned out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// All tasks, in one pod.
    #[default]
    Whole,
    /// The tasks before the sharded task, and that task up to its fan-out. If it has no work for
    /// shards, this is the whole run.
    Plan,
    /// One shard's part of the sharded task.
    #[serde(rename = "copy")]
    Work {
        plan: String,
        /// All shards have the same order, so each pod sets this from its environment.
        #[serde(skip)]
        shard: usize,
    },
    /// The rest of the sharded task, and the tasks after it.
    #[serde(rename = "publish")]
    Finish { plan: String },
}

/// One generation of one Table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableGeneration {
    pub name: String,
    pub uid: Option<String>,
    pub generation: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SurveyTarget {
    pub table: TableGeneration,
    pub spec: TableSpec,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SurveyedTable {
    pub table: TableGeneration,
    pub found: Result<TableFacts, Failure>,
    /// It is absent unless the survey has measured the table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<Measurement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiscoveredTable {
    pub table: ListedTable,
    pub found: Result<TableFacts, Failure>,
    /// It is absent unless the survey has measured the table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<Measurement>,
    /// It is absent if the table could not be loaded, or if no label comes from a property.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labels: Option<PropertyLabels>,
}

/// A line of a survey's output.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SurveyLine {
    Table(Box<SurveyedTable>),
    Discovered(Box<DiscoveredTable>),
    /// The listing was incomplete for this reason, so the catalog may have more tables.
    Gap(Failure),
    Claim(Box<ClaimUpdate>),
    ClaimsEnd(Box<SurveyEnd>),
    /// The last line. `tables` is the number of lines before it, of any kind.
    End {
        tables: usize,
    },
}

/// The results of one survey, as the operator reads them from the pod's log.
#[derive(Debug, Default, PartialEq)]
pub struct SurveyOutput {
    pub declared: Vec<SurveyedTable>,
    pub discovered: Vec<DiscoveredTable>,
    /// Why the listing was incomplete, if it was.
    pub listing_failure: Option<Failure>,
    pub claims: Vec<ClaimUpdate>,
    /// It is absent if the survey was started by a release that computed no claims.
    pub claims_end: Option<SurveyEnd>,
}

/// Extracts a survey's results from a pod's log. Returns `None` if any line is missing, for example
/// because the log was rotated.
pub fn read_survey(log: &str) -> Option<SurveyOutput> {
    let mut findings = SurveyOutput::default();
    let survey_lines = log
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok());
    for (lines_read, line) in survey_lines.enumerate() {
        match line {
            SurveyLine::Table(table) => findings.declared.push(*table),
            SurveyLine::Discovered(table) => findings.discovered.push(*table),
            SurveyLine::Gap(failure) => findings.listing_failure = Some(failure),
            SurveyLine::Claim(update) => findings.claims.push(*update),
            SurveyLine::ClaimsEnd(end) => findings.claims_end = Some(*end),
            SurveyLine::End {
                tables: lines_written,
            } => {
                return (lines_written == lines_read).then_some(findings);
            }
        }
    }
    None
}

/// The result of a run. The worker writes it to its pod's termination message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub tasks: Vec<TaskResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The commit states that the run determined, oldest first. The run's own commit is last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commits: Vec<CommitUpdate>,
    /// Set if a task has fanned out. The operator passes it to the next two stages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard_plan: Option<String>,
    /// Why files were kept although no other table is known to reference them. The operator
    /// publishes it as a Warning event on the Table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ownership_warning: Option<String>,
    /// The version of the table at which every task is done, if the run knows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version_hash: Option<String>,
    /// The earliest `nextDueTime` of the tasks, whose own may be dropped to fit the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_due_time: Option<Time>,
    /// The table's health after a run that has committed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<Box<Measurement>>,
    /// What the table's metadata says after such a run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub facts: Option<Box<TableFacts>>,
}

impl From<Failure> for Summary {
    fn from(failure: Failure) -> Self {
        Self {
            failure: Some(failure),
            ..Default::default()
        }
    }
}

impl Summary {
    /// Returns the summary as JSON, omitting as many details as necessary to fit a termination
    /// message.
    pub fn to_termination_message(&self) -> Result<String, serde_json::Error> {
        let mut summary = self.clone();
        loop {
            let json = serde_json::to_string(&summary)?;
            if json.len() <= MAX_SUMMARY_BYTES {
                return Ok(json);
            }
            match summary.shortened() {
                Some(shorter) => summary = shorter,
                None => return Ok(json),
            }
        }
    }

    /// Removes the least important detail. Returns `None` if nothing more can be removed.
    fn shortened(mut self) -> Option<Self> {
        // The next survey measures the table instead.
        if self.health.take().is_some() || self.facts.take().is_some() {
            return Some(self);
        }
        if let Some(failure) = &mut self.failure
            && failure.message.len() > MIN_MESSAGE_BYTES
        {
            failure.message = shorten(&failure.message, failure.message.len() * 3 / 4);
            return Some(self);
        }
        let shorter = self
            .without(Detail::KeptByReason)
            .or_else(|| self.without(Detail::LongText));
        if shorter.is_some() {
            return shorter;
        }
        if self.ownership_warning.take().is_some() {
            return Some(self);
        }
        // The last entry is the run's own commit.
        if self.commits.len() > 1 {
            self.commits.remove(0);
            return Some(self);
        }
        if let Some(shorter) = self.without(Detail::MinorCounts) {
            return Some(shorter);
        }
        // Without a version, the table only gets one more run.
        self.version_hash = None;
        if self.next_due_time.take().is_some() {
            return Some(self);
        }
        self.without(Detail::TrashCounts)
    }

    /// Removes one piece of `detail` from the first result that has any.
    fn without(&self, detail: Detail) -> Option<Self> {
        let mut results = self.tasks.iter().enumerate();
        let (index, smaller) =
            results.find_map(|(index, result)| Some((index, result.without(detail)?)))?;
        let mut summary = self.clone();
        summary.tasks[index] = smaller;
        Some(summary)
    }

    /// Returns the run's `Succeeded` condition.
    pub fn to_condition(&self, dry_run: bool) -> ConditionState {
        if let Some(failure) = &self.failure {
            return failure.clone().into();
        }
        let tense = if dry_run { Tense::DryRun } else { Tense::Done };
        let sentences: Vec<String> = self
            .tasks
            .iter()
            .filter_map(|result| result.sentence(tense))
            .collect();
        ConditionState::yes(Reason::Completed, sentences.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::commit::CommitState;
    use crate::api::task::MAX_TASKS;

    #[test]
    fn the_largest_summary_fits_and_keeps_its_counts_and_reason() {
        let settings = schemars::generate::SchemaSettings::openapi3()
            .with(|settings| settings.inline_subschemas = true);
        let schema = settings
            .into_generator()
            .into_root_schema_for::<TaskResult>()
            .to_value();
        for (task, result) in schema["properties"].as_object().unwrap() {
            let largest = result["properties"]
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, field)| {
                    let value = match (field["type"].as_str().unwrap(), field["format"].as_str()) {
                        ("integer", _) => json!(i64::MAX),
                        ("boolean", _) => json!(false),
                        ("array", _) if field["items"]["type"] == "object" => {
                            json!(vec![json!({"reason": "p".repeat(200), "files": 1}); 20])
                        }
                        ("array", _) => json!(vec!["p".repeat(200); 8]),
                        ("object", _) => (0..20)
                            .map(|reason| (format!("{reason:024}"), json!({"files": 1})))
                            .collect(),
                        (_, Some("date-time")) => json!("2026-01-01T00:00:00Z"),
                        _ => json!("r".repeat(if name == "skipped" { 0 } else { 1024 })),
                    };
                    (name.clone(), value)
                });
            let result = json!({task: largest.collect::<serde_json::Map<_, _>>()});
            let summary = Summary {
                tasks: vec![serde_json::from_value(result).unwrap(); MAX_TASKS],
                failure: Some(Failure::new(Reason::DeleteFailed, "\u{1}".repeat(9000))),
                commits: vec![
                    CommitUpdate {
                        id: "i".repeat(64),
                        state: CommitState::Unprovable
                    };
                    100
                ],
                shard_plan: None,
                ownership_warning: Some("\u{1}".repeat(600)),
                version_hash: Some("h".repeat(16)),
                next_due_time: Some(crate::api::condition::now()),
                facts: Some(Box::default()),
                health: Some(Box::new(
                    Failure::new(Reason::ReadFailed, "m".repeat(600)).into(),
                )),
            };
            let message = summary.to_termination_message().unwrap();
            assert!(
                message.len() <= MAX_SUMMARY_BYTES,
                "{task}: {}",
                message.len()
            );
            let read: Summary = serde_json::from_str(&message).unwrap();
            assert_eq!(
                (read.tasks.len(), read.failure.unwrap().reason),
                (MAX_TASKS, Reason::DeleteFailed)
            );
        }
    }

    #[test]
    fn a_survey_log_with_missing_lines_is_rejected() {
        let table =
            r#"{"table":{"table":{"name":"t","uid":"u","generation":1},"found":{"Ok":{}}}}"#;
        let end = r#"{"end":{"tables":2}}"#;
        assert_eq!(
            read_survey(&[table, "a log line", table, end].join("\n"))
                .unwrap()
                .declared
                .len(),
            2
        );
        assert_eq!(read_survey(&[table, end].join("\n")), None);
        assert_eq!(read_survey(&[table, table].join("\n")), None);
    }
}
