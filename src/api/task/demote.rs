//! The options and the result of `demoteTable`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Commits, Deletes, Effects, Purpose};
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense, labelled};
use crate::api::is_default;
use crate::api::problems::Problems;

/// The options of `demoteTable`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DemoteTableSpec {
    /// If this is true, the next copy to this table may discard the commits that the table has now
    /// and that the copy's source lacks. The default is false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub discard_commits: bool,
}

/// What `demoteTable` did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct DemoteTableResult {
    /// The metadata file of an Iceberg table at the time of the demotion.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata_location: Option<String>,
    /// The version of a Delta table at the time of the demotion.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<i64>,
}

impl Spec for DemoteTableSpec {
    const NAME: &'static str = "demoteTable";

    type Settings = Self;
    type Output = DemoteTableResult;

    fn effects(&self) -> Effects {
        Effects {
            purpose: Purpose::ChangeOfRole,
            commits: Commits::Nowhere,
            deletes: Deletes::Nothing,
            applies_to_replicas: true,
            skipped_format: None,
            shards: None,
        }
    }

    fn parse(&self, _problems: &mut Problems) -> Self {
        self.clone()
    }
}

impl Output for DemoteTableResult {
    fn sentence(&self, tense: Tense) -> String {
        format!(
            "{} the table to a replica.",
            tense.verb("Demoted", "demote")
        )
    }

    fn row(&self, _tense: Tense) -> Row {
        Row::default()
    }

    fn remarks(&self) -> Vec<String> {
        labelled([
            ("version", self.version.map(|version| version.to_string())),
            ("metadata", self.metadata_location.clone()),
        ])
    }

    fn amounts(&self) -> Amounts {
        Amounts::default()
    }

    fn drop_detail(&mut self, detail: Detail) {
        if detail == Detail::LongText {
            self.metadata_location = None;
        }
    }
}
