//! Where the records of a replica are stored. `docs/reference/state-location.md` describes them for
//! users.

use super::StateLocation;
use crate::common::host;
use crate::common::location::Location;

impl StateLocation {
    fn replica(&self) -> Location {
        self.0.join("replica")
    }

    /// Returns the record that marks the table as a replica.
    pub fn replica_record(&self) -> Location {
        self.replica().join("record.json")
    }

    /// Returns the file that marks the replica as promoted. It is separate from the record, so that
    /// a copy which is still running cannot undo the promotion.
    pub fn replica_promotion(&self) -> Location {
        self.replica().join("promoted.json")
    }

    /// Returns the file that marks a table as demoted, until a copy has continued its history.
    pub fn replica_demotion(&self) -> Location {
        self.replica().join("demoted.json")
    }

    /// Returns the cache of the protocol and the metadata of a Delta replica's current version.
    pub fn replica_snapshot(&self) -> Location {
        self.replica().join("snapshot.json")
    }

    /// Returns the folder that keeps the log files of the commits that a copy has discarded.
    pub fn discarded_log(&self, demoted_ms: i64) -> Location {
        self.replica().join(&format!("discarded/{demoted_ms}"))
    }

    pub fn replica_signatures(&self) -> Location {
        self.replica().join("versions")
    }

    /// Returns the file that records the version from which a Delta replica's log is its source's.
    /// Earlier versions belong to a diverged history that a copy has replaced.
    pub fn replica_floor(&self) -> Location {
        self.replica().join("floor.json")
    }

    /// Returns the file which shows that a copy published the version with this fingerprint.
    pub fn replica_signature(&self, fingerprint: &str) -> Location {
        self.replica_signatures()
            .join(&format!("{fingerprint}.json"))
    }

    /// Returns the folder for the lists of files that a new version has stopped referencing.
    pub fn retired_lists(&self) -> Location {
        self.replica().join("retired")
    }

    /// Returns the folder for the lists of files that may be pruned a day later, if the replica
    /// does not reference them then.
    pub fn announced_lists(&self) -> Location {
        self.replica().join("announced")
    }
}

/// Returns an unused name in the folder of the retired or the announced lists.
pub fn new_file_list(folder: &Location) -> Location {
    folder.join(&format!("{}.json", host::unique_id()))
}

/// Returns true if a file with this name, in the folder of the retired or announced lists, is a
/// list.
pub fn is_file_list(name: &str) -> bool {
    name.ends_with(".json")
}
