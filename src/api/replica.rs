//! The status of a table's replicas, and the `Replicated` condition that summarises it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::ConditionState;
use super::{LocalRef, PrefixPair, Reason, RunRecord, is_default};

/// The fields of a `copyTable` task that identify its replica.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReplicaTarget {
    /// The prefixes of the `copyTable` task.
    pub prefixes: Vec<PrefixPair>,
    /// The replica's Catalog, if it is not the Table's own.
    #[serde(skip_serializing_if = "is_default")]
    pub target_catalog_ref: Option<LocalRef>,
    /// The replica's identifier, if it differs from the source's.
    #[serde(skip_serializing_if = "is_default")]
    pub target_identifier: Option<String>,
}

/// One replica of a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReplicaStatus {
    /// The target to which the table is copied.
    #[serde(flatten)]
    pub target: ReplicaTarget,
    /// The current metadata file of an Iceberg replica.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata_location: Option<String>,
    /// The current version of a Delta replica.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<i64>,
    /// The source version that the replica holds, as the name of a metadata file or the number of a
    /// Delta version.
    #[serde(skip_serializing_if = "is_default")]
    pub source_version: Option<String>,
    /// The time when the source committed the version that the replica holds.
    #[serde(skip_serializing_if = "is_default")]
    pub source_update_time: Option<Time>,
    /// The number of seconds between `sourceUpdateTime` and the source's latest commit, as of the
    /// last survey or copy. It is 0 while the replica is up to date.
    #[serde(skip_serializing_if = "is_default")]
    pub lag_seconds: Option<i64>,
    /// This is set if time travel by timestamp in this Delta replica can return different rows than
    /// in the source. The text gives the remedy.
    #[serde(skip_serializing_if = "is_default")]
    pub time_travel_warning: Option<String>,
    /// The time when a copy to this replica last succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub last_success_time: Option<Time>,
    /// The last run that was meant to copy to this replica, and whether that copy succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub last_run: Option<RunRecord>,
}

impl ReplicaStatus {
    /// Sets `lag_seconds` from the time of the source's latest known commit.
    pub(crate) fn update_lag(&mut self, source_updated: Option<&Time>) {
        self.lag_seconds = match (&self.source_update_time, source_updated) {
            (None, _) => None,
            (Some(_), None) => Some(0),
            (Some(copied), Some(latest)) => {
                Some((latest.0.as_second() - copied.0.as_second()).max(0))
            }
        };
    }

    /// Returns a name for messages: the metadata location, or else the first target prefix.
    pub(crate) fn name(&self) -> &str {
        let prefix = self.target.prefixes.first().map(|pair| &pair.target);
        self.metadata_location
            .as_ref()
            .or(prefix)
            .map_or("", String::as_str)
    }
}

/// Returns a `Replicated` condition with the status `True`. It includes the first replica's
/// warning, if any replica has one, because people read the conditions first.
pub(crate) fn published_condition(message: &str, replicas: &[ReplicaStatus]) -> ConditionState {
    for replica in replicas {
        if let Some(warning) = &replica.time_travel_warning {
            let message = format!("{message} {}: {warning}", replica.name());
            return ConditionState::yes(Reason::ReplicaPublished, message);
        }
    }
    ConditionState::yes(Reason::ReplicaPublished, message)
}

/// Returns the `Replicated` condition, which reports whether the last copy to each replica
/// succeeded. Returns `None` if there are no replicas.
pub(crate) fn replicated_condition(replicas: &[ReplicaStatus]) -> Option<ConditionState> {
    if replicas.is_empty() {
        return None;
    }
    let failed = replicas.iter().find_map(|replica| {
        let failed_run = replica.last_run.as_ref().filter(|run| !run.succeeded)?;
        Some((replica, failed_run))
    });
    let Some((replica, run)) = failed else {
        let message = format!(
            "The last copy to each of {} replicas succeeded.",
            replicas.len()
        );
        return Some(published_condition(&message, replicas));
    };
    let reason = Reason::from_name(&run.reason).unwrap_or(Reason::WorkerFailed);
    let message = format!(
        "The run {} did not bring {} up to date. See the run's conditions for the cause.",
        run.name,
        replica.name()
    );
    if reason == Reason::CommitStateUnknown {
        Some(ConditionState::unknown(reason, message))
    } else {
        Some(ConditionState::no(reason, message))
    }
}

/// The source of a table that is or was a replica.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReplicaOrigin {
    /// The location of the source table.
    pub source_location: String,
    /// The source version that was last published here, as the name of a metadata file or the
    /// number of a Delta version.
    #[serde(skip_serializing_if = "is_default")]
    pub source_version: Option<String>,
    /// The time when the source committed that version.
    #[serde(skip_serializing_if = "is_default")]
    pub source_update_time: Option<Time>,
    /// This is set if time travel by timestamp in this Delta replica can return different rows than
    /// in the source. The text gives the remedy.
    #[serde(skip_serializing_if = "is_default")]
    pub time_travel_warning: Option<String>,
    /// Whether `promoteReplica` has turned the replica into an independent table.
    pub promoted: bool,
}

/// Converts milliseconds since the Unix epoch to the whole seconds that the API server stores.
/// Returns `None` if the time is negative or out of range.
pub(crate) fn time_from_millis(millis: i64) -> Option<Time> {
    Timestamp::from_second(millis.div_euclid(1000))
        .ok()
        .filter(|time| time.as_second() >= 0)
        .map(Time)
}
