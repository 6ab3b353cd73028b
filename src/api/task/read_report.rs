//! The options and the result of `readReport`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Effects, Purpose};
use super::file_selection::{FileSelection, FileSelector};
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense};
use crate::api::is_default;
use crate::api::problems::Problems;
use crate::common::text::counted;

/// The options of `readReport`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReadReportSpec {
    /// The name of the run whose reports are read. The default is the run that wrote the table's
    /// latest report.
    #[serde(skip_serializing_if = "is_default")]
    pub run: Option<String>,
    /// The UID of that run, in case several runs have had its name.
    #[serde(skip_serializing_if = "is_default")]
    pub run_uid: Option<String>,
    /// The files to list. By default, the task lists the first 100.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: FileSelection,
}

/// What `readReport` found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct ReadReportResult {
    /// The number of reports that the run has written.
    pub reports: i64,
    /// The number of files in the reports that match the filters.
    pub matching_files: i64,
}

/// The parsed form of [`ReadReportSpec`], which describes the fields.
pub struct ReadReportSettings {
    pub run: Option<String>,
    pub run_uid: Option<String>,
    pub selector: FileSelector,
}

impl Spec for ReadReportSpec {
    const NAME: &'static str = "readReport";

    type Settings = ReadReportSettings;
    type Output = ReadReportResult;

    fn effects(&self) -> Effects {
        Effects::reading_only(Purpose::Listing)
    }

    fn parse(&self, problems: &mut Problems) -> Self::Settings {
        ReadReportSettings {
            run: self.run.clone(),
            run_uid: self.run_uid.clone(),
            selector: self.files.parse(problems),
        }
    }
}

impl Output for ReadReportResult {
    fn sentence(&self, _tense: Tense) -> String {
        format!("Read {}.", counted(self.reports, "report"))
    }

    fn row(&self, _tense: Tense) -> Row {
        let files = counted(self.matching_files, "file");
        Row::found(format!("{files} in {}", counted(self.reports, "report")))
    }

    fn remarks(&self) -> Vec<String> {
        Vec::new()
    }

    fn amounts(&self) -> Amounts {
        Amounts::default()
    }

    fn drop_detail(&mut self, _detail: Detail) {}
}
