//! Reads an Iceberg table's earlier versions, as far back as their metadata files exist.

use std::collections::HashSet;

use crate::common::Error;
use crate::common::location::file_name;
use crate::iceberg::metadata::{LogEntry, TableMetadata};
use crate::iceberg::parse_absolute;
use crate::iceberg::table::IcebergTable;
use crate::storage::Stores;

/// The versions that lie strictly between a base version and the current one.
///
/// Versions are compared by their file names. Those are unique within a table, and do not depend on
/// how the table's location is spelled.
pub struct History {
    /// The versions that were found, newest first.
    pub versions: Vec<LogEntry>,
    /// Whether the base was found. If not, `versions` may lack older ones.
    pub is_complete: bool,
}

/// Reads an earlier version of `table`. Returns `None` if its file has been deleted.
pub async fn read_version(
    file: &str,
    table: &IcebergTable,
    stores: &Stores,
) -> Result<Option<TableMetadata>, Error> {
    let file = parse_absolute(file, &table.metadata_location)?.to_location();
    let content = stores.read_if_present(&file).await?;
    content
        .map(|content| TableMetadata::parse_file(&file, &content))
        .transpose()
}

impl History {
    /// Finds the versions since the metadata file `base`, or since the table's creation.
    ///
    /// A metadata log lists only the latest versions. So the search continues in the logs of older
    /// metadata files, until it finds the base or runs out of files.
    pub async fn since(
        table: &IcebergTable,
        base: Option<&str>,
        stores: &Stores,
    ) -> Result<Self, Error> {
        let is_base = |file: &str| base.map(file_name) == Some(file_name(file));
        // Without a base, the search ends at the table's first version, whose log is empty.
        let is_start = |log: &[LogEntry]| base.is_none() && log.is_empty();
        let mut history = Self {
            versions: Vec::new(),
            is_complete: is_base(table.metadata_location.name()),
        };
        let mut log = table.metadata.metadata_log.clone();
        let mut seen = HashSet::new();
        loop {
            if history.is_complete || is_start(&log) {
                history.is_complete = true;
                return Ok(history);
            }
            let already_known = history.versions.len();
            for entry in log.into_iter().rev() {
                if is_base(&entry.metadata_file) {
                    history.is_complete = true;
                    return Ok(history);
                }
                if seen.insert(file_name(&entry.metadata_file).to_owned()) {
                    history.versions.push(entry);
                }
            }
            match read_oldest(&history.versions[already_known..], table, stores).await? {
                Some(older) => log = older.metadata_log,
                None => return Ok(history),
            }
        }
    }

    /// Returns the version whose metadata file has this name.
    pub fn find(&self, name: &str) -> Option<&LogEntry> {
        let has_name = |entry: &&LogEntry| file_name(&entry.metadata_file) == name;
        self.versions.iter().find(has_name)
    }
}

/// Reads the oldest of `versions` whose file still exists, because its log goes back furthest.
async fn read_oldest(
    versions: &[LogEntry],
    table: &IcebergTable,
    stores: &Stores,
) -> Result<Option<TableMetadata>, Error> {
    for entry in versions.iter().rev() {
        if let Some(version) = read_version(&entry.metadata_file, table, stores).await? {
            return Ok(Some(version));
        }
    }
    Ok(None)
}
