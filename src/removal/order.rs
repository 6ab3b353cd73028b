//! The order in which a table's old metadata files are deleted.

use serde::{Deserialize, Serialize};

use crate::iceberg::metadata::hadoop_version;

/// Sorts the versions of one table's metadata, oldest first.
///
/// The number in a file's name counts before its modification time, because copying a table changes the times. A
/// catalog that takes over a table with other file names starts again at `00000-`, so those other names sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Age {
    naming: Naming,
    version: u64,
    modified_micros: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Naming {
    Unnumbered,
    /// `v7.metadata.json`.
    Hadoop,
    /// `00007-<uuid>.metadata.json`, or a file of a Delta log.
    Numbered,
}

impl Age {
    /// `name` is the last segment of the file's path. Pass 0 for a modification time that is not known.
    pub fn of(name: &str, modified_micros: i64) -> Self {
        if let Some(version) = hadoop_version(name) {
            return Self {
                naming: Naming::Hadoop,
                version,
                modified_micros,
            };
        }
        match name
            .split(['-', '.'])
            .next()
            .and_then(|number| number.parse().ok())
        {
            Some(version) => Self {
                naming: Naming::Numbered,
                version,
                modified_micros,
            },
            None => Self {
                naming: Naming::Unnumbered,
                version: 0,
                modified_micros,
            },
        }
    }
}
