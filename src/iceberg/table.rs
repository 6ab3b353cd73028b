//! One loaded version of an Iceberg table.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::absolute;
use super::metadata::{METADATA_PATH, TableMetadata, Versioned};
use super::schema::Schema;
use crate::common::location::{Location, file_name};
use crate::common::{Error, ErrorKind};
use crate::storage::Stores;

/// The file in which Hadoop's layout notes the current version, relative to the table's location.
pub const VERSION_HINT: &str = "metadata/version-hint.text";

/// One version of an Iceberg table. Clones share the metadata, so cloning is cheap.
#[derive(Clone)]
pub struct IcebergTable {
    pub metadata: Arc<TableMetadata>,
    pub metadata_location: Location,
    /// `metadata_location` exactly as the catalog has it.
    pub pointer: String,
    pub location: Location,
    /// Files that the metadata does not name, but that a reader needs to find it.
    pub signposts: Vec<Location>,
    /// Whether something vouched that this version is the current one.
    pub is_current: bool,
    /// The storage property by which the catalog's server rules out deleting its files.
    pub deletion_ban: Option<String>,
    /// [`IcebergTable::schema`] fills this on first use.
    pub(super) schema: OnceCell<Arc<Schema>>,
}

impl IcebergTable {
    pub fn new(metadata_location: Location, metadata: TableMetadata) -> Result<Self, Error> {
        let location = absolute(&metadata.location, &metadata_location)?.to_location();
        let signposts = vec![metadata_location.clone(), location.join(VERSION_HINT)];
        Ok(Self {
            metadata: Arc::new(metadata),
            pointer: metadata_location.to_string(),
            metadata_location,
            location,
            signposts,
            is_current: true,
            deletion_ban: None,
            schema: OnceCell::new(),
        })
    }

    pub async fn read(metadata_location: Location, stores: &Stores) -> Result<Self, Error> {
        let metadata =
            TableMetadata::parse_file(&metadata_location, &stores.read(&metadata_location).await?)?;
        Self::new(metadata_location, metadata)
    }

    pub fn versioned(&self) -> Versioned<'_> {
        Versioned {
            metadata: &self.metadata,
            file: &self.pointer,
        }
    }

    /// The directories that this table writes its metadata to.
    pub fn metadata_directories(&self) -> Result<Vec<Location>, Error> {
        let configured = self
            .metadata
            .path_property(METADATA_PATH, &self.metadata_location)?;
        Ok([
            Some(self.location.join("metadata")),
            configured,
            self.metadata_location.parent(),
        ]
        .into_iter()
        .flatten()
        .collect())
    }

    /// The metadata files in the log, and then this one.
    pub fn versions(&self) -> Vec<&str> {
        let mut seen = HashSet::new();
        let logged = self
            .metadata
            .metadata_log
            .iter()
            .map(|entry| entry.metadata_file.as_str());
        logged
            .chain([self.pointer.as_str()])
            .filter(|file| seen.insert(file_name(file)))
            .collect()
    }

    /// The place in [`IcebergTable::versions`] of the file that a task's `field` names.
    pub fn find_version(&self, field: &str, name: &str) -> Result<usize, Error> {
        let versions = self.versions();
        versions.iter().position(|file| file_name(file) == file_name(name)).ok_or_else(|| {
            Error::new(ErrorKind::InvalidSpec, format!(
                "{field}: {name} is not in the table's metadata log. Name one of the files from {} to {}.",
                file_name(versions[0]),
                self.metadata_location.name()
            ))
        })
    }
}
