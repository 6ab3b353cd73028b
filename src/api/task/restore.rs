//! The options and the result of `restoreFiles`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Commits, Deletes, Effects};
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense};
use crate::api::is_default;
use crate::api::problems::Problems;
use crate::common::location::Location;
use crate::common::text::counted;

/// The options of `restoreFiles`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RestoreFilesSpec {
    /// The `trashLocation` from the result of one run. The task restores every file that this run
    /// moved to the trash, even if the table cannot be loaded. By default, it restores every file
    /// that the table references but that is missing from storage, whichever run moved it.
    #[serde(skip_serializing_if = "is_default")]
    pub trash_location: Option<String>,
}

/// What `restoreFiles` did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct RestoreFilesResult {
    /// The number of files that were restored, or that would be if this were not a dry run.
    pub restored_files: i64,
    /// The total size of the restored files.
    pub restored_bytes: i64,
    /// The number of files in `trashLocation` that were not restored, because a file already exists
    /// at their original path.
    pub present_files: i64,
    /// The number of files that should be restored, but that are neither at their path nor in the
    /// trash.
    pub missing_files: i64,
    /// The number of files that could not be copied back.
    pub failed_files: i64,
}

/// The parsed form of [`RestoreFilesSpec`], which describes the fields.
pub struct RestoreFilesSettings {
    pub trash_location: Option<Location>,
}

impl Spec for RestoreFilesSpec {
    const NAME: &'static str = "restoreFiles";

    type Settings = RestoreFilesSettings;
    type Output = RestoreFilesResult;

    fn effects(&self) -> Effects {
        Effects {
            commits: Commits::Nowhere,
            deletes: Deletes::Nothing,
            applies_to_replicas: true,
            skipped_format: None,
            shards: None,
        }
    }

    fn parse(&self, problems: &mut Problems) -> Self::Settings {
        RestoreFilesSettings {
            trash_location: problems.parsed(
                "trashLocation",
                self.trash_location.as_deref(),
                Location::parse_supported,
            ),
        }
    }
}

impl Output for RestoreFilesResult {
    fn sentence(&self, tense: Tense) -> String {
        let restored = tense.verb("Restored", "restore");
        format!(
            "{restored} {} ({}).",
            counted(self.restored_files, "file"),
            counted(self.restored_bytes, "byte")
        )
    }

    fn row(&self, _tense: Tense) -> Row {
        Row {
            found: Some(counted(self.restored_files, "file")),
            bytes: Some(self.restored_bytes),
            deleted_files: Some(0),
            failed_files: Some(self.failed_files),
            kept_files: None,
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
