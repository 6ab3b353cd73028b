//! Tells the versions of a table apart, and counts the versions between two of them.

use super::{Table, TableIdentity};
use crate::common::digest;
use crate::common::location::file_name;

const HASH_DIGITS: usize = 16;

/// Identifies one version of a table, without holding its metadata in memory.
pub struct VersionMark {
    pub hash: String,
    identity: TableIdentity,
    /// The name of the metadata file or the commit file.
    file: String,
}

fn short_hash(parts: &[&str]) -> String {
    digest::sha256_of_parts(parts)[..HASH_DIGITS].to_owned()
}

impl Table {
    /// Returns a hash that changes with every commit, and when the table is replaced or moved.
    pub fn version_hash(&self) -> String {
        let uuid = self.identity().uuid.unwrap_or_default();
        let (file, number) = match self {
            Self::Iceberg(table) => (table.pointer.clone(), table.metadata.last_updated_ms),
            Self::Delta(table) => (table.root.to_string(), table.snapshot.version.cast_signed()),
        };
        short_hash(&[&uuid, &file, &number.to_string()])
    }

    /// Returns a hash that also changes when a Delta table gets a checkpoint.
    pub fn version_and_checkpoint_hash(&self) -> String {
        let checkpoint = match self {
            Self::Iceberg(_) => None,
            Self::Delta(table) => table.log.checkpoints.keys().next_back(),
        };
        let checkpoint = checkpoint.map(u64::to_string).unwrap_or_default();
        short_hash(&[&self.version_hash(), &checkpoint])
    }

    pub fn version_mark(&self) -> VersionMark {
        VersionMark {
            hash: self.version_hash(),
            identity: self.identity(),
            file: self.version_file().name().to_owned(),
        }
    }

    /// Returns how many commits lead from `earlier` to this version, if the history shows that.
    pub fn versions_since(&self, earlier: &VersionMark) -> Option<u64> {
        if !self.identity().is_same_table(&earlier.identity) {
            return None;
        }
        match self {
            Self::Iceberg(table) => {
                let mut newest_first = table.metadata_files().into_iter().rev();
                let position = newest_first.position(|file| file_name(file) == earlier.file)?;
                Some(position as u64)
            }
            Self::Delta(table) => {
                let version = table.log.find(&earlier.file)?.version;
                table.snapshot.version.checked_sub(version)
            }
        }
    }
}
