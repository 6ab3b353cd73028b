use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::Verdict;
use super::{LocalRef, MaintenanceRunSpec, Reason, ReplicaTarget, TableFormat, is_default};

/// Where a commit stands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CommitState {
    Succeeded,
    Failed,
    /// Unknown, and it can still land, so nothing may be deleted.
    Open,
    /// Unknown for good: it can no longer land, but the history that would say whether it did is gone.
    Unprovable,
    /// Unknown, and a person has written it off.
    Abandoned,
}

impl CommitState {
    pub fn is_settled(self) -> bool {
        !matches!(self, Self::Open | Self::Unprovable)
    }
}

/// What a worker learnt about the last commit of the run with this id: its own, or an earlier one's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommitNews {
    pub id: String,
    pub state: CommitState,
}

impl CommitNews {
    /// The `Committed` condition.
    pub fn verdict(&self) -> Verdict {
        let id = &self.id;
        let unknown = |why: &str| {
            Verdict::unknown(
                Reason::CommitStateUnknown,
                format!("The commit {id} {why}."),
            )
        };
        match self.state {
            CommitState::Succeeded => {
                Verdict::yes(Reason::CommitSucceeded, format!("The commit {id} landed."))
            }
            CommitState::Failed => Verdict::no(
                Reason::CommitFailed,
                format!("The commit {id} did not land."),
            ),
            CommitState::Open => unknown(
                "may have landed, or may yet. Nothing is deleted from the table that it was sent to until resolveCommits has settled it",
            ),
            CommitState::Unprovable => unknown(
                "can no longer land, but the history that would show whether it did is gone. It blocks nothing; \
                 list it in resolveCommits.abandon to take it off the record",
            ),
            CommitState::Abandoned => unknown("was abandoned"),
        }
    }
}

/// A commit whose outcome is unknown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UnsettledCommit {
    /// The commit's id, which is the UID of the run that made it. `resolveCommits` takes this id in
    /// `abandon`.
    pub id: String,
    /// The name of that run, if it belongs to this Table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_name: Option<String>,
    /// The time when the operator first recorded the commit.
    pub since: Time,
    /// Whether the commit can still be applied. While it can, nothing is deleted from the table.
    pub can_land: bool,
    /// The replicas to which the commit may have been sent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Vec<ReplicaTarget>,
    /// Whether the commit was sent only to those replicas. In that case it does not block deletion
    /// from this table.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only_replicas: bool,
    /// The tables that the Table's spec named while the run was working. Lakewarden looks for the
    /// commit there, even if the Table has been edited since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tables: Vec<CommitTable>,
}

/// The table that a Table's spec named when a run was started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CommitTable {
    /// The Catalog that the Table named.
    pub catalog_ref: LocalRef,
    /// The identifier that the Table had.
    #[serde(skip_serializing_if = "is_default")]
    pub identifier: Option<String>,
    /// The location that the Table had.
    #[serde(skip_serializing_if = "is_default")]
    pub location: Option<String>,
    /// The format that the Table had.
    #[serde(default, skip_serializing_if = "is_default")]
    pub format: TableFormat,
    /// The table's UUID, if a survey had read it.
    #[serde(skip_serializing_if = "is_default")]
    pub uuid: Option<String>,
}

impl UnsettledCommit {
    /// One that can still land, and that `run` made itself or told of.
    pub(crate) fn of(
        id: &str,
        run: &MaintenanceRunSpec,
        is_own: bool,
        replicas: Vec<ReplicaTarget>,
        since: Time,
    ) -> Self {
        let only_copies = run
            .effects()
            .all(|effects| effects.into_replica().is_some());
        let commits_to_own_table = run.effects().any(|effects| effects.commits_to_own_table());
        let only_replicas = only_copies || (is_own && !commits_to_own_table);
        Self {
            id: id.to_owned(),
            run_name: None,
            since,
            can_land: true,
            replicas,
            only_replicas,
            tables: Vec::new(),
        }
    }
}

impl MaintenanceRunSpec {
    /// The replicas that it may commit to, or learn of commits at.
    pub(crate) fn replicas_in_reach(&self, unsettled: &[UnsettledCommit]) -> Vec<ReplicaTarget> {
        let mut replicas = self.replicas();
        if self.resolves_commits() {
            for replica in unsettled.iter().flat_map(|known| &known.replicas) {
                replicas.extend((!replicas.contains(replica)).then(|| replica.clone()));
            }
        }
        replicas
    }
}
