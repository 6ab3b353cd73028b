//! The results of a scan's format-specific steps, on which the decision for each file is based.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::kafka::PendingKafkaFiles;
use super::kept_paths::KeptPaths;
use crate::common::location::{Location, LocationHash};
use crate::common::safeguard;
use crate::iceberg::metadata::is_metadata_file;
use crate::state::writes::is_file_of_write;

/// What the Iceberg or Delta steps have found out. A format leaves the fields of the other at their
/// defaults.
#[derive(Default)]
pub struct Findings {
    /// Only a file that was last modified before this time can be an orphan.
    pub cutoff: DateTime<Utc>,
    /// The directories of other tables, relative to the scanned directory.
    pub nested: BTreeSet<String>,
    /// The keys of the files that belong to uncommitted Flink checkpoints.
    pub flink_files: HashSet<String>,
    pub kafka_files: Option<PendingKafkaFiles>,
    /// The ids of our own writes that may still commit.
    pub pending_writes: Vec<Uuid>,
    /// The files of versions that may be current in a catalog that we have no access to.
    pub other_histories: KeptPaths,
    /// The metadata files that are proven to be earlier versions of this table.
    pub superseded: HashSet<LocationHash>,
    pub metadata_directories: Vec<Location>,
    /// The files that a Delta log has removed and that no retained version needs. They are expected
    /// garbage, and cannot be part of a write in progress.
    pub released: HashSet<LocationHash>,
    /// The cutoff that applies to the released files instead of `cutoff`.
    pub released_cutoff: DateTime<Utc>,
    /// How long it takes until a Delta log releases another file.
    pub time_until_release: Option<Duration>,
    /// A description of the inconsistency in a Delta log, if it has one. Only the released files
    /// are deleted in that case.
    pub inconsistent_log: Option<String>,
}

impl Findings {
    /// Returns the time before which a file must have been modified in order to be deleted.
    pub fn cutoff_for(&self, is_released: bool) -> DateTime<Utc> {
        if is_released {
            self.released_cutoff
        } else {
            self.cutoff
        }
    }

    /// Returns true if one of our writes may still commit the file. The metadata file of its commit
    /// has an id of its own, so any metadata file counts that is not a superseded version.
    pub fn may_be_of_pending_write(&self, file: &Location) -> bool {
        let name = file.name();
        self.pending_writes.iter().any(|id| {
            is_file_of_write(name, *id)
                || (is_metadata_file(name) && !self.superseded.contains(&file.location_hash()))
        })
    }

    /// Returns true if the file may belong to the table although the log does not reference it. An
    /// inconsistent log may have lost the action that added the file, so only an explicit removal
    /// proves that the file is garbage.
    pub fn may_be_missing_from_log(&self, file: &Location) -> bool {
        safeguard!(
            "an inconsistent Delta log stops deletion",
            self.inconsistent_log.is_some(),
            false
        ) && !self.released.contains(&file.location_hash())
    }
}
