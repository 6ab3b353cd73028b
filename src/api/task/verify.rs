//! The options and the result of `verifyTable`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Effects, Purpose};
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense};
use crate::api::problems::Problems;
use crate::common::text::counted;

/// `verifyTable` has no options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("properties" = {}))]
#[non_exhaustive]
pub struct VerifyTableSpec {}

/// What `verifyTable` found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct VerifyTableResult {
    /// The number of files that the table references, not counting its older metadata files.
    pub checked_files: i64,
    /// The number of referenced files that are missing from the store.
    pub missing_files: i64,
    /// The number of referenced files that do not have their recorded size, or that are truncated.
    pub wrong_size_files: i64,
}

impl Spec for VerifyTableSpec {
    const NAME: &'static str = "verifyTable";

    type Settings = ();
    type Output = VerifyTableResult;

    fn effects(&self) -> Effects {
        Effects::reading_only(Purpose::Other)
    }

    fn parse(&self, _problems: &mut Problems) {}
}

impl Output for VerifyTableResult {
    fn sentence(&self, _tense: Tense) -> String {
        format!("Checked {}.", counted(self.checked_files, "file"))
    }

    fn row(&self, _tense: Tense) -> Row {
        let faulty_files = self.missing_files + self.wrong_size_files;
        Row::found(format!(
            "{faulty_files} of {} missing or damaged",
            counted(self.checked_files, "file")
        ))
    }

    fn remarks(&self) -> Vec<String> {
        Vec::new()
    }

    fn amounts(&self) -> Amounts {
        Amounts::default()
    }

    fn drop_detail(&mut self, _detail: Detail) {}
}
