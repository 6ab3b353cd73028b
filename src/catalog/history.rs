//! A table's earlier versions, as far back as their files are still there.

use std::collections::HashSet;

use crate::common::Error;
use crate::common::location::file_name;
use crate::iceberg::absolute;
use crate::iceberg::metadata::{LogEntry, TableMetadata};
use crate::iceberg::table::IcebergTable;
use crate::storage::Stores;

/// The versions between the base and the current one, both left out.
pub struct History {
    pub versions: Vec<LogEntry>,
    pub reaches_base: bool,
}

pub async fn read_version(
    file: &str,
    table: &IcebergTable,
    stores: &Stores,
) -> Result<Option<TableMetadata>, Error> {
    let file = absolute(file, &table.metadata_location)?.to_location();
    stores
        .read_if_present(&file)
        .await?
        .map(|bytes| TableMetadata::parse_file(&file, &bytes))
        .transpose()
}

/// A log holds only the latest versions, so this goes on through the logs of older files. Versions are known by their
/// file names, which are unique within a table however its location is spelled.
pub async fn history(table: &IcebergTable, base: &str, stores: &Stores) -> Result<History, Error> {
    // A table's first version has no base, and an empty log.
    let is_first = |log: &[LogEntry]| base.is_empty() && log.is_empty();
    let reaches_base =
        table.metadata_location.name() == base || is_first(&table.metadata.metadata_log);
    let mut history = History {
        versions: Vec::new(),
        reaches_base,
    };
    let (mut log, mut seen) = (table.metadata.metadata_log.clone(), HashSet::new());
    while !history.reaches_base {
        let known = history.versions.len();
        for entry in log.drain(..).rev() {
            history.reaches_base |= file_name(&entry.metadata_file) == base;
            if !history.reaches_base && seen.insert(file_name(&entry.metadata_file).to_owned()) {
                history.versions.push(entry);
            }
        }
        // The oldest file that is still there sees furthest back.
        for entry in history.versions[known..].iter().rev() {
            if history.reaches_base {
                break;
            }
            if let Some(older) = read_version(&entry.metadata_file, table, stores).await? {
                history.reaches_base = is_first(&older.metadata_log);
                log = older.metadata_log;
                break;
            }
        }
        if log.is_empty() {
            break;
        }
    }
    Ok(history)
}
