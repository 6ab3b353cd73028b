//! Who else has files in the scan: another table, or a nested one.

use std::collections::{BTreeSet, HashSet};

use futures::TryStreamExt;

use super::listing::{Listing, is_notable};
use super::scope::Scope;
use super::strays::{Content, ListedFile, may_be_metadata};
use crate::catalog::Connection;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::removal::guards::{self, OTHER_FORMAT_MARKERS};
use crate::storage::{Depth, StoreError};

/// The files and folders, in and around the scan, that tell whose files it holds.
pub struct Evidence {
    pub files: Vec<ListedFile>,
    pub markers: Vec<Location>,
}

impl Evidence {
    /// `directories` are those in which the table at `own` may keep Iceberg metadata.
    pub async fn gather(
        connection: &Connection,
        own: &Location,
        mut directories: Vec<Location>,
        scope: &Scope,
        listing: &mut Listing,
    ) -> Result<Self, Error> {
        let notable = std::mem::take(&mut listing.notable_files);
        let mut files = ListedFile::describe(connection.stores(), &scope.root, notable).await?;
        let mut markers: Vec<Location> = listing
            .markers
            .iter()
            .map(|key| scope.root.join(key))
            .collect();

        // A scan of anything but the table's root may lie inside a table whose metadata it does not list.
        let real_root = scope.store.real_location(&scope.root).await?;
        let mut ancestor = if own.contains(&scope.root) {
            scope.root.clone()
        } else {
            real_root
        };
        while let Some(parent) = ancestor.parent().filter(|_| !ancestor.same_place(own)) {
            ancestor = parent;
            // Credentials may be confined to `allowedLocations`, and then cannot show us what lies above.
            let may_be_denied = connection.allowed_locations().is_some()
                && !guards::is_allowed(connection, &ancestor).await?;
            for name in OTHER_FORMAT_MARKERS.into_iter().chain(["metadata"]) {
                let folder = ancestor.join(name);
                match scope
                    .store
                    .clone()
                    .list(&folder, Depth::Children)
                    .try_next()
                    .await
                {
                    Ok(Some(page)) if !page.is_empty() && name != "metadata" => {
                        markers.push(folder)
                    }
                    Ok(Some(_)) if name == "metadata" => directories.push(folder),
                    Ok(_) => {}
                    Err(StoreError::Denied(_)) if may_be_denied => {}
                    Err(error) => return Err(error.reading(&folder)),
                }
            }
        }

        let mut listed = HashSet::new();
        for directory in directories {
            let is_scanned = scope
                .key_of(&directory)
                .is_some_and(|key| !scope.hides(key))
                && !listing.has_links;
            if !is_scanned && listed.insert(directory.to_string()) {
                files.extend(ListedFile::list(connection.stores(), &directory, is_notable).await?);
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

/// Refuses a shared directory, and collects the keys of the tables that are nested in the scan.
pub struct NestedTables<'a> {
    pub own: &'a Location,
    pub scope: &'a Scope,
    pub ignored_uuids: &'a [String],
    pub nested: BTreeSet<String>,
}

impl NestedTables<'_> {
    pub fn note_marker(&mut self, marker: &Location) -> Result<(), Error> {
        let advice = "Check the Table's format, or remove that folder if its table is gone";
        let root = marker.parent().unwrap_or_else(|| marker.clone());
        self.note_directory(&root, &format!("another table ({marker})"), advice)
    }

    /// For the metadata of another Iceberg table, which may lie in a directory where our table keeps its own.
    pub fn note_foreign(
        &mut self,
        file: &Location,
        content: &Content,
        is_among_ours: bool,
    ) -> Result<(), Error> {
        // Many tables may share a metadata directory that lies outside them all.
        let place = match is_among_ours {
            true => self.own.contains(file).then(|| self.own.clone()),
            false => table_root(file).or(file.parent()),
        };
        let summary = match content {
            Content::Garbage => return Ok(()),
            Content::Undecodable => {
                let who = format!("a table whose metadata Lakewarden cannot decode ({file})");
                let advice = "If no table uses that file, move it out of the directory";
                return place.map_or(Ok(()), |place| self.note_directory(&place, &who, advice));
            }
            Content::Metadata(summary) => summary,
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
        let advice = format!(
            "Give each table its own location; if that one was dropped, add {uuid} to ignoreTableUuids"
        );
        let who = format!("the table with the UUID {uuid} ({file})");
        place
            .into_iter()
            .chain(declared)
            .try_for_each(|directory| self.note_directory(&directory, &who, &advice))
    }

    /// `who` keeps files under `directory`. Fails if the scan lies in it, and otherwise keeps the scan out of it.
    pub fn note_directory(
        &mut self,
        directory: &Location,
        who: &str,
        advice: &str,
    ) -> Result<(), Error> {
        let (own, root) = (self.own, &self.scope.root);
        let overlaps = directory.contains(root) || root.contains(directory);
        if overlaps
            && (directory.same_place(own) || (directory.contains(own) && own.contains(root)))
        {
            return Err(Error::new(
                ErrorKind::SharedLocation,
                format!("{own} is shared with {who}. {advice}."),
            ));
        }
        if directory.contains(root) {
            return Err(Error::new(
                ErrorKind::LocationNotAllowed,
                format!("{root} lies inside {who}. Choose another location."),
            ));
        }
        self.nested
            .extend(self.scope.key_of(directory).map(str::to_owned));
        Ok(())
    }
}

/// The table that a metadata file belongs to, by the usual layout.
pub fn table_root(file: &Location) -> Option<Location> {
    file.parent()
        .filter(|directory| directory.name() == "metadata")?
        .parent()
}
