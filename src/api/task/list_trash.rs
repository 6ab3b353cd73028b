//! The options and the result of `listTrash`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Effects, Purpose};
use super::file_selection::{FileSelection, FileSelector};
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense};
use crate::api::is_default;
use crate::api::problems::Problems;
use crate::common::text::counted;

/// The options of `listTrash`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ListTrashSpec {
    /// The files to list, by their original paths. By default, the task lists the first 100.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: FileSelection,
}

/// What `listTrash` found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct ListTrashResult {
    /// The number of folders in the trash. Each task of a run has its own.
    pub folders: i64,
    /// The number of files that can be restored. A file counts once for each folder that has it.
    pub trashed_files: i64,
    /// The total size of the files that can be restored.
    pub trashed_bytes: i64,
}

impl Spec for ListTrashSpec {
    const NAME: &'static str = "listTrash";

    type Settings = FileSelector;
    type Output = ListTrashResult;

    fn effects(&self) -> Effects {
        Effects::reading_only(Purpose::Listing)
    }

    fn parse(&self, problems: &mut Problems) -> Self::Settings {
        self.files.parse(problems)
    }
}

impl Output for ListTrashResult {
    fn sentence(&self, _tense: Tense) -> String {
        format!(
            "The trash holds {} ({}).",
            counted(self.trashed_files, "file"),
            counted(self.trashed_bytes, "byte")
        )
    }

    fn row(&self, _tense: Tense) -> Row {
        Row {
            bytes: Some(self.trashed_bytes),
            ..Row::found(counted(self.trashed_files, "file"))
        }
    }

    fn remarks(&self) -> Vec<String> {
        Vec::new()
    }

    fn amounts(&self) -> Amounts {
        Amounts::default()
    }

    fn drop_detail(&mut self, _detail: Detail) {}
}
