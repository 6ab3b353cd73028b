//! Relocates an Iceberg table: finds the files that a copy needs, and rewrites those that contain
//! paths. `rewriteTablePath` and `copyTable` share this code.

mod early_manifests;
mod plan;
mod write;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use self::plan::{RelocationPlan, missing_snapshots, read_manifest, read_manifest_lists};
use crate::api::prefixes::Prefixes;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::iceberg::rewrite::target_path;
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::iceberg::{FormatError, parse_absolute};
use crate::storage::Stores;

/// The path of one file in the source's metadata, and its path in the target's metadata.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RelocatedFile {
    pub source: String,
    pub target: String,
}

impl RelocatedFile {
    /// Applies the prefixes to `path`. Fails if the path is relative, or is under no source prefix.
    ///
    /// `referenced_by` is the file that contains the path. It is only used in error messages.
    pub fn new(prefixes: &Prefixes, path: &str, referenced_by: &Location) -> Result<Self, Error> {
        parse_absolute(path, referenced_by)?;
        Ok(Self {
            source: path.to_owned(),
            target: target_path(prefixes, path).map_err(|error| error.in_file(referenced_by))?,
        })
    }

    pub fn source_location(&self) -> Result<Location, Error> {
        Location::parse(&self.source)
            .map_err(|message| Error::new(ErrorKind::UnsupportedTable, message))
    }

    pub fn target_location(&self) -> Result<Location, Error> {
        Location::parse(&self.target)
            .map_err(|message| Error::new(ErrorKind::InvalidPrefix, message))
    }
}

/// A file that contains no paths, and so is copied byte for byte.
#[derive(Debug, Serialize, Deserialize)]
pub struct VerbatimFile {
    pub file: RelocatedFile,
    /// The size that the table's metadata records for the file.
    pub size: Option<i64>,
}

/// Receives the rewritten files, and knows which files an earlier copy has provided.
#[async_trait]
pub trait Destination: Sync {
    /// Returns whether an earlier copy has already put the file at the target.
    fn has_file(&self, file: &RelocatedFile) -> Result<bool, Error>;

    /// Returns the size at the target of a file that is already there.
    ///
    /// If it returns `None`, the file is rewritten again in memory, only to measure it.
    async fn existing_size(&self, file: &RelocatedFile) -> Result<Option<i64>, Error>;

    /// Returns the content at the target of a file that is already there.
    ///
    /// If it returns `None`, the file is rewritten again in memory.
    async fn existing_content(&self, file: &RelocatedFile) -> Result<Option<Bytes>, Error>;

    /// Stores a rewritten file.
    async fn put(&self, file: &RelocatedFile, content: Bytes) -> Result<(), Error>;
}

/// Reads the version that `name` selects from the metadata log, or else the current version.
pub async fn read_end_version(
    table: &IcebergTable,
    name: Option<&str>,
    stores: &Stores,
) -> Result<Version, Error> {
    let Some(name) = name else {
        return Version::read_for_table(table, stores).await;
    };
    let file = table.metadata_files()[table.find_version("endVersion", name)?];
    let location = parse_absolute(file, &table.metadata_location)?.to_location();
    let mut version = Version::read(&location, stores).await?;
    version.table.pointer = file.to_owned();
    let uuid = &version.table.metadata.table_uuid;
    if uuid.is_some() && *uuid != table.metadata.table_uuid {
        return Err(FormatError::damaged("it belongs to another table")
            .in_file(&version.table.metadata_location));
    }
    Ok(version)
}
