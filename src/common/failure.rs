//! How the outcome of any work is reported: as the reason of a condition, and a message.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The `reason` of a condition. `docs/reasons.md` gives each one's way out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reason {
    /// Every task of the run succeeded.
    Completed,
    /// The survey reached the catalog, or read the table.
    Surveyed,
    /// The policy is valid and active.
    Active,
    /// The policy is suspended.
    Suspended,
    /// No selected table's last run failed.
    NoFailedRuns,
    /// The last run of some selected tables failed.
    RunsFailed,
    /// No survey has seen this generation yet.
    SurveyPending,
    /// Another run is using the table, or a cap on running Jobs is reached.
    Queued,
    /// The Job's pod is on its way.
    Starting,
    /// The worker is running.
    Running,

    /// The table sets `gc.enabled=false`.
    GarbageCollectionDisabled,
    /// The cutoff is under 24 hours old, or inside a Delta table's retention.
    RetentionTooShort,
    /// A listed path matches a live one but for its scheme or authority.
    PrefixMismatch,
    /// Another table, or a second catalog, writes to the same directory.
    SharedLocation,
    /// Some table could not be listed or read, so it is not known which files other tables use.
    OwnershipUnknown,
    /// A file of a current snapshot is not in the store.
    LiveFilesMissing,
    /// An implausible share of the table looks orphaned.
    TooManyOrphans,
    /// The location is outside the table or the Catalog's `allowedLocations`.
    LocationNotAllowed,
    /// The table uses something that this version does not understand.
    UnsupportedTable,
    /// The listing, or a file that the metadata needs, could not be read whole.
    ReadFailed,
    /// A report, an intent, a metadata file or a copy could not be written.
    WriteFailed,
    /// Some files could not be deleted.
    DeleteFailed,
    /// The ConfigMap `lakewarden-pause` stops all deletion.
    DeletionPaused,

    /// Another writer could overwrite our commit.
    UnsafeCommit,
    /// The commit landed.
    CommitSucceeded,
    /// The commit did not land, and never will.
    CommitFailed,
    /// A commit may have landed, or may yet.
    CommitStateUnknown,

    /// The last copy to each replica succeeded.
    ReplicaPublished,
    /// Someone else has written the target, or it has been promoted.
    TargetDiverged,
    /// The table holds a path that no prefix covers.
    PathOutsidePrefix,
    /// The target overlaps the source, or the prefixes contradict what it holds.
    InvalidPrefix,
    /// A file that the table reaches is missing, or is not what was recorded.
    VerificationFailed,
    /// No copy has published this table.
    NotAReplica,
    /// Readers may rely on the table's row ids.
    RowTrackingEnabled,
    /// New rows get ids, but older ones may lack them.
    RowTrackingNotEnabled,
    /// The table's rows have no ids.
    RowTrackingNotSupported,

    /// A field has a value that cannot be used.
    InvalidSpec,
    /// The catalog rejected the credentials.
    AccessDenied,
    /// The catalog could not be reached, or its answer was not understood.
    CatalogUnavailable,
    /// The Catalog resource does not exist.
    CatalogNotFound,
    /// The table's Catalog is not ready.
    CatalogNotReady,
    /// The Table resource, or the table that it names, does not exist.
    TableNotFound,
    /// The Table for a discovered table could not be made.
    TableRejected,

    /// A Secret that the pod needs does not exist.
    SecretNotFound,
    /// A resource quota has no room for the Job or its pod.
    QuotaExceeded,
    /// The API server rejected the Job or its pod.
    PodRejected,
    /// No node has room for the pod.
    Unschedulable,
    /// The worker's image could not be pulled.
    ImagePullFailed,
    /// The kubelet could not start the worker.
    PodNotStarted,
    /// The worker ran out of memory.
    OOMKilled,
    /// The run outlasted its `timeout`.
    TimedOut,
    /// The worker was told to stop, or its Job was deleted.
    Interrupted,
    /// The worker ended without a summary.
    WorkerFailed,
}

impl Reason {
    pub(crate) fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// The report of a failure or a refusal. It contains no credentials.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}: {message}")]
#[non_exhaustive]
pub struct Failure {
    /// The cause, for programs.
    pub reason: Reason,
    /// The cause and the remedy, for people.
    pub message: String,
    /// Whether the same request may succeed later without anybody's action.
    #[serde(
        rename = "retryable",
        default,
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub is_retryable: bool,
}

impl Failure {
    /// Creates a failure whose message is known to be free of credentials.
    ///
    /// Code that talks to a catalog or a store returns an `Error` instead, which is redacted when
    /// it is converted.
    pub(crate) fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            is_retryable: matches!(reason, Reason::CatalogUnavailable | Reason::TimedOut),
        }
    }
}
