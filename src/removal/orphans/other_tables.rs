//! Finds the other tables that have files in the scanned directory. A nested table is skipped, and
//! a table that shares the directory fails the scan.

use std::collections::{BTreeSet, HashSet};

use futures::TryStreamExt;

use super::listing::{Listing, must_be_read};
use super::metadata_files::{ListedFile, MetadataContent, may_be_metadata};
use super::scope::Scope;
use crate::catalog::Connection;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::removal::guards::{self, OTHER_FORMAT_MARKERS};
use crate::storage::{ListDepth, StoreError};

/// The files and folders in and above the scanned directory that show which tables use it.
pub struct TableEvidence {
    /// Iceberg metadata files and Flink manifests.
    pub files: Vec<ListedFile>,
    /// The folders that mark the root of a Delta or Hudi table.
    pub markers: Vec<Location>,
}

impl TableEvidence {
    /// Collects the evidence from the listing, from the parents of the scanned directory, and from
    /// `directories`, which are those in which our table may keep Iceberg metadata.
    pub async fn gather(
        connection: &Connection,
        table_location: &Location,
        mut directories: Vec<Location>,
        scope: &Scope,
        listing: &mut Listing,
    ) -> Result<Self, Error> {
        let files_to_read = std::mem::take(&mut listing.files_to_read);
        let mut files =
            ListedFile::describe(connection.stores(), &scope.root, files_to_read).await?;
        let mut markers: Vec<Location> = listing
            .markers
            .iter()
            .map(|key| scope.root.join(key))
            .collect();

        // A directory other than the table's location may be inside another table, whose metadata
        // is then above it and not in the listing.
        let real_root = scope.store.canonical_location(&scope.root).await?;
        let mut ancestor = if table_location.contains(&scope.root) {
            scope.root.clone()
        } else {
            real_root
        };
        while let Some(parent) = ancestor
            .parent()
            .filter(|_| !ancestor.is_same_location(table_location))
        {
            ancestor = parent;
            // The credentials may be restricted to `allowedLocations`, in which case they cannot
            // list the directories above.
            let may_be_denied = connection.allowed_locations().is_some()
                && !guards::is_allowed(connection, &ancestor).await?;
            for name in OTHER_FORMAT_MARKERS.into_iter().chain(["metadata"]) {
                let folder = ancestor.join(name);
                match scope
                    .store
                    .clone()
                    .list(&folder, ListDepth::Children)
                    .try_next()
                    .await
                {
                    Ok(Some(page)) if !page.is_empty() && name != "metadata" => {
                        markers.push(folder)
                    }
                    Ok(Some(_)) if name == "metadata" => directories.push(folder),
                    Ok(_) => {}
                    Err(StoreError::Denied(_)) if may_be_denied => {}
                    Err(error) => return Err(error.to_read_error(&folder)),
                }
            }
        }

        // List the metadata directories that the scan's own listing may not have covered.
        let mut listed = HashSet::new();
        for directory in directories {
            let is_scanned = scope
                .key_of(&directory)
                .is_some_and(|key| !scope.is_hidden(key))
                && !listing.has_links;
            if !is_scanned && listed.insert(directory.to_string()) {
                files
                    .extend(ListedFile::list(connection.stores(), &directory, must_be_read).await?);
            }
        }
        Ok(Self { files, markers })
    }

    pub fn metadata_files(&self) -> impl Iterator<Item = &ListedFile> {
        self.files
            .iter()
            .filter(|file| may_be_metadata(file.name()))
    }
}

/// Collects the tables that are nested in the scanned directory, and fails for a table that shares
/// it.
pub struct NestedTables<'a> {
    pub table_location: &'a Location,
    pub scope: &'a Scope,
    pub ignored_uuids: &'a [String],
    pub nested: BTreeSet<String>,
}

impl NestedTables<'_> {
    /// Adds the Delta or Hudi table that `marker` belongs to.
    pub fn add_marker(&mut self, marker: &Location) -> Result<(), Error> {
        let root = marker.parent().unwrap_or_else(|| marker.clone());
        self.add_directory(
            &root,
            &format!("another table ({marker})"),
            guards::OTHER_FORMAT_HINT,
        )
    }

    /// Adds the Iceberg table that a metadata file belongs to, unless `ignoreTableUuids` lists it.
    /// Both the directory that holds the file and the directories that the file declares count as
    /// that table's.
    pub fn add_foreign_metadata(
        &mut self,
        file: &Location,
        content: &MetadataContent,
        is_in_own_metadata_directory: bool,
    ) -> Result<(), Error> {
        let table_directory = if !is_in_own_metadata_directory {
            table_root(file).or(file.parent())
        } else if self.table_location.contains(file) {
            Some(self.table_location.clone())
        } else {
            // Many tables may share a metadata directory that is outside all of them.
            None
        };
        let summary = match content {
            MetadataContent::Garbage => return Ok(()),
            MetadataContent::Undecodable => {
                let Some(directory) = table_directory else {
                    return Ok(());
                };
                let other_table =
                    format!("a table whose metadata Lakewarden cannot decode ({file})");
                let hint = "If no table uses that file, move it out of the directory.";
                return self.add_directory(&directory, &other_table, hint);
            }
            MetadataContent::Metadata(summary) => summary,
        };
        let uuid = &summary.uuid;
        if self
            .ignored_uuids
            .iter()
            .any(|ignored| ignored.eq_ignore_ascii_case(uuid))
        {
            return Ok(());
        }
        let declared = summary
            .directories
            .iter()
            .filter_map(|path| Location::parse(path).ok());
        let other_table = format!("the table with the UUID {uuid} ({file})");
        let hint = format!(
            "Give each table its own location. If that one was dropped, add {uuid} to \
             ignoreTableUuids."
        );
        for directory in table_directory.into_iter().chain(declared) {
            self.add_directory(&directory, &other_table, &hint)?;
        }
        Ok(())
    }

    /// Records that another table keeps files in `directory`. `other_table` describes that table
    /// for an error message, and `hint` is the remedy if it shares our table's location.
    ///
    /// If the directory is below the scanned one, its files are kept. If it contains the scanned
    /// directory, the scan fails, because any unreferenced file could be the other table's.
    pub fn add_directory(
        &mut self,
        directory: &Location,
        other_table: &str,
        hint: &str,
    ) -> Result<(), Error> {
        let table_location = self.table_location;
        let root = &self.scope.root;
        let overlaps_scan = directory.contains(root) || root.contains(directory);
        let covers_table = directory.is_same_location(table_location)
            || (directory.contains(table_location) && table_location.contains(root));
        if overlaps_scan && covers_table {
            let message = format!("{table_location} is shared with {other_table}.");
            return Err(Error::new(ErrorKind::SharedLocation, message).with_hint(hint));
        }
        if directory.contains(root) {
            let message = format!("{root} lies inside {other_table}.");
            return Err(Error::new(ErrorKind::LocationNotAllowed, message)
                .with_hint("Choose another location."));
        }
        if let Some(key) = self.scope.key_of(directory) {
            self.nested.insert(key.to_owned());
        }
        Ok(())
    }
}

/// Returns the location of the table that a metadata file belongs to, if the file is in a folder
/// named `metadata`.
pub fn table_root(file: &Location) -> Option<Location> {
    file.parent()
        .filter(|directory| directory.name() == "metadata")?
        .parent()
}
