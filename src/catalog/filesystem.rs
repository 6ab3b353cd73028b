//! The filesystem catalog, which uses the layout of Iceberg's Hadoop catalog.
//!
//! A table's versions are the files `<table>/metadata/v<N>.metadata.json`. The one with the highest
//! `N` is current.

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures::TryStreamExt;

use super::Catalog;
use super::listing::NamespaceContents;
use super::request::CommitApi;
use crate::api::TableFormat;
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::delta::log::LOG_FOLDER;
use crate::iceberg::metadata::{hadoop_version, is_metadata_file};
use crate::iceberg::table::{IcebergTable, VERSION_HINT};
use crate::storage::leftovers::is_leftover;
use crate::storage::{EntryKind, ListDepth, StoreError, Stores};

const METADATA_FOLDER: &str = "metadata";

pub struct FilesystemCatalog {
    pub warehouse: Location,
}

impl FilesystemCatalog {
    fn directory(&self, table: &Identifier) -> Location {
        table
            .levels()
            .fold(self.warehouse.clone(), |parent, level| parent.join(level))
    }
}

#[async_trait]
impl Catalog for FilesystemCatalog {
    async fn check(&self, stores: &Stores) -> Result<(), Error> {
        let warehouse = &self.warehouse;
        let store = stores.store_for(warehouse).await?;
        let unreadable = |error: StoreError| error.to_read_error(warehouse);
        if store.has_symbolic_links() {
            store
                .resolve(warehouse)
                .await
                .and_then(|real| real.ok_or(StoreError::NotFound))
                .map_err(unreadable)?;
        }
        store
            .list(warehouse, ListDepth::Children)
            .try_next()
            .await
            .map(drop)
            .map_err(unreadable)
    }

    async fn load(&self, table: &Identifier, stores: &Stores) -> Result<IcebergTable, Error> {
        if table.levels().any(|level| level.contains('/')) {
            return Err(Error::new(
                ErrorKind::InvalidSpec,
                format!(
                    "spec.identifier: {table} contains a slash, which a name in a filesystem \
                     catalog cannot contain."
                ),
            )
            .with_hint("Use spec.location for a path."));
        }
        load_directory(&self.directory(table), stores).await
    }

    /// Only the listing of a folder shows whether it is a namespace or a table. So `namespace` may
    /// turn out to be a table, and is then the only result.
    async fn list(
        &self,
        namespace: &[String],
        stores: &Stores,
    ) -> Result<NamespaceContents, Error> {
        let directory = namespace
            .iter()
            .fold(self.warehouse.clone(), |parent, level| parent.join(level));
        let children = stores.children(&directory).await?.into_iter();
        let folders: Vec<String> = children
            .filter(|child| child.kind == EntryKind::Directory)
            .map(|folder| folder.key)
            .collect();
        // The warehouse itself is never a table.
        let has_table_folder =
            |name: &str| !namespace.is_empty() && folders.iter().any(|folder| folder == name);
        let single_table = |format| NamespaceContents {
            tables: vec![(namespace.to_vec(), format)],
            ..Default::default()
        };
        if has_table_folder(LOG_FOLDER) {
            return Ok(single_table(TableFormat::Delta));
        }
        let metadata_files = if has_table_folder(METADATA_FOLDER) {
            stores.children(&directory.join(METADATA_FOLDER)).await?
        } else {
            Vec::new()
        };
        let has_version = metadata_files.iter().any(|file| {
            hadoop_version(&file.key).is_some() || unrecognised_version(&file.key).is_some()
        });
        if has_version {
            return Ok(single_table(TableFormat::Iceberg));
        }
        // This is a table of another catalog, so its folders are not namespaces.
        if metadata_files
            .iter()
            .any(|file| is_metadata_file(&file.key))
        {
            return Ok(NamespaceContents::default());
        }
        // Neither hidden folders nor partitions are namespaces.
        let namespaces = folders
            .into_iter()
            .filter(|name| !name.starts_with(['_', '.']) && !name.contains('='))
            .map(|name| [namespace, &[name]].concat());
        Ok(NamespaceContents {
            namespaces: namespaces.collect(),
            ..Default::default()
        })
    }

    fn commit_api(&self) -> Option<CommitApi<'_>> {
        None
    }

    fn directory_of(&self, table: &Identifier) -> Option<Location> {
        Some(self.directory(table))
    }
}

/// Returns the version in a name such as `v3.gzip.metadata.json` or `v3.metadata.json.zst`.
///
/// An engine may have committed such a file with a codec or a spelling that Lakewarden does not
/// know. Call this only for a name that `hadoop_version` does not accept.
fn unrecognised_version(name: &str) -> Option<u64> {
    let numbered = name.strip_prefix(['v', 'V']).unwrap_or(name);
    let (number, rest) =
        numbered.split_at(numbered.find(|character: char| !character.is_ascii_digit())?);
    // Without the `v`, digits and a dash begin a UUID or the name of a catalog's metadata file.
    let is_version = numbered.len() < name.len() || rest.starts_with('.');
    let is_metadata = rest.contains("metadata") && !is_leftover(name);
    if is_version && is_metadata {
        number.parse().ok()
    } else {
        None
    }
}

/// Some writers put a file's name in the hint, with or without its extension.
fn is_named_by_hint(name: &str, hint: &str) -> bool {
    is_metadata_file(name)
        && name
            .strip_prefix(hint)
            .is_some_and(|rest| matches!(rest, "" | ".metadata.json"))
}

fn no_current_version(directory: &Location, problem: impl Into<String>, remedy: &str) -> Error {
    Error::new(ErrorKind::NoCurrentVersion, problem)
        .with_context(format!(
            "The current metadata file of {directory} cannot be determined."
        ))
        .with_hint(remedy)
}

/// The metadata files in a table's `metadata` folder.
#[derive(Default)]
struct MetadataListing {
    /// The files of each version. A version has several if it exists with several codecs.
    versions: BTreeMap<u64, Vec<Location>>,
    /// Whether there are metadata files with other names, as other catalogs write them.
    has_other_metadata: bool,
    /// The highest version, with its file's name, that only [`unrecognised_version`] accepts.
    newest_unrecognised: Option<(u64, String)>,
}

impl MetadataListing {
    async fn read(
        directory: &Location,
        hint: Option<&str>,
        stores: &Stores,
    ) -> Result<Self, Error> {
        let folder = directory.join(METADATA_FOLDER);
        let mut listing = Self::default();
        let mut pages = stores
            .store_for(directory)
            .await?
            .list(&folder, ListDepth::Children);
        while let Some(page) = pages
            .try_next()
            .await
            .map_err(|error| error.to_read_error(&folder))?
        {
            for entry in page {
                let name = entry.key;
                if let Some(version) = hadoop_version(&name) {
                    let files = listing.versions.entry(version).or_default();
                    files.push(folder.join(&name));
                    continue;
                }
                if is_named_by_hint(&name, hint.unwrap_or_default()) {
                    return Err(no_current_version(
                        directory,
                        format!(
                            "version-hint.text names {name}, which is not a version in Hadoop's \
                             layout."
                        ),
                        "Name the table through its catalog, or correct the hint.",
                    ));
                }
                listing.has_other_metadata |= is_metadata_file(&name);
                let unrecognised = unrecognised_version(&name).map(|version| (version, name));
                listing.newest_unrecognised = listing.newest_unrecognised.max(unrecognised);
            }
        }
        Ok(listing)
    }

    /// Returns the highest version and its file. Fails if another file could be the current one.
    fn latest(&self, directory: &Location) -> Result<(u64, Location), Error> {
        if let Some((version, name)) = &self.newest_unrecognised
            && Some(version) >= self.versions.keys().next_back()
        {
            return Err(no_current_version(
                directory,
                format!(
                    "{name} may be the current version, but has a name or codec that Lakewarden \
                     does not know."
                ),
                &format!(
                    "Store it as v{version}.metadata.json, or as v{version}.gz.metadata.json if \
                     it is gzipped. Move it away if it is not a version of this table."
                ),
            ));
        }
        let highest = self.versions.last_key_value();
        match highest.map(|(version, files)| (*version, files.as_slice())) {
            Some((version, [file])) => Ok((version, file.clone())),
            Some((version, _)) => Err(no_current_version(
                directory,
                format!("Version {version} exists twice."),
                "Remove the wrong file.",
            )),
            None if self.has_other_metadata => Err(no_current_version(
                directory,
                "Its metadata files belong to a catalog, which alone knows the current one.",
                "Refer to that catalog, and name the table by its identifier.",
            )),
            None => Err(Error::new(
                ErrorKind::TableNotFound,
                format!(
                    "{} holds no table metadata.",
                    directory.join(METADATA_FOLDER)
                ),
            )
            .with_hint(
                "Check the Table's identifier or location, and the Catalog's warehouse. If this is \
                 a Delta table, set format: Delta in its Table.",
            )),
        }
    }

    /// Returns the version at which a Java reader starts to search for the latest one.
    ///
    /// Java starts at the hinted version and stops at the first gap. So this fails if Java would
    /// take another version than `latest` for the current one.
    fn search_start(
        &self,
        directory: &Location,
        hinted: Option<u64>,
        latest: u64,
    ) -> Result<u64, Error> {
        if let Some(hinted) = hinted.filter(|hinted| *hinted > latest) {
            return Err(no_current_version(
                directory,
                format!("version-hint.text names version {hinted}, but the latest is {latest}."),
                "Restore that version, or correct the hint.",
            ));
        }
        let start = hinted
            .filter(|hinted| self.versions.contains_key(hinted))
            .unwrap_or(latest);
        if self.versions.range(start..).count() as u64 - 1 != latest - start {
            return Err(no_current_version(
                directory,
                format!(
                    "A version between the hinted version {start} and the latest version {latest} \
                     is missing."
                ),
                "Restore it, or correct the hint.",
            ));
        }
        Ok(start)
    }
}

/// Loads the current version of the Iceberg table in `directory`.
///
/// No catalog vouches for the result, and files are deleted on the strength of it. So this fails
/// with [`ErrorKind::NoCurrentVersion`] whenever another engine could take another file for the
/// current one.
pub async fn load_directory(directory: &Location, stores: &Stores) -> Result<IcebergTable, Error> {
    // Writers update the hint after their commit. Because it is read first, the listing contains
    // the version that it names.
    let hint = read_version_hint(&directory.join(VERSION_HINT), stores).await?;
    let mut listing = MetadataListing::read(directory, hint.as_deref(), stores).await?;
    let (latest, file) = listing.latest(directory)?;
    let hinted = hint.and_then(|text| text.parse().ok());
    let start = listing.search_start(directory, hinted, latest)?;

    let mut table = IcebergTable::read(file, stores).await?;
    let store = stores.store_for(directory).await?;
    let describes_this_directory = table.location.store_id() == directory.store_id()
        && store
            .canonical_location(&table.location)
            .await?
            .is_same_location(&store.canonical_location(directory).await?);
    if !describes_this_directory {
        return Err(no_current_version(
            directory,
            format!(
                "Its metadata describes a table at {}, so this directory is a copy.",
                table.location
            ),
            "Point the Table at the original.",
        ));
    }

    // A Java reader needs every version from its start onwards. They are named under the table's
    // own spelling of its location, which may differ from that of `directory`.
    let folder = table.location.join(METADATA_FOLDER);
    for file in listing.versions.split_off(&start).into_values().flatten() {
        table.entry_point_files.push(folder.join(file.name()));
    }
    table.pointer = folder.join_verbatim(table.metadata_location.name());
    Ok(table)
}

/// Returns the trimmed content of a version hint, or `None` if the file does not exist.
pub async fn read_version_hint(file: &Location, stores: &Stores) -> Result<Option<String>, Error> {
    let content = stores.read_if_present(file).await?;
    Ok(content.map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned()))
}
