//! The order in which a table's old metadata files are deleted.

use serde::{Deserialize, Serialize};

use crate::iceberg::metadata::hadoop_version;

/// A key that sorts the versions of one table's metadata, oldest first.
///
/// The version number in a file's name takes precedence over the modification time, because copying
/// a table changes the times. When a catalog takes over a table whose files follow another naming
/// scheme, it starts again at `00000-`. The other schemes therefore sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct VersionOrder {
    naming: Naming,
    version: u64,
    modified_micros: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Naming {
    /// The name does not start with a version number.
    Unnumbered,
    /// The name has the form `v7.metadata.json`.
    Hadoop,
    /// The name has the form `00007-<uuid>.metadata.json`, or is that of a file in a Delta log.
    Numbered,
}

impl VersionOrder {
    /// Returns the sort key of a metadata file. `name` is the last segment of its path. Pass 0 as
    /// the modification time to compare files by their names alone.
    pub fn from_file_name(name: &str, modified_micros: i64) -> Self {
        let leading_number = || name.split(['-', '.']).next()?.parse().ok();
        let (naming, version) = if let Some(version) = hadoop_version(name) {
            (Naming::Hadoop, version)
        } else if let Some(version) = leading_number() {
            (Naming::Numbered, version)
        } else {
            (Naming::Unnumbered, 0)
        };
        Self {
            naming,
            version,
            modified_micros,
        }
    }
}
