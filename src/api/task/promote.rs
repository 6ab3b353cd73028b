//! The options and the result of `promoteReplica`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Commits, Deletes, Effects, Purpose};
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense, labelled};
use crate::api::is_default;
use crate::api::problems::Problems;
use crate::common::identifier::Identifier;
use crate::common::text::counted;

/// The options of `promoteReplica`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PromoteReplicaSpec {
    /// The identifier under which to register the replica, if its catalog has no entry for it. The
    /// default is the identifier that it was copied to.
    #[serde(skip_serializing_if = "is_default")]
    pub identifier: Option<String>,
}

/// What `promoteReplica` did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct PromoteReplicaResult {
    /// The current metadata file of an Iceberg table.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata_location: Option<String>,
    /// The current version of a Delta table.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<i64>,
    /// The time of the last source commit that the replica held when it was promoted.
    #[serde(skip_serializing_if = "is_default")]
    pub source_update_time: Option<Time>,
    /// Whether the catalog had no entry for the table, so that the task had to register it.
    pub registered: bool,
    /// The number of files that were verified.
    pub checked_files: i64,
}

/// The parsed form of [`PromoteReplicaSpec`], which describes the fields.
pub struct PromoteReplicaSettings {
    pub identifier: Option<Identifier>,
}

impl Spec for PromoteReplicaSpec {
    const NAME: &'static str = "promoteReplica";

    type Settings = PromoteReplicaSettings;
    type Output = PromoteReplicaResult;

    fn effects(&self) -> Effects {
        Effects {
            purpose: Purpose::ChangeOfRole,
            commits: Commits::ToOwnTable,
            deletes: Deletes::Nothing,
            applies_to_replicas: true,
            skipped_format: None,
            shards: None,
        }
    }

    fn parse(&self, problems: &mut Problems) -> Self::Settings {
        PromoteReplicaSettings {
            identifier: problems.parsed(
                "identifier",
                self.identifier.as_deref(),
                Identifier::parse,
            ),
        }
    }
}

impl Output for PromoteReplicaResult {
    fn sentence(&self, tense: Tense) -> String {
        let promoted = tense.verb("Promoted", "promote");
        format!(
            "{promoted} the replica, after verifying {}.",
            counted(self.checked_files, "file")
        )
    }

    fn row(&self, _tense: Tense) -> Row {
        Row::found(counted(self.checked_files, "file"))
    }

    fn remarks(&self) -> Vec<String> {
        labelled([
            ("version", self.version.map(|version| version.to_string())),
            ("metadata", self.metadata_location.clone()),
            (
                "holds the source as of",
                self.source_update_time
                    .as_ref()
                    .map(|time| time.0.to_string()),
            ),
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
