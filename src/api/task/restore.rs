//! The options and the result of `restoreFiles`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Commits, Deletes, Effects};
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense};
use crate::api::is_default;
use crate::api::problems::Problems;
use crate::common::location::Location;

/// The options of `restoreFiles`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RestoreFilesSpec {
    /// One run's trash, as its result names it. Without it, whatever the table reaches and lacks comes back, from any
    /// of its trashes.
    #[serde(skip_serializing_if = "is_default")]
    pub trash_location: Option<String>,
}

/// What `restoreFiles` did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct RestoreFilesResult {
    /// Files that came back, or in a dry run would.
    pub restored_files: i64,
    /// The size of those files.
    pub restored_bytes: i64,
    /// Files of the named trash whose place was taken. What is there stays as it is.
    pub present_files: i64,
    /// Files that are wanted, and are neither in their place nor in the trash.
    pub missing_files: i64,
    /// Files that could not be copied back.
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
            "{restored} {} files ({} bytes).",
            self.restored_files, self.restored_bytes
        )
    }

    fn row(&self) -> Row {
        Row {
            found: Some(format!("{} files", self.restored_files)),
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
