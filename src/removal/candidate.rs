//! One file in a deletion plan, and the reasons for which it may be kept.

use serde::{Deserialize, Serialize};

use super::version_order::VersionOrder;
use crate::common::location::Location;
use crate::delta::log::LOG_FOLDER;
use crate::iceberg::metadata::is_metadata_file;

/// The reason why an unreferenced file is kept. Reports and results contain the names of the
/// variants, so those must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum KeepReason {
    /// The file is not older than the cutoff, or its size has changed since it was listed. A
    /// metadata file also has this reason if an earlier version is too recent.
    TooRecent,
    /// The file matches the task's `exclude`.
    Excluded,
    /// The file is in the directory of another table below this one.
    NestedTable,
    /// The file belongs to a Flink checkpoint that has not been committed.
    PendingFlinkCheckpoint,
    /// A Kafka Connect sink may still commit the file.
    PendingKafkaConnectCommit,
    /// One of our own runs, such as a compaction, has written the file and may still commit it.
    PendingWrite,
    /// The table references the file's path under another scheme or authority.
    PrefixMismatch,
    /// Symbolic links are neither followed nor deleted.
    SymbolicLink,
    /// The entry is not a regular file, or a request for its name might affect another file.
    IrregularName,
    /// The file is outside the Catalog's `allowedLocations`.
    LocationNotAllowed,
    /// The file is in a store that the run cannot access.
    UnsupportedStore,
    /// The file is a copy in the trash, and the table references the original, which is missing.
    NeededByTable,
    /// The file was to be moved to the trash, but its content cannot be read, as with an archived
    /// object.
    CannotBeCopied,
    /// The file is in the table's directory, but not in a folder that the table's format writes to.
    UnrecognizedPath,
    /// The table's metadata named the file, but it is not in a directory that the table owns.
    OutsideTable,
    /// Another table references the file, or may reference it.
    UsedByOtherTable,
    /// The Delta log is inconsistent and has not removed the file, so the file may still belong to
    /// the table.
    InconsistentLog,
}

/// How a file became unreferenced. This decides whether it is moved to the trash by default, and in
/// which order it is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Provenance {
    /// There is no evidence that the table ever referenced the file. The orphan scan moves it to
    /// the trash by default.
    #[default]
    Unknown,
    /// The table once referenced the file, and has removed it. It is deleted directly, unless the
    /// task sets `trash`.
    Released,
    /// The file is an earlier version of the table's metadata. It is treated like a released file,
    /// but is deleted only after all older versions.
    Superseded(VersionOrder),
}

impl Provenance {
    pub(super) fn is_unknown(&self) -> bool {
        *self == Self::Unknown
    }

    /// Returns the position of a superseded metadata file in the order of deletion, and `None` for
    /// a file that may be deleted in any order.
    pub(super) fn version_order(&self) -> Option<VersionOrder> {
        match self {
            Self::Superseded(age) => Some(*age),
            Self::Unknown | Self::Released => None,
        }
    }

    /// Returns the provenance of a file that the table's metadata once referenced.
    pub(super) fn of_file_from_metadata(file: &Location) -> Self {
        if is_metadata_file(file.name()) {
            Self::Superseded(VersionOrder::from_file_name(file.name(), 0))
        } else {
            Self::Released
        }
    }
}

/// An unreferenced file, with the decision to delete or keep it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Candidate {
    /// The directory that `key` is relative to. `None` means the plan's directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
    /// The relative path, exactly as the listing or the metadata gave it.
    pub key: String,
    pub size: i64,
    /// The reason to keep the file. `None` means that it is to be deleted.
    pub keep: Option<KeepReason>,
    #[serde(default, skip_serializing_if = "Provenance::is_unknown")]
    pub provenance: Provenance,
    /// For a copy in the trash, the location that it would be restored to. Tables reference that
    /// location, and never the copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<String>,
}

impl Candidate {
    /// Describes a file of a Delta log. `name` is its path within the log's folder. Such files are
    /// deleted in the order of their positions, which are usually their versions.
    pub fn in_delta_log(name: &str, size: i64, position: u64) -> Self {
        let order = VersionOrder::from_file_name(&position.to_string(), 0);
        Self {
            key: format!("{LOG_FOLDER}/{name}"),
            size,
            provenance: Provenance::Superseded(order),
            ..Self::default()
        }
    }

    pub(super) fn directory(&self, plan_directory: &Location) -> Location {
        self.directory
            .as_deref()
            .and_then(|own| Location::parse(own).ok())
            .unwrap_or_else(|| plan_directory.clone())
    }

    /// Returns the location by which a table would reference this file.
    pub fn referenced_as(&self, plan_directory: &Location) -> Location {
        let original = self
            .original
            .as_deref()
            .and_then(|original| Location::parse(original).ok());
        original.unwrap_or_else(|| self.directory(plan_directory).join(&self.key))
    }

    /// Returns the file's location as text, without normalising the key.
    pub(super) fn location(&self, plan_directory: &Location) -> String {
        self.directory(plan_directory).join_verbatim(&self.key)
    }
}
