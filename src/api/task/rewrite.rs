//! The options and the result of `rewriteTablePath`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Commits, Deletes, Effects, Purpose, SkippedFormat};
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense, drop_first, labelled};
use crate::api::prefixes::{self, MAX_PREFIXES, PrefixPair, Prefixes};
use crate::api::problems::Problems;
use crate::api::{Failure, TableFormat, is_default};
use crate::common::location::Location;
use crate::common::text::counted;

/// The options of `rewriteTablePath`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RewriteTablePathSpec {
    /// The pairs of directories that map each path at the source to its path at the target.
    #[schemars(length(min = 1, max = MAX_PREFIXES))]
    pub prefixes: Vec<PrefixPair>,
    /// The name or location of the last metadata file that the target already has. That version and
    /// its files are omitted. By default, the whole table is staged and listed.
    #[serde(skip_serializing_if = "is_default")]
    pub start_version: Option<String>,
    /// The name of the last metadata file to rewrite. The default is the current metadata file.
    #[serde(skip_serializing_if = "is_default")]
    pub end_version: Option<String>,
    /// The directory to which the task writes the rewritten files and the file list. It overwrites
    /// nothing there except the file list. The default is a new folder in the table's metadata
    /// directory.
    #[serde(skip_serializing_if = "is_default")]
    pub staging_location: Option<String>,
}

/// What `rewriteTablePath` staged, or in a dry run would stage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct RewriteTablePathResult {
    /// The name of the metadata file to register once the files have been copied. Use it as the
    /// `startVersion` of the next run.
    #[serde(skip_serializing_if = "is_default")]
    pub latest_version: Option<String>,
    /// The directory that holds the rewritten files.
    #[serde(skip_serializing_if = "is_default")]
    pub staging_location: Option<String>,
    /// The location of the CSV file that has a `source,target` line for each file to copy.
    #[serde(skip_serializing_if = "is_default")]
    pub file_list_location: Option<String>,
    /// The number of files in the list.
    pub listed_files: i64,
    /// The number of files in the list that were rewritten.
    pub staged_files: i64,
    /// The reason why the task was skipped, if it was.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Option<String>,
}

/// The parsed form of [`RewriteTablePathSpec`], which describes the fields.
pub struct RewriteTablePathSettings {
    /// Holds `InvalidPrefix` if a target overlaps a source. That is reported when the task runs.
    pub prefix_map: Result<Prefixes, Failure>,
    pub start_version: Option<String>,
    pub end_version: Option<String>,
    pub staging_location: Option<Location>,
}

impl Spec for RewriteTablePathSpec {
    const NAME: &'static str = "rewriteTablePath";

    type Settings = RewriteTablePathSettings;
    type Output = RewriteTablePathResult;

    fn effects(&self) -> Effects {
        Effects {
            purpose: Purpose::Other,
            commits: Commits::Nowhere,
            deletes: Deletes::Nothing,
            applies_to_replicas: true,
            skipped_format: Some(SkippedFormat {
                format: TableFormat::Delta,
                explanation: "It is a Delta table. Use copyTable to move it.",
            }),
            shards: None,
        }
    }

    fn parse(&self, problems: &mut Problems) -> Self::Settings {
        // The task only writes the targets as text, so they may be in any store.
        prefixes::validate_pairs(&self.prefixes, Location::parse, problems);
        RewriteTablePathSettings {
            prefix_map: Prefixes::new(&self.prefixes),
            start_version: self.start_version.clone(),
            end_version: self.end_version.clone(),
            staging_location: problems.parsed(
                "stagingLocation",
                self.staging_location.as_deref(),
                Location::parse_supported,
            ),
        }
    }
}

impl Output for RewriteTablePathResult {
    fn skipped(reason: &str) -> Self {
        Self {
            skipped: Some(reason.to_owned()),
            ..Self::default()
        }
    }

    fn skip_reason(&self) -> Option<&String> {
        self.skipped.as_ref()
    }

    fn sentence(&self, tense: Tense) -> String {
        let staged = tense.verb("Staged", "stage");
        format!(
            "{staged} {} of {} to copy.",
            self.staged_files,
            counted(self.listed_files, "file")
        )
    }

    fn row(&self, _tense: Tense) -> Row {
        Row::found(format!("{} to copy", counted(self.listed_files, "file")))
    }

    fn remarks(&self) -> Vec<String> {
        labelled([
            ("latest version", self.latest_version.clone()),
            ("file list", self.file_list_location.clone()),
        ])
    }

    fn amounts(&self) -> Amounts {
        Amounts::default()
    }

    fn drop_detail(&mut self, detail: Detail) {
        if detail == Detail::LongText {
            drop_first([
                &mut self.staging_location,
                &mut self.file_list_location,
                &mut self.latest_version,
            ]);
        }
    }
}
