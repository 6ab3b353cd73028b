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
    /// The same time in milliseconds since the Unix epoch.
    #[serde(skip_serializing_if = "is_default")]
    pub source_update_time_ms: Option<i64>,
    /// The time of the oldest source commit that the replica is known to lack. It is absent while
    /// the replica is up to date.
    #[serde(skip_serializing_if = "is_default")]
    pub behind_since: Option<Time>,
    /// The age of that commit in seconds, which is the span of the writes that a failover would
    /// lose. It is 0 while the replica is up to date. The operator refreshes it every five minutes,
    /// or after a tenth of its value if that is longer.
    #[serde(skip_serializing_if = "is_default")]
    pub lag_seconds: Option<i64>,
    /// This is set if time travel by timestamp in this Delta replica can return different rows than
    /// in the source. The text gives the remedy.
    #[serde(skip_serializing_if = "is_default")]
    pub time_travel_warning: Option<String>,
    /// The time when the last successful copy started. The replica has every commit before then.
    #[serde(skip_serializing_if = "is_default")]
    pub current_at: Option<Time>,
    /// The time when a copy to this replica last succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub last_success_time: Option<Time>,
    /// The last run that was meant to copy to this replica, and whether that copy succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub last_run: Option<RunRecord>,
}

impl ReplicaStatus {
    /// Finds the oldest commit that the replica lacks, and sets `behind_since`.
    ///
    /// `commit_times_ms` are the times of the source's latest commits, oldest first. If the replica
    /// lacks all of them, it may lack earlier ones. It then counts as behind since `current_at`,
    /// which is the last time at which it is known to have been current.
    pub(crate) fn find_oldest_missing_commit(
        &mut self,
        source_version: Option<i64>,
        commit_times_ms: &[i64],
        current_at: Option<&Time>,
    ) {
        let Some(copied_at) = &self.source_update_time else {
            return;
        };
        let copied_ms = self
            .source_update_time_ms
            .unwrap_or(copied_at.0.as_millisecond() + 999);
        // A store can give several Delta commits the same time, so their numbers count.
        let missing = match source_version.zip(self.version) {
            Some((latest, copied)) => usize::try_from(latest - copied).unwrap_or(0),
            None => commit_times_ms
                .iter()
                .rev()
                .take_while(|time| **time > copied_ms)
                .count(),
        };
        let first_missing = commit_times_ms.len().saturating_sub(missing);
        let Some(oldest_known) = commit_times_ms
            .get(first_missing)
            .copied()
            .and_then(time_from_millis)
        else {
            return;
        };
        let may_lack_earlier = match source_version {
            Some(_) => missing > commit_times_ms.len(),
            None => first_missing == 0,
        };
        let mut oldest = oldest_known;
        if may_lack_earlier {
            oldest = oldest.min(
                current_at
                    .map_or(copied_at, |time| time.max(copied_at))
                    .clone(),
            );
        }
        // Later surveys see later commits, and must not replace what an earlier one has found.
        self.behind_since.get_or_insert(oldest);
    }

    /// Returns the lag in seconds, or `None` if no copy has succeeded yet.
    pub(crate) fn lag_at(&self, now: &Time) -> Option<i64> {
        self.source_update_time.as_ref()?;
        let since = self.behind_since.as_ref().unwrap_or(now);
        Some((now.0.as_second() - since.0.as_second()).max(0))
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
    /// The location of the source table. It is absent for a table that has been demoted, and has
    /// never received a copy.
    #[serde(default, skip_serializing_if = "is_default")]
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
