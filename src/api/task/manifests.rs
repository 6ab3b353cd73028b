//! The options and the result of `rewriteManifests`.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::branch;
use super::effects::{Commits, Deletes, Effects, Purpose, SkippedFormat};
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense};
use crate::api::problems::Problems;
use crate::api::{TableFormat, is_default, quantity};
use crate::common::text::counted;

/// The options of `rewriteManifests`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct RewriteManifestsSpec {
    /// The branch whose manifests are rewritten. The default is `main`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(min = 1))]
    pub branch: Option<String>,
    /// The size of the new manifests, such as `16Mi`. The default is the table property
    /// `commit.manifest.target-size-bytes`, or else `8Mi`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(schema_with = "quantity::schema")]
    pub target_manifest_size: Option<Quantity>,
}

/// What `rewriteManifests` did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct RewriteManifestsResult {
    /// The number of manifests that were replaced.
    pub rewritten_manifests: i64,
    /// The number of new manifests that the task committed.
    pub added_manifests: i64,
    /// The reason why the task was skipped, if it was.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Option<String>,
}

/// The parsed form of [`RewriteManifestsSpec`], which describes the fields.
pub struct RewriteManifestsSettings {
    pub branch: String,
    pub target_manifest_bytes: Option<u64>,
}

impl Spec for RewriteManifestsSpec {
    const NAME: &'static str = "rewriteManifests";

    type Settings = RewriteManifestsSettings;
    type Output = RewriteManifestsResult;

    fn effects(&self) -> Effects {
        Effects {
            purpose: Purpose::Maintenance,
            commits: Commits::NewFilesToOwnTable,
            // The only files that it deletes are its own new files that were not committed.
            deletes: Deletes::Nothing,
            applies_to_replicas: false,
            skipped_format: Some(SkippedFormat {
                format: TableFormat::Delta,
                explanation: "It is a Delta table, which has no manifests.",
            }),
            shards: None,
        }
    }

    fn parse(&self, problems: &mut Problems) -> Self::Settings {
        let target = self.target_manifest_size.as_ref();
        RewriteManifestsSettings {
            branch: branch::parse(self.branch.as_deref(), problems),
            target_manifest_bytes: quantity::size("targetManifestSize", target, problems),
        }
    }
}

impl Output for RewriteManifestsResult {
    fn skipped(reason: &str) -> Self {
        Self {
            skipped: Some(reason.to_owned()),
            ..Self::default()
        }
    }

    fn skip_reason(&self) -> Option<&String> {
        self.skipped.as_ref()
    }

    fn added_versions(&self) -> i64 {
        i64::from(self.rewritten_manifests > 0)
    }

    fn has_changed_health(&self) -> bool {
        self.rewritten_manifests > 0
    }

    fn sentence(&self, tense: Tense) -> String {
        format!(
            "{} {} into {}.",
            tense.verb("Rewrote", "rewrite"),
            counted(self.rewritten_manifests, "manifest"),
            self.added_manifests
        )
    }

    fn row(&self, _tense: Tense) -> Row {
        let manifests = counted(self.rewritten_manifests, "manifest");
        Row::found(format!("{manifests} into {}", self.added_manifests))
    }

    fn remarks(&self) -> Vec<String> {
        Vec::new()
    }

    fn amounts(&self) -> Amounts {
        Amounts::default()
    }

    fn drop_detail(&mut self, _detail: Detail) {}
}
