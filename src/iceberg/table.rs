//! One loaded version of an Iceberg table.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::OnceCell;

use super::metadata::{METADATA_PATH, MetadataAndLocation, TableMetadata, decode_metadata_file};
use super::parse_absolute;
use super::schema::Schema;
use crate::common::location::{Location, file_name};
use crate::common::{Error, ErrorKind};
use crate::storage::{StoreLeases, Stores};

/// A metadata file up to this size stays in memory, so that a commit need not read it again.
const MAX_KEPT_CONTENT_BYTES: usize = 8 << 20;

/// The file that holds the current version in Hadoop's layout, relative to the table's location.
pub const VERSION_HINT: &str = "metadata/version-hint.text";

/// One version of an Iceberg table. Clones share the metadata, so cloning is cheap.
#[derive(Clone)]
pub struct IcebergTable {
    pub metadata: Arc<TableMetadata>,
    pub metadata_location: Location,
    /// The text of `metadata_location`, exactly as the catalog stores it.
    pub pointer: String,
    pub location: Location,
    /// The files that a reader needs in order to find this version, such as the metadata file and
    /// the version hint. The metadata does not reference them, but they must not be deleted.
    pub entry_point_files: Vec<Location>,
    /// False if the user named the metadata file, because a newer version may then exist.
    pub is_current: bool,
    /// The storage property by which the catalog's server forbids deleting the table's files.
    pub deletion_ban: Option<String>,
    /// The stores with the credentials that the catalog has vended for this table.
    pub store_leases: StoreLeases,
    /// The content of the metadata file, if it is small.
    content: Option<Bytes>,
    /// [`IcebergTable::schema`] fills this on first use.
    pub(super) schema: OnceCell<Arc<Schema>>,
}

/// Returns the JSON in the content of a metadata file.
pub(super) fn decompress(file: &Location, content: Bytes) -> Result<Vec<u8>, Error> {
    let json = decode_metadata_file(file.name(), &content).map_err(|error| error.in_file(file))?;
    Ok(match json {
        Cow::Owned(inflated) => inflated,
        Cow::Borrowed(_) => content.into(),
    })
}

impl IcebergTable {
    pub fn new(metadata_location: Location, metadata: TableMetadata) -> Result<Self, Error> {
        let location = parse_absolute(&metadata.location, &metadata_location)?.to_location();
        let signposts = vec![metadata_location.clone(), location.join(VERSION_HINT)];
        Ok(Self {
            metadata: Arc::new(metadata),
            pointer: metadata_location.to_string(),
            metadata_location,
            location,
            entry_point_files: signposts,
            is_current: true,
            deletion_ban: None,
            store_leases: StoreLeases::default(),
            content: None,
            schema: OnceCell::new(),
        })
    }

    pub async fn read(metadata_location: Location, stores: &Stores) -> Result<Self, Error> {
        let content = stores.read_metadata_file(&metadata_location).await?;
        let metadata = TableMetadata::parse_file(&metadata_location, &content)?;
        let mut table = Self::new(metadata_location, metadata)?;
        table.keep_content_if_small(content);
        Ok(table)
    }

    pub fn keep_content_if_small(&mut self, content: Bytes) {
        self.content = Some(content).filter(|content| content.len() <= MAX_KEPT_CONTENT_BYTES);
    }

    /// Returns the uncompressed JSON of the metadata file.
    pub async fn json(&self, stores: &Stores) -> Result<Vec<u8>, Error> {
        let file = &self.metadata_location;
        let content = match &self.content {
            Some(content) => content.clone(),
            None => stores.read(file).await?,
        };
        decompress(file, content)
    }

    pub fn metadata_and_location(&self) -> MetadataAndLocation<'_> {
        MetadataAndLocation {
            metadata: &self.metadata,
            file: &self.pointer,
        }
    }

    /// Returns the directories to which this table's metadata is written. They may repeat.
    pub fn metadata_directories(&self) -> Result<Vec<Location>, Error> {
        let configured = self
            .metadata
            .path_property(METADATA_PATH, &self.metadata_location)?;
        let mut directories = vec![self.location.join("metadata")];
        directories.extend(configured);
        directories.extend(self.metadata_location.parent());
        Ok(directories)
    }

    /// Returns the files in the metadata log, oldest first, and then the current metadata file.
    /// Each file name appears once.
    pub fn metadata_files(&self) -> Vec<&str> {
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

    /// Returns the index in [`IcebergTable::metadata_files`] of the metadata file `name`. `field`
    /// is the task's field that gave the name, and is only used in the error.
    pub fn find_version(&self, field: &str, name: &str) -> Result<usize, Error> {
        let versions = self.metadata_files();
        let index = versions
            .iter()
            .position(|file| file_name(file) == file_name(name));
        index.ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidSpec,
                format!("{field}: {name} is not in the table's metadata log."),
            )
            .with_hint(format!(
                "Name one of the files from {} to {}.",
                file_name(versions[0]),
                self.metadata_location.name()
            ))
        })
    }
}
