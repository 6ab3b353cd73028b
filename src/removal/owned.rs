//! The places that an Iceberg table owns. A task that deletes by name keeps every file outside them.
//!
//! Metadata can name a file anywhere: `add_files` imports another team's files without copying them. That a table has
//! stopped referencing such a file says nothing about whether its owner still needs it.

use std::collections::HashSet;

use crate::common::location::{Location, LocationRef, PlaceKey};
use crate::iceberg::metadata::{METADATA_PATH, PATH_PROPERTIES};
use crate::iceberg::table::IcebergTable;
use crate::storage::RealPaths;

const DATA_FOLDER: &str = "data";
const METADATA_FOLDER: &str = "metadata";

#[derive(Default)]
pub struct OwnedPlaces {
    allows_outside: bool,
    /// The directories that the table owns with everything beneath them, after symbolic links are followed.
    trees: HashSet<PlaceKey>,
    /// The directories to which the table has written its metadata. It owns only the files directly in them.
    metadata_directories: HashSet<PlaceKey>,
    real_paths: RealPaths,
}

impl OwnedPlaces {
    /// The table's location, its write paths, and the former locations that its metadata log and manifest lists show.
    /// With `allows_outside`, every place counts as owned.
    pub fn of(table: &IcebergTable, allows_outside: bool) -> Self {
        let metadata = &table.metadata;
        let property = |key: &str| Location::parse(metadata.properties.get(key)?).ok();
        let mut owned = Self {
            allows_outside,
            ..Default::default()
        };
        owned.add_tree(&table.location);
        owned.add_standard_folders(&table.location);
        for write_path in PATH_PROPERTIES.into_iter().filter_map(property) {
            owned.add_tree(&write_path);
        }

        let metadata_path = property(METADATA_PATH);
        let logged = metadata
            .metadata_log
            .iter()
            .map(|entry| entry.metadata_file.as_str());
        let lists = metadata
            .snapshots
            .iter()
            .filter_map(|snapshot| snapshot.manifest_list.as_deref());
        let files = logged
            .chain(lists)
            .filter_map(|file| Location::parse(file).ok());
        for directory in files
            .chain([table.metadata_location.clone()])
            .filter_map(|file| file.parent())
        {
            let real = owned.real_directory(&directory);
            let is_new = owned.metadata_directories.insert(real.key());
            let is_write_path = metadata_path
                .as_ref()
                .is_some_and(|path| path.same_place(&directory));
            if is_new && !is_write_path && directory.name() == METADATA_FOLDER {
                owned.add_former_location(&directory.join(".."), &table.location);
            }
        }
        owned
    }

    /// A bucket's root, or a directory above the table, is more likely a warehouse whose `metadata` folder was once
    /// the table's write path. Only the standard folders are owned there, so that its other tables are not.
    fn add_former_location(&mut self, former: &Location, current: &Location) {
        self.add_standard_folders(former);
        if !former.path().is_empty() && !former.contains(current) {
            self.add_tree(former);
        }
    }

    /// These folders are the table's own even where they are symbolic links to another disk.
    fn add_standard_folders(&mut self, location: &Location) {
        self.add_tree(&location.join(DATA_FOLDER));
        self.add_tree(&location.join(METADATA_FOLDER));
    }

    fn add_tree(&mut self, directory: &Location) {
        let real = self.real_directory(directory);
        // A directory that no longer exists cannot be resolved, and neither can the files that were in it.
        self.trees.extend([real.key(), directory.key()]);
    }

    fn real_directory(&mut self, directory: &Location) -> Location {
        // `RealPaths` resolves the directory of a file, so this asks about an unnamed file in it.
        let inside = LocationRef {
            path: format!("{}/", directory.path()).into(),
            ..directory.as_ref()
        };
        directory.with_path(&self.real_paths.of(&inside))
    }

    pub fn contains(&mut self, file: &Location) -> bool {
        if self.allows_outside {
            return true;
        }
        let Some(directory) = file.parent() else {
            return false;
        };
        let directory = self.real_directory(&directory);
        self.metadata_directories.contains(&directory.key())
            || std::iter::successors(Some(directory), Location::parent)
                .any(|above| self.trees.contains(&above.key()))
    }
}
