//! A table's health: its figures, and whether maintenance would improve it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::ConditionState;
use super::{Failure, Reason, is_default};
use crate::common::digest;

const MEASUREMENT_ID_DIGITS: usize = 12;

/// The reasons with which `Healthy` is false.
pub const UNHEALTHY_REASONS: [Reason; 4] = [
    Reason::SmallFiles,
    Reason::DeleteFiles,
    Reason::FragmentedManifests,
    Reason::LongLog,
];

/// The figures of one version of a table. For Iceberg, they describe the branch `main`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct TableHealth {
    /// The number of live data files.
    pub data_files: i64,
    /// The total size of those files.
    pub data_bytes: i64,
    /// The number of small data files that `rewriteDataFiles` would merge with its defaults.
    pub small_files: i64,
    /// The number of live delete files and deletion vectors.
    pub delete_files: i64,
    /// The number of manifests in an Iceberg table's current snapshot.
    #[serde(skip_serializing_if = "is_default")]
    pub manifests: Option<i64>,
    /// The number of snapshots in an Iceberg table.
    #[serde(skip_serializing_if = "is_default")]
    pub snapshots: Option<i64>,
    /// The number of commits in a Delta table after its last checkpoint.
    #[serde(skip_serializing_if = "is_default")]
    pub commits_since_checkpoint: Option<i64>,
    /// The size of the metadata that a reader needs for the current version. For Iceberg, that is
    /// the uncompressed metadata file and the manifests. For Delta, it is the last checkpoint
    /// without its sidecars, and the commits after it.
    pub metadata_bytes: i64,
    /// About how many fewer data files, delete files, manifests and commits a reader would open
    /// after maintenance. The table with the highest number is the least healthy.
    pub excess_files: i64,
    /// A hash of the version and the checkpoint that were measured.
    pub measured_hash: String,
}

/// The result of measuring a table, as a worker reports it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// It is `None` if the table's files could not be read.
    pub health: Option<TableHealth>,
    pub reason: Reason,
    pub message: String,
}

impl From<Failure> for Measurement {
    fn from(failure: Failure) -> Self {
        Self {
            health: None,
            reason: failure.reason,
            message: failure.message,
        }
    }
}

impl Measurement {
    /// Returns the `Healthy` condition.
    pub fn to_condition(&self) -> ConditionState {
        let holds = match self.reason {
            Reason::NothingToImprove => Some(true),
            reason if UNHEALTHY_REASONS.contains(&reason) => Some(false),
            _ => None,
        };
        ConditionState::new(holds, self.reason, &self.message)
    }
}

/// Identifies the figures that one Table has, so that a survey need not measure them again.
///
/// `table` is the name of a declared Table, or the identifier of a discovered one. The id is short,
/// because those of all Tables must fit in one ConfigMap.
pub fn measurement_id(table: &str, measured_hash: &str) -> String {
    digest::sha256_of_parts(&[table, measured_hash])[..MEASUREMENT_ID_DIGITS].to_owned()
}
