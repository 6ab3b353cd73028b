//! The options and the result of `checkpointLog`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Commits, Deletes, Effects, Purpose, SkippedFormat};
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense, drop_first, labelled};
use crate::api::problems::Problems;
use crate::api::{TableFormat, is_default};
use crate::common::text::counted;

/// The options of `checkpointLog`. It has none, because it follows the table's own properties.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CheckpointLogSpec {}

/// What `checkpointLog` did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct CheckpointLogResult {
    /// The version of the checkpoint that was written, if one was due.
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint_version: Option<i64>,
    /// The number of log files that no version within the log retention needs.
    pub expired_files: i64,
    /// The number of log files that were deleted. It is zero in a dry run.
    pub deleted_files: i64,
    /// The total size of the log files that were deleted.
    pub deleted_bytes: i64,
    /// The number of log files that could not be deleted.
    pub failed_files: i64,
    /// The number of expired log files that were kept. The report gives the reasons.
    pub kept_files: i64,
    /// The location of the report, which lists each expired file. There is none if no file has
    /// expired.
    #[serde(skip_serializing_if = "is_default")]
    pub report_location: Option<String>,
    /// The time when more log files expire. It is at most 30 days ahead.
    #[serde(skip_serializing_if = "is_default")]
    pub next_due_time: Option<Time>,
    /// The reason why the task was skipped, if it was.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Option<String>,
}

impl Spec for CheckpointLogSpec {
    const NAME: &'static str = "checkpointLog";

    type Settings = ();
    type Output = CheckpointLogResult;

    fn effects(&self) -> Effects {
        Effects {
            purpose: Purpose::Maintenance,
            commits: Commits::Nowhere,
            deletes: Deletes::OwnFiles { directory: None },
            applies_to_replicas: false,
            skipped_format: Some(SkippedFormat {
                format: TableFormat::Iceberg,
                explanation: "It is an Iceberg table, which has no log of commits.",
            }),
            shards: None,
        }
    }

    fn parse(&self, _problems: &mut Problems) {}
}

impl Output for CheckpointLogResult {
    fn skipped(reason: &str) -> Self {
        Self {
            skipped: Some(reason.to_owned()),
            ..Self::default()
        }
    }

    fn skip_reason(&self) -> Option<&String> {
        self.skipped.as_ref()
    }

    fn report_location(&self) -> Option<&String> {
        self.report_location.as_ref()
    }

    fn next_due_time(&self) -> Option<&Time> {
        self.next_due_time.as_ref()
    }

    fn has_changed_health(&self) -> bool {
        self.checkpoint_version.is_some()
    }

    fn sentence(&self, tense: Tense) -> String {
        let checkpoint = match self.checkpoint_version {
            Some(version) => format!(
                "{} a checkpoint of version {version}.",
                tense.verb("Wrote", "write")
            ),
            None => "No checkpoint was needed.".to_owned(),
        };
        let files = match tense {
            Tense::Done => self.deleted_files,
            Tense::DryRun => self.expired_files,
        };
        let verb = tense.verb("Deleted", "delete");
        format!(
            "{checkpoint} {verb} {}.",
            counted(files, "expired log file")
        )
    }

    fn row(&self, _tense: Tense) -> Row {
        Row {
            found: Some(counted(self.expired_files, "expired log file")),
            bytes: None,
            deleted_files: Some(self.deleted_files),
            failed_files: Some(self.failed_files),
            kept_files: Some(self.kept_files),
        }
    }

    fn remarks(&self) -> Vec<String> {
        let version = self.checkpoint_version.map(|version| version.to_string());
        labelled([
            ("checkpoint version", version),
            ("report", self.report_location.clone()),
        ])
    }

    fn amounts(&self) -> Amounts {
        Amounts {
            removed_files: self.deleted_files,
            removed_bytes: self.deleted_bytes,
            planned_files: self.expired_files,
            ..Amounts::default()
        }
    }

    fn drop_detail(&mut self, detail: Detail) {
        match detail {
            Detail::KeptByReason | Detail::TrashCounts => {}
            Detail::LongText => drop_first([&mut self.report_location]),
            Detail::MinorCounts => self.next_due_time = None,
        }
    }
}
