//! The `trash` option, which the orphan scan and snapshot expiry share.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::traits::Tense;
use crate::api::problems::Problems;
use crate::common::duration;
use crate::common::text::counted;

/// The settings of the trash, from which deleted files can be restored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TrashSpec {
    /// How long the files stay in the trash, such as `7d`. After that, the next orphan scan or
    /// expiry deletes them permanently. With `0s`, they are deleted at once.
    #[schemars(regex(pattern = duration::PATTERN))]
    pub keep_for: String,
}

impl TrashSpec {
    /// `keep_for` is a duration such as `7d`.
    pub fn new(keep_for: impl Into<String>) -> Self {
        Self {
            keep_for: keep_for.into(),
        }
    }
}

/// Parses a task's `trash.keepFor`. Returns `None` if the task has no `trash` field.
pub fn parse_keep_for(trash: Option<&TrashSpec>, problems: &mut Problems) -> Option<Duration> {
    problems.parsed("trash.keepFor", Some(&trash?.keep_for), duration::parse)
}

/// Says how long the trash keeps the files, if the task moved any there.
pub fn trashed_sentence(bytes: i64, due_time: Option<&Time>) -> Option<String> {
    let Time(due) = due_time?;
    Some(format!(
        "The trash keeps {} until {due}.",
        counted(bytes, "byte")
    ))
}

/// Says how many files were deleted permanently from the trash, if there were any.
pub fn emptied_sentence(files: i64, tense: Tense) -> Option<String> {
    if files == 0 {
        return None;
    }
    let emptied = tense.verb("Emptied", "empty");
    Some(format!(
        "{emptied} {} from the trash.",
        counted(files, "file")
    ))
}
