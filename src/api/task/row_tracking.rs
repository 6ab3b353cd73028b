//! The options and the result of `enableRowTracking`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Commits, Deletes, Effects, Purpose, SkippedFormat};
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense, labelled};
use crate::api::problems::Problems;
use crate::api::{TableFormat, is_default};
use crate::common::text::counted;

const DEFAULT_FILES_PER_COMMIT: i32 = 10_000;

/// The options of `enableRowTracking`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EnableRowTrackingSpec {
    /// The maximum number of files that get ids in one commit. The default is 10,000.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 100_000))]
    pub max_files_per_commit: Option<i32>,
}

/// What `enableRowTracking` did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct EnableRowTrackingResult {
    /// The number of files that were given ids.
    pub backfilled_files: i64,
    /// The highest id that the table has assigned, or -1 if it has assigned none.
    pub row_id_high_water_mark: i64,
    /// The protocol to which the table was upgraded, if it had to be. A writer that does not
    /// support all of it can no longer write to the table.
    #[serde(skip_serializing_if = "is_default")]
    pub protocol: Option<String>,
    /// The table's version, once row tracking is enabled.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<i64>,
    /// The reason why the task was skipped, if it was.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Option<String>,
}

/// The parsed form of [`EnableRowTrackingSpec`], which describes the fields.
pub struct EnableRowTrackingSettings {
    pub max_files_per_commit: usize,
}

impl EnableRowTrackingResult {
    /// The value of `rowIdHighWaterMark` for a table that has not assigned any row id.
    pub(crate) const NO_ROW_IDS: i64 = -1;
}

impl Spec for EnableRowTrackingSpec {
    const NAME: &'static str = "enableRowTracking";

    type Settings = EnableRowTrackingSettings;
    type Output = EnableRowTrackingResult;

    fn effects(&self) -> Effects {
        Effects {
            purpose: Purpose::Other,
            commits: Commits::ToOwnTable,
            deletes: Deletes::Nothing,
            applies_to_replicas: false,
            skipped_format: Some(SkippedFormat {
                format: TableFormat::Iceberg,
                explanation: "It is an Iceberg table, which has row ids from format version 3 on.",
            }),
            shards: None,
        }
    }

    fn parse(&self, problems: &mut Problems) -> Self::Settings {
        problems.range("maxFilesPerCommit", self.max_files_per_commit, 1..=100_000);
        let files = self
            .max_files_per_commit
            .unwrap_or(DEFAULT_FILES_PER_COMMIT);
        EnableRowTrackingSettings {
            max_files_per_commit: files as usize,
        }
    }
}

impl Output for EnableRowTrackingResult {
    fn skipped(reason: &str) -> Self {
        Self {
            skipped: Some(reason.to_owned()),
            row_id_high_water_mark: Self::NO_ROW_IDS,
            ..Self::default()
        }
    }

    fn skip_reason(&self) -> Option<&String> {
        self.skipped.as_ref()
    }

    fn sentence(&self, tense: Tense) -> String {
        let gave = tense.verb("Gave", "give");
        let mut sentences = vec![format!(
            "{gave} row ids to {}.",
            counted(self.backfilled_files, "file")
        )];
        if let Some(protocol) = &self.protocol {
            let moved = tense.verb("Moved", "move");
            sentences.push(format!(
                "{moved} the protocol to {protocol}, which locks out older writers."
            ));
        }
        sentences.join(" ")
    }

    fn row(&self, tense: Tense) -> Row {
        let files = counted(self.backfilled_files, "file");
        Row::found(match tense {
            Tense::Done => format!("{files} given ids"),
            Tense::DryRun => format!("{files} without ids"),
        })
    }

    fn remarks(&self) -> Vec<String> {
        labelled([(
            "new protocol, which locks out older writers",
            self.protocol.clone(),
        )])
    }

    fn amounts(&self) -> Amounts {
        Amounts::default()
    }

    fn drop_detail(&mut self, detail: Detail) {
        if detail == Detail::LongText {
            self.protocol = None;
        }
    }
}
