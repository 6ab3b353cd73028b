//! Where a table was before its location changed, and so where it may have left a trash.

use std::collections::BTreeSet;

use super::Record;
use crate::common::location::{Location, file_name};
use crate::iceberg::metadata::METADATA_PATH;
use crate::iceberg::table::IcebergTable;
use crate::removal::Age;
use crate::storage::Stores;

/// Each location costs a listing, and files that were imported may suggest any number of them.
const MAX_LOCATIONS: usize = 64;

/// Notes the table location that a file's path suggests: what comes before `/data/` or `/metadata/`.
pub fn locations_in_paths(locations: &mut BTreeSet<String>, path: &str) {
    for folder in ["/data/", "/metadata/"] {
        if let Some((location, _)) = path.rsplit_once(folder)
            && locations.len() < MAX_LOCATIONS
            && !locations.contains(location)
        {
            locations.insert(location.to_owned());
        }
    }
}

/// The locations that the table's metadata log and manifest lists show. They may include the current one.
pub async fn locations_of(table: &IcebergTable, stores: &Stores) -> BTreeSet<String> {
    let versions = table.versions();
    let lists = table
        .metadata
        .snapshots
        .iter()
        .filter_map(|snapshot| snapshot.manifest_list.as_deref());
    let mut locations = BTreeSet::new();
    for path in versions.iter().copied().chain(lists) {
        locations_in_paths(&mut locations, path);
    }
    // With a metadata path of its own, no path shows the table's location, but an earlier version's content does.
    if table.metadata.properties.contains_key(METADATA_PATH)
        && let [oldest, _, ..] = versions[..]
        && let Ok(file) = Location::parse(oldest)
        && let Ok(earlier) = IcebergTable::read(file, stores).await
    {
        locations.insert(earlier.location.to_string());
    }
    locations
}

/// Whether the record was written for a version that the table's history would show, and does not.
///
/// Two catalog entries can share a UUID and a past. If one of them moves away, the trash that the other goes on filling
/// at the old location is not the first one's.
pub fn is_of_a_fork(record: &Record, table: &IcebergTable) -> bool {
    let Some(name) = record.metadata_location.as_deref().map(file_name) else {
        return false;
    };
    let versions: Vec<&str> = table.versions().into_iter().map(file_name).collect();
    let is_within_the_log = versions
        .first()
        .is_some_and(|oldest| Age::of(name, 0) > Age::of(oldest, 0));
    is_within_the_log && !versions.contains(&name)
}
