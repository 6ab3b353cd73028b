//! The options and the result of `restoreFiles`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Commits, Deletes, Effects, Purpose};
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense, labelled};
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
    /// The name of a run. The task restores every file that a run of this name moved to the table's
    /// trash.
    #[serde(skip_serializing_if = "is_default")]
    pub run: Option<String>,
    /// If this is true, the task restores every file in the table's trash. The default is false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub all: bool,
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
    /// The number of files in the trash that were not restored, because a file already exists
    /// at their original path.
    pub present_files: i64,
    /// The number of files that should be restored, but that are neither at their path nor in the
    /// trash.
    pub missing_files: i64,
    /// The number of files that could not be copied back.
    pub failed_files: i64,
    /// If the trash is that of an expiry, the metadata file from before that expiry. Register it as
    /// a second table to read the expired snapshots. With several expiries, it is the earliest one's.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier_metadata_location: Option<String>,
}

/// The parsed form of [`RestoreFilesSpec`], which describes the fields.
pub struct RestoreFilesSettings {
    pub trash_location: Option<Location>,
    pub run: Option<String>,
    pub all: bool,
}

impl Spec for RestoreFilesSpec {
    const NAME: &'static str = "restoreFiles";

    type Settings = RestoreFilesSettings;
    type Output = RestoreFilesResult;

    fn effects(&self) -> Effects {
        Effects {
            purpose: Purpose::Other,
            commits: Commits::Nowhere,
            deletes: Deletes::Nothing,
            applies_to_replicas: true,
            skipped_format: None,
            shards: None,
        }
    }

    fn parse(&self, problems: &mut Problems) -> Self::Settings {
        let sources = [self.trash_location.is_some(), self.run.is_some(), self.all];
        problems.require(
            sources.iter().filter(|is_set| **is_set).count() <= 1,
            "trashLocation",
            "set at most one of trashLocation, run and all",
        );
        RestoreFilesSettings {
            run: self.run.clone(),
            all: self.all,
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
        labelled([(
            "metadata file from before the expiry",
            self.earlier_metadata_location.clone(),
        )])
    }

    fn amounts(&self) -> Amounts {
        Amounts::default()
    }

    fn drop_detail(&mut self, detail: Detail) {
        if detail == Detail::LongText {
            self.earlier_metadata_location = None;
        }
    }
}
