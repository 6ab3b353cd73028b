//! The model of a table: one loaded version, in either format.
//!
//! Code that serves both formats works with a [`Table`]. Code that needs one format's details
//! matches on it, and gets an [`IcebergTable`] or a [`DeltaTable`].

mod facts;
mod identity;
mod live_files;
mod referenced_files;
mod schema;
mod version;
mod walker;

use std::collections::BTreeMap;

pub use self::identity::TableIdentity;
pub use self::live_files::{DataFile, DeletionVector};
pub use self::referenced_files::{FileCheck, ReferencedFiles};
pub use self::schema::Schema;
pub use self::version::VersionMark;
pub use self::walker::{LogRules, ReferenceWalker};
use crate::api::TableFormat;
use crate::catalog::TableHandle;
use crate::common::Error;
pub use crate::common::column_metrics::Projection;
use crate::common::location::Location;
use crate::delta::table::DeltaTable;
pub use crate::iceberg::entries::FileContent;
use crate::iceberg::table::IcebergTable;
use crate::storage::Stores;

/// One version of a table. Clones share the metadata, so cloning is cheap.
#[derive(Clone)]
pub enum Table {
    Iceberg(IcebergTable),
    Delta(DeltaTable),
}

impl From<&IcebergTable> for Table {
    fn from(table: &IcebergTable) -> Self {
        Self::Iceberg(table.clone())
    }
}

impl From<&DeltaTable> for Table {
    fn from(table: &DeltaTable) -> Self {
        Self::Delta(table.clone())
    }
}

impl Table {
    /// Loads the current version for a task that deletes, copies or commits. Fails on a Delta table
    /// with an unknown feature, because such a table may need files that its log does not show.
    pub async fn load(handle: &TableHandle) -> Result<Self, Error> {
        match handle.format {
            TableFormat::Iceberg => handle.load_iceberg().await.map(Self::Iceberg),
            TableFormat::Delta => handle.load_delta().await.map(Self::Delta),
        }
    }

    /// Loads the current version for a task that only reads the table. Unlike [`Table::load`], it
    /// accepts a Delta table with writer features that we do not know.
    pub async fn load_to_read(handle: &TableHandle) -> Result<Self, Error> {
        match handle.format {
            TableFormat::Iceberg => handle.load_iceberg().await.map(Self::Iceberg),
            TableFormat::Delta => {
                let stores = handle.connection.stores();
                let table = DeltaTable::load_to_read(stores, handle.delta_directory()?).await?;
                Ok(Self::Delta(table))
            }
        }
    }

    pub fn identity(&self) -> TableIdentity {
        match self {
            Self::Iceberg(table) => table.identity(),
            Self::Delta(table) => table.identity(),
        }
    }

    pub fn properties(&self) -> &BTreeMap<String, String> {
        match self {
            Self::Iceberg(table) => &table.metadata.properties,
            Self::Delta(table) => table.properties(),
        }
    }

    /// Returns the metadata file or the commit file of this version.
    pub fn version_file(&self) -> Location {
        match self {
            Self::Iceberg(table) => table.metadata_location.clone(),
            Self::Delta(table) => table.version_file(),
        }
    }

    /// Returns the [version file](Table::version_file) exactly as the catalog stores it.
    pub fn pointer(&self) -> String {
        match self {
            Self::Iceberg(table) => table.pointer.clone(),
            Self::Delta(table) => table.version_file().to_string(),
        }
    }

    /// Returns false if the table was loaded from a metadata file that the user named. A newer
    /// version may then exist.
    pub fn is_current(&self) -> bool {
        match self {
            Self::Iceberg(table) => table.is_current,
            Self::Delta(_) => true,
        }
    }

    /// Returns the storage property by which the catalog's server forbids deleting the table's
    /// files, if it has set one.
    pub fn deletion_ban(&self) -> Option<&str> {
        match self {
            Self::Iceberg(table) => table.deletion_ban.as_deref(),
            Self::Delta(_) => None,
        }
    }

    /// Describes the first problem with the table's row ids, such as two ranges that overlap.
    pub async fn row_id_problem(&self, stores: &Stores) -> Result<Option<String>, Error> {
        match self {
            Self::Iceberg(table) => Ok(table.metadata.row_id_problem()),
            Self::Delta(table) => Box::pin(table.row_id_problem(stores)).await,
        }
    }
}
