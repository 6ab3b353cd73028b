//! The projections under which a log is read.

use super::Metadata;

/// Says which actions of a checkpoint are decoded, and which of their fields. A commit is always
/// parsed whole, so a reader may also receive other actions.
#[derive(Clone, Copy, PartialEq)]
pub enum ActionProjection {
    /// Only the protocol, the metadata and the domains.
    WithoutFiles,
    /// Only the references to sidecars.
    Sidecars,
    /// Of each file, only the path, the size, the deletion timestamp and the deletion vector.
    Paths,
    /// All fields, except for parsed partition values and parsed column statistics.
    AllFields,
    /// All fields. Statistics that a checkpoint has only as columns are converted to JSON.
    AllStatistics { has_timestamp_ntz: bool },
}

const PATH_FIELDS: [&str; 4] = ["path", "size", "deletionTimestamp", "deletionVector"];

impl ActionProjection {
    /// Returns the projection that keeps the statistics of the table with this metadata.
    pub fn all_statistics(metadata: &Metadata) -> Self {
        let schema = metadata.schema_string().unwrap_or_default();
        Self::AllStatistics {
            has_timestamp_ntz: schema.contains("\"timestamp_ntz\""),
        }
    }

    /// Returns whether the leaf column with this path is decoded.
    pub(super) fn includes(self, column: &[String]) -> bool {
        let part = |index: usize| column.get(index).map_or("", String::as_str);
        match (part(0), self) {
            ("sidecar", _) => self != Self::WithoutFiles && part(1) != "tags",
            (_, Self::Sidecars) => false,
            ("protocol" | "metaData" | "domainMetadata", _) => true,
            (_, Self::WithoutFiles) => false,
            ("txn", _) => true,
            ("add" | "remove", Self::Paths) => PATH_FIELDS.contains(&part(1)),
            ("add" | "remove", _) => match part(1) {
                "partitionValues_parsed" => false,
                "stats_parsed" => {
                    matches!(self, Self::AllStatistics { .. }) || part(2) == "numRecords"
                }
                _ => true,
            },
            _ => false,
        }
    }
}
