//! Finds the former locations of a table that has moved, where it may have left a trash.

use std::collections::BTreeSet;

use super::Record;
use crate::common::location::{Location, file_name};
use crate::iceberg::metadata::METADATA_PATH;
use crate::iceberg::table::IcebergTable;
use crate::removal::VersionOrder;
use crate::storage::Stores;

/// Each location costs a listing, and the paths of imported files can suggest any number of them.
const MAX_LOCATIONS: usize = 64;

/// Adds the table locations that a file's path suggests, which are the parts before `/data/` and
/// before `/metadata/`.
pub fn add_locations_from_path(locations: &mut BTreeSet<String>, path: &str) {
    for folder in ["/data/", "/metadata/"] {
        if let Some((location, _)) = path.rsplit_once(folder)
            && locations.len() < MAX_LOCATIONS
            && !locations.contains(location)
        {
            locations.insert(location.to_owned());
        }
    }
}

/// Returns the table locations that the paths of the table's metadata files and manifest lists
/// suggest. The current location may be among them.
pub async fn locations_of(table: &IcebergTable, stores: &Stores) -> BTreeSet<String> {
    let versions = table.metadata_files();
    let manifest_lists = table
        .metadata
        .snapshots
        .iter()
        .filter_map(|snapshot| snapshot.manifest_list.as_deref());
    let mut locations = BTreeSet::new();
    for path in versions.iter().copied().chain(manifest_lists) {
        add_locations_from_path(&mut locations, path);
    }
    // If the table sets `write.metadata.path`, those paths do not contain its location. The oldest
    // logged version is read for its location instead.
    if table.metadata.properties.contains_key(METADATA_PATH)
        && let [oldest, _, ..] = versions[..]
        && let Ok(file) = Location::parse(oldest)
        && let Ok(earlier) = IcebergTable::read(file, stores).await
    {
        locations.insert(earlier.location.to_string());
    }
    locations
}

/// Returns true if the record was written for a version that is missing from the table's metadata
/// log, although the log goes back far enough to contain it.
///
/// Two catalog entries can share a UUID and their early history. If one of them moves to a new
/// location, the other keeps adding to the trash at the old location. That trash does not belong to
/// the entry that moved.
pub fn is_of_a_fork(record: &Record, table: &IcebergTable) -> bool {
    let Some(name) = record.metadata_location.as_deref().map(file_name) else {
        return false;
    };
    let versions: Vec<&str> = table.metadata_files().into_iter().map(file_name).collect();
    let is_newer_than_oldest_logged = versions.first().is_some_and(|oldest| {
        VersionOrder::from_file_name(name, 0) > VersionOrder::from_file_name(oldest, 0)
    });
    is_newer_than_oldest_logged && !versions.contains(&name)
}
