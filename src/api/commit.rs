//! The state of a commit, and the record that a Table keeps while a commit's outcome is unknown.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::ConditionState;
use super::{LocalRef, MaintenanceRunSpec, Reason, ReplicaTarget, TableFormat, is_default};

/// What is known about the outcome of a commit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CommitState {
    Succeeded,
    Failed,
    /// The outcome is unknown, and the commit may still land, so nothing may be deleted.
    Open,
    /// The commit cannot land any more, but the table history that would show whether it did
    /// has been removed.
    Unprovable,
    /// The outcome is unknown, and a user has listed the commit in `resolveCommits.abandon`.
    Abandoned,
}

impl CommitState {
    /// Returns whether the commit can be removed from the Table's unsettled commits.
    pub fn is_settled(self) -> bool {
        !matches!(self, Self::Open | Self::Unprovable)
    }
}

/// The state that a worker determined for the last commit of the run with this id. That is either
/// the worker's own run or an earlier one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommitUpdate {
    pub id: String,
    pub state: CommitState,
}

impl CommitUpdate {
    /// Returns the `Committed` condition for this state.
    pub fn to_condition(&self) -> ConditionState {
        let id = &self.id;
        let unknown =
            |message: String| ConditionState::unknown(Reason::CommitStateUnknown, message);
        match self.state {
            CommitState::Succeeded => ConditionState::yes(
                Reason::CommitSucceeded,
                format!("The commit {id} has landed."),
            ),
            CommitState::Failed => ConditionState::no(
                Reason::CommitFailed,
                format!("The commit {id} did not land."),
            ),
            CommitState::Open => unknown(format!(
                "The commit {id} may have landed, or may still land. Nothing is deleted from the \
                 table that it was sent to until resolveCommits has settled it."
            )),
            CommitState::Unprovable => unknown(format!(
                "The commit {id} can no longer land, but the table history that would show \
                 whether it did has been removed. It does not block deletion. To remove \
                 it from the status, list it in resolveCommits.abandon."
            )),
            CommitState::Abandoned => unknown(format!("The commit {id} was abandoned.")),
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
    /// Whether the commit can still land. While it can, nothing is deleted from the table.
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
    /// Creates the record of a commit that may still land.
    ///
    /// `is_own` is true if `run` sent the commit, and false if it only reported an earlier run's
    /// commit.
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
    /// Returns the replicas that the run may commit to, or in which it may resolve one of the
    /// `unsettled` commits.
    pub(crate) fn reachable_replicas(&self, unsettled: &[UnsettledCommit]) -> Vec<ReplicaTarget> {
        let mut replicas = self.replicas();
        if self.resolves_commits() {
            for replica in unsettled.iter().flat_map(|known| &known.replicas) {
                if !replicas.contains(replica) {
                    replicas.push(replica.clone());
                }
            }
        }
        replicas
    }
}
