//! The directories that an Iceberg table owns. A task that finds its garbage through metadata, such
//! as expiry, keeps every file outside them.
//!
//! Metadata can reference a file anywhere. For example, `add_files` imports another team's files
//! without copying them. The owner of such a file may still need it after this table has stopped
//! referencing it.

use std::collections::HashSet;

use crate::common::location::{Location, LocationHash, LocationRef};
use crate::iceberg::metadata::{METADATA_PATH, PATH_PROPERTIES};
use crate::iceberg::table::IcebergTable;
use crate::storage::CanonicalPaths;

const DATA_FOLDER: &str = "data";
const METADATA_FOLDER: &str = "metadata";

#[derive(Default)]
pub struct OwnedLocations {
    /// Whether the task sets `allowOutsideTable`, in which case every file counts as owned.
    allows_outside: bool,
    /// The directories that the table owns recursively. Each is stored both as it is written and
    /// with its symbolic links resolved.
    directory_trees: HashSet<LocationHash>,
    /// The directories to which the table has written metadata. The table owns the files directly
    /// in them, but not their subdirectories.
    metadata_directories: HashSet<LocationHash>,
    real_paths: CanonicalPaths,
}

impl OwnedLocations {
    /// Collects the table's location, its write paths, and the former locations that appear in its
    /// metadata log and in the paths of its manifest lists.
    pub fn of(table: &IcebergTable, allows_outside: bool) -> Self {
        let metadata = &table.metadata;
        let property = |key: &str| Location::parse(metadata.properties.get(key)?).ok();
        let mut owned = Self {
            allows_outside,
            ..Default::default()
        };
        owned.add_directory_tree(&table.location);
        owned.add_standard_folders(&table.location);
        for write_path in PATH_PROPERTIES.into_iter().filter_map(property) {
            owned.add_directory_tree(&write_path);
        }

        let metadata_path = property(METADATA_PATH);
        let logged_files = metadata
            .metadata_log
            .iter()
            .map(|entry| entry.metadata_file.as_str());
        let manifest_lists = metadata
            .snapshots
            .iter()
            .filter_map(|snapshot| snapshot.manifest_list.as_deref());
        let files = logged_files
            .chain(manifest_lists)
            .filter_map(|file| Location::parse(file).ok());
        for directory in files
            .chain([table.metadata_location.clone()])
            .filter_map(|file| file.parent())
        {
            let real = owned.real_directory(&directory);
            let is_new = owned.metadata_directories.insert(real.location_hash());
            let is_write_path = metadata_path
                .as_ref()
                .is_some_and(|path| path.is_same_location(&directory));
            if is_new && !is_write_path && directory.name() == METADATA_FOLDER {
                owned.add_former_location(&directory.join(".."), &table.location);
            }
        }
        owned
    }

    /// Adds a directory that has a `metadata` folder to which the table once wrote.
    ///
    /// If that directory is a bucket's root or contains the current location, it is more likely a
    /// warehouse whose `metadata` folder was the table's write path. Only its `data` and `metadata`
    /// folders are added then, so that the warehouse's other tables do not count as owned.
    fn add_former_location(&mut self, former: &Location, current: &Location) {
        self.add_standard_folders(former);
        if !former.path().is_empty() && !former.contains(current) {
            self.add_directory_tree(former);
        }
    }

    /// Adds the `data` and `metadata` folders, which the table owns even if they are symbolic links
    /// to another disk.
    fn add_standard_folders(&mut self, location: &Location) {
        self.add_directory_tree(&location.join(DATA_FOLDER));
        self.add_directory_tree(&location.join(METADATA_FOLDER));
    }

    fn add_directory_tree(&mut self, directory: &Location) {
        let real = self.real_directory(directory);
        // The unresolved path is needed if the directory has been deleted, because the files that
        // were in it cannot be resolved either.
        self.directory_trees
            .extend([real.location_hash(), directory.location_hash()]);
    }

    fn real_directory(&mut self, directory: &Location) -> Location {
        // `RealPaths` resolves the parent of a file, so this passes a file with an empty name.
        let inside = LocationRef {
            path: format!("{}/", directory.path()).into(),
            ..directory.as_ref()
        };
        directory.with_path(&self.real_paths.resolve(&inside))
    }

    /// Returns true if the file is in a directory that the table owns.
    pub fn contains(&mut self, file: &Location) -> bool {
        if self.allows_outside {
            return true;
        }
        let Some(directory) = file.parent() else {
            return false;
        };
        let directory = self.real_directory(&directory);
        self.metadata_directories
            .contains(&directory.location_hash())
            || std::iter::successors(Some(directory), Location::parent)
                .any(|ancestor| self.directory_trees.contains(&ancestor.location_hash()))
    }
}
