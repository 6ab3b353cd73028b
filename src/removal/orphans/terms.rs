//! What the format-specific steps of a scan hand to the steps that judge each file.

use std::collections::{BTreeSet, HashSet};

use chrono::{DateTime, Utc};

use super::kafka::PendingKafkaFiles;
use super::kept_paths::KeptPaths;
use crate::common::location::{Location, PlaceKey};
use crate::common::safeguard;

/// What a format's own steps have found out.
#[derive(Default)]
pub struct Terms {
    pub cutoff: DateTime<Utc>,
    /// Keys of other tables' directories.
    pub nested: BTreeSet<String>,
    pub flink_files: HashSet<String>,
    pub kafka_files: Option<PendingKafkaFiles>,
    /// The files of versions that may be current in a catalog that we cannot see.
    pub other_histories: KeptPaths,
    /// The metadata files that are proven to be earlier versions of this table.
    pub superseded: HashSet<PlaceKey>,
    pub metadata_directories: Vec<Location>,
    /// The files that a Delta log says may go. They are no sign of a wrong listing, nor part of a write in progress.
    pub released: HashSet<PlaceKey>,
    /// Takes the place of `cutoff` for those.
    pub released_cutoff: DateTime<Utc>,
    /// How a Delta log contradicts itself, if it does. Only the released files are then deleted.
    pub inconsistent_log: Option<String>,
}

impl Terms {
    /// Whether the file may belong to the table although an inconsistent log does not reference it.
    pub fn is_in_doubt(&self, file: &Location) -> bool {
        safeguard!(
            "a commit that has lost actions releases no file",
            self.inconsistent_log.is_some(),
            false
        ) && !self.released.contains(&file.key())
    }
}
