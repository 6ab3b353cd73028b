//! What `rewriteTablePath` and `copyTable` share: which files a copy needs, and rewriting those that hold paths.

mod plan;
mod write;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use self::plan::{Relocation, manifests_of, read_manifest};
use crate::api::prefixes::Prefixes;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::iceberg::rewrite::moved;
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::iceberg::{FormatError, absolute};
use crate::storage::Stores;

/// One file, as the source's metadata spells it and as the target's does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Moved {
    pub source: String,
    pub target: String,
}

impl Moved {
    pub fn new(prefixes: &Prefixes, path: &str, holder: &Location) -> Result<Self, Error> {
        absolute(path, holder)?;
        Ok(Self {
            source: path.to_owned(),
            target: moved(prefixes, path).map_err(|error| error.in_file(holder))?,
        })
    }

    pub fn from(&self) -> Result<Location, Error> {
        Location::parse(&self.source)
            .map_err(|error| Error::new(ErrorKind::UnsupportedTable, error))
    }

    pub fn to(&self) -> Result<Location, Error> {
        Location::parse(&self.target).map_err(|error| Error::new(ErrorKind::InvalidPrefix, error))
    }
}

/// A file that is copied as it is.
#[derive(Debug, Serialize, Deserialize)]
pub struct Plain {
    pub file: Moved,
    /// As the table records it.
    pub size: Option<i64>,
}

#[async_trait]
pub trait Destination: Sync {
    /// Whether an earlier copy has put the file in place.
    fn holds(&self, file: &Moved) -> Result<bool, Error>;

    /// The size there of a file that it holds. Where that cannot be had, the file is rewritten again to measure it.
    async fn held_size(&self, file: &Moved) -> Result<Option<i64>, Error>;

    async fn held_content(&self, file: &Moved) -> Result<Option<Bytes>, Error>;

    async fn put(&self, file: &Moved, content: Bytes) -> Result<(), Error>;
}

/// The version that `name` picks from the table's log, or else the current one.
pub async fn end_version(
    table: &IcebergTable,
    name: Option<&str>,
    stores: &Stores,
) -> Result<Version, Error> {
    let Some(name) = name else {
        return Version::of(table, stores).await;
    };
    let file = table.versions()[table.find_version("endVersion", name)?];
    let mut version = Version::read(
        &absolute(file, &table.metadata_location)?.to_location(),
        stores,
    )
    .await?;
    version.table.pointer = file.to_owned();
    if version.table.metadata.table_uuid != table.metadata.table_uuid
        && version.table.metadata.table_uuid.is_some()
    {
        return Err(FormatError::damaged("it belongs to another table")
            .in_file(&version.table.metadata_location));
    }
    Ok(version)
}
