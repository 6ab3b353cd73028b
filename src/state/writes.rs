//! Where the records of writes in progress are stored. `docs/reference/state-location.md` describes
//! them for users.

use uuid::Uuid;

use super::StateLocation;
use crate::common::location::Location;

impl StateLocation {
    /// Returns the folder that holds one record for each write that may still commit its files.
    pub fn pending_writes(&self) -> Location {
        self.0.join("writes")
    }

    pub fn pending_write(&self, id: Uuid) -> Location {
        self.pending_writes().join(&format!("{id}.json"))
    }
}

/// Returns the write's id, if a file with this name is a [record](StateLocation::pending_write).
pub fn id_of_pending_write(name: &str) -> Option<Uuid> {
    name.strip_suffix(".json")?.parse().ok()
}

/// Returns true if `name` has the id of this write, with or without its hyphens.
pub fn is_file_of_write(name: &str, id: Uuid) -> bool {
    let mut buffer = Uuid::encode_buffer();
    name.contains(&*id.hyphenated().encode_lower(&mut buffer))
        || name.contains(&*id.simple().encode_lower(&mut buffer))
}
