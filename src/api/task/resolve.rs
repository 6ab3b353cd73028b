//! The options and the result of `resolveCommits`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Commits, Deletes, Effects, Purpose};
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense};
use crate::api::is_default;
use crate::api::names::is_commit_id;
use crate::api::problems::Problems;
use crate::common::text::counted;

/// The options of `resolveCommits`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ResolveCommitsSpec {
    /// The ids of commits to give up on if their outcome is still unknown. This is a last resort,
    /// because an abandoned commit no longer blocks deletion.
    #[serde(default, skip_serializing_if = "is_default")]
    pub abandon: Vec<String>,
}

/// The outcomes of the commits that `resolveCommits` examined.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct ResolveCommitsResult {
    /// The number of commits that were applied.
    pub succeeded: i64,
    /// The number of commits that were not applied, and never will be.
    pub failed: i64,
    /// The number of commits whose outcome is still unknown.
    pub unknown: i64,
    /// The number of commits that were abandoned.
    pub abandoned: i64,
    /// The number of locks in a Hive Metastore that dead workers had left, and that were released.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released_locks: Option<i64>,
}

impl Spec for ResolveCommitsSpec {
    const NAME: &'static str = "resolveCommits";

    type Settings = Self;
    type Output = ResolveCommitsResult;

    fn effects(&self) -> Effects {
        Effects {
            purpose: Purpose::Other,
            commits: Commits::ResendsUnsettled,
            deletes: Deletes::Nothing,
            applies_to_replicas: true,
            skipped_format: None,
            shards: None,
        }
    }

    fn parse(&self, problems: &mut Problems) -> Self::Settings {
        problems.require(
            self.abandon.iter().all(|id| is_commit_id(id)),
            "abandon",
            "give ids as status.unsettledCommits or the refusal's message shows them",
        );
        self.clone()
    }
}

impl Output for ResolveCommitsResult {
    fn sentence(&self, _tense: Tense) -> String {
        let commits = format!(
            "Commits: {} succeeded, {} failed, {} unknown, {} abandoned.",
            self.succeeded, self.failed, self.unknown, self.abandoned
        );
        match self.released_locks {
            None => commits,
            Some(locks) => format!("{commits} Released {}.", counted(locks, "abandoned lock")),
        }
    }

    fn row(&self, _tense: Tense) -> Row {
        Row::default()
    }

    fn remarks(&self) -> Vec<String> {
        vec![self.sentence(Tense::Done)]
    }

    fn amounts(&self) -> Amounts {
        Amounts::default()
    }

    fn drop_detail(&mut self, _detail: Detail) {}
}
