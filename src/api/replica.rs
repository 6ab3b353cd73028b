use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::Verdict;
use super::{LocalRef, PrefixPair, Reason, RunRecord, is_default};

/// The fields of a copyTable task that say where it copies to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReplicaTarget {
    /// Where each path goes.
    pub prefixes: Vec<PrefixPair>,
    /// The replica's Catalog, if not the Table's own.
    #[serde(skip_serializing_if = "is_default")]
    pub target_catalog_ref: Option<LocalRef>,
    /// The replica's name there, if not the source's.
    #[serde(skip_serializing_if = "is_default")]
    pub target_identifier: Option<String>,
}

/// One replica of a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReplicaStatus {
    /// Where it is copied to.
    #[serde(flatten)]
    pub target: ReplicaTarget,
    /// Its metadata file.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata_location: Option<String>,
    /// Its version, if it is a Delta table.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<i64>,
    /// The name of the source's metadata file, or the number of its Delta version, that it holds.
    #[serde(skip_serializing_if = "is_default")]
    pub source_version: Option<String>,
    /// When the source committed that version.
    #[serde(skip_serializing_if = "is_default")]
    pub source_update_time: Option<Time>,
    /// How much later the source's latest known commit is. 0 while the replica is current.
    #[serde(skip_serializing_if = "is_default")]
    pub lag_seconds: Option<i64>,
    /// Set if time travel by timestamp in this Delta replica can give other rows than in the source. It names the remedy.
    #[serde(skip_serializing_if = "is_default")]
    pub time_travel_warning: Option<String>,
    /// When a copy last succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub last_success_time: Option<Time>,
    /// The last run that was to copy to it, and whether that copy succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub last_run: Option<RunRecord>,
}

impl ReplicaStatus {
    pub(crate) fn measure_lag(&mut self, source_updated: Option<&Time>) {
        self.lag_seconds = (self.source_update_time.as_ref()).map(|held| {
            source_updated.map_or(0, |source| {
                (source.0.as_second() - held.0.as_second()).max(0)
            })
        });
    }

    pub(crate) fn name(&self) -> &str {
        let prefix = self.target.prefixes.first().map(|pair| &pair.target);
        self.metadata_location
            .as_ref()
            .or(prefix)
            .map_or("", String::as_str)
    }
}

/// A true `Replicated` condition. It repeats the first warning about a replica, since people read conditions first.
pub(crate) fn published(message: &str, replicas: &[ReplicaStatus]) -> Verdict {
    let warned = replicas
        .iter()
        .find_map(|replica| Some((replica.name(), replica.time_travel_warning.as_ref()?)));
    let warning = warned
        .map(|(name, warning)| format!(" {name}: {warning}"))
        .unwrap_or_default();
    Verdict::yes(Reason::ReplicaPublished, format!("{message}{warning}"))
}

/// The `Replicated` condition: how the last copy to each replica went. `None` without replicas.
pub(crate) fn replicated(replicas: &[ReplicaStatus]) -> Option<Verdict> {
    let failed = replicas.iter().find_map(|replica| {
        Some((
            replica,
            replica.last_run.as_ref().filter(|run| !run.succeeded)?,
        ))
    });
    let Some((replica, run)) = failed else {
        let message = format!(
            "The last copy to each of {} replicas succeeded.",
            replicas.len()
        );
        return (!replicas.is_empty()).then(|| published(&message, replicas));
    };
    let reason = Reason::named(&run.reason).unwrap_or(Reason::WorkerFailed);
    let message = format!(
        "The run {} did not bring {} up to date. Its conditions say why.",
        run.name,
        replica.name()
    );
    if reason == Reason::CommitStateUnknown {
        Some(Verdict::unknown(reason, message))
    } else {
        Some(Verdict::no(reason, message))
    }
}

/// What a table that is, or was, a replica holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReplicaOrigin {
    /// The source table's location.
    pub source_location: String,
    /// The name of the source's metadata file, or the number of its Delta version, that was last published here.
    #[serde(skip_serializing_if = "is_default")]
    pub source_version: Option<String>,
    /// When the source committed that version.
    #[serde(skip_serializing_if = "is_default")]
    pub source_update_time: Option<Time>,
    /// Set if time travel by timestamp in this Delta replica can give other rows than in the source. It names the remedy.
    #[serde(skip_serializing_if = "is_default")]
    pub time_travel_warning: Option<String>,
    /// Whether promoteReplica has made it a table of its own.
    pub promoted: bool,
}

/// A timestamp, in the whole seconds that the API server stores.
pub(crate) fn time_of(millis: i64) -> Option<Time> {
    Timestamp::from_second(millis.div_euclid(1000))
        .ok()
        .filter(|time| time.as_second() >= 0)
        .map(Time)
}
