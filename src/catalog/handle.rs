//! A table's name, with the connection through which it is loaded.

use std::sync::Arc;

use super::request::{CommitApi, LockingCatalog, Protocol};
use super::{Connection, delta_table_needs_location, filesystem};
use crate::api::{TableFormat, TableSpec};
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::delta::table::DeltaTable;
use crate::iceberg::metadata::is_metadata_file;
use crate::iceberg::table::IcebergTable;
use crate::storage::StoreLeases;

/// Names a table of a [`Connection`]. It holds no metadata: each task loads the table afresh.
#[derive(Clone)]
pub struct TableHandle {
    pub(crate) connection: Connection,
    /// For a Delta table, this is always its directory.
    pub(crate) source: Source,
    pub(crate) format: TableFormat,
    /// Whether the table is a replica. A replica has no other writer, and may not exist yet.
    pub(crate) is_replica: bool,
    /// The spec that named the table. For a replica it is empty.
    pub(crate) spec: Arc<TableSpec>,
    /// Keeps the vended credentials of the loaded table in use while the handle exists.
    pub(crate) store_leases: StoreLeases,
}

/// Where a table is loaded from.
#[derive(Clone)]
pub(crate) enum Source {
    Catalog(Identifier),
    /// The table's directory, or one of an Iceberg table's metadata files.
    Storage(Location),
}

/// A table's name in a catalog that has entries, and the requests that change its entry.
#[derive(Clone, Copy)]
pub(crate) struct CatalogEntry<'a> {
    pub identifier: &'a Identifier,
    pub api: CommitApi<'a>,
}

impl Connection {
    /// Returns false for a filesystem catalog, whose tables are only directories.
    pub(crate) fn has_entries(&self) -> bool {
        self.0.catalog.commit_api().is_some()
    }

    /// Returns a handle for a replica in this catalog.
    pub(crate) fn replica_handle(&self, source: Source, format: TableFormat) -> TableHandle {
        // A Delta replica is only a directory, so a replica with a catalog entry is Iceberg.
        let format = match source {
            Source::Catalog(_) => TableFormat::Iceberg,
            Source::Storage(_) => format,
        };
        TableHandle {
            connection: self.clone(),
            source,
            format,
            is_replica: true,
            spec: Arc::default(),
            store_leases: StoreLeases::default(),
        }
    }
}

/// Maps `TableNotFound` to `Ok(None)`.
pub(crate) fn if_present<T>(loaded: Result<T, Error>) -> Result<Option<T>, Error> {
    match loaded {
        Err(error) if error.kind == ErrorKind::TableNotFound => Ok(None),
        loaded => loaded.map(Some),
    }
}

/// Returns true if loading an Iceberg table found metadata files, but no version that can be used.
///
/// Either none of the files is known to be current, or Lakewarden cannot process the current one.
pub(crate) fn lacks_usable_version(error: &Error) -> bool {
    matches!(
        error.kind,
        ErrorKind::NoCurrentVersion | ErrorKind::UnsupportedFileContent | ErrorKind::LimitExceeded
    )
}

impl TableHandle {
    /// Returns the directory of a table whose format is Delta.
    pub(crate) fn delta_directory(&self) -> Result<&Location, Error> {
        match &self.source {
            Source::Storage(directory) => Ok(directory),
            Source::Catalog(identifier) => Err(delta_table_needs_location(identifier)),
        }
    }

    /// Loads a table whose format is Delta. It refuses a table that has an unknown feature.
    pub(crate) async fn load_delta(&self) -> Result<DeltaTable, Error> {
        DeltaTable::load(self.connection.stores(), self.delta_directory()?).await
    }

    /// Loads a table whose format is Iceberg.
    pub(crate) async fn load_iceberg(&self) -> Result<IcebergTable, Error> {
        let stores = self.connection.stores();
        match &self.source {
            Source::Catalog(identifier) => {
                let table = self.connection.0.catalog.load(identifier, stores).await?;
                self.store_leases.extend(&table.store_leases);
                Ok(table)
            }
            Source::Storage(file) if is_metadata_file(file.name()) => {
                let mut table = IcebergTable::read(file.clone(), stores).await?;
                table.is_current = false;
                Ok(table)
            }
            Source::Storage(directory) => filesystem::load_directory(directory, stores).await,
        }
    }

    pub(crate) async fn load_iceberg_if_present(&self) -> Result<Option<IcebergTable>, Error> {
        if_present(self.load_iceberg().await)
    }

    /// Loads the table that a task is about to create or replace, or returns `None` if there is
    /// none.
    ///
    /// A real run has created a missing catalog before it calls this. A dry run must not create it,
    /// and therefore treats such a catalog as empty.
    pub(crate) async fn load_iceberg_destination(
        &self,
        is_dry_run: bool,
    ) -> Result<Option<IcebergTable>, Error> {
        let loaded = self.load_iceberg_if_present().await;
        if is_dry_run
            && let Err(error) = &loaded
            && error.kind == ErrorKind::CatalogUnavailable
            && self.connection.0.catalog.can_be_created().await
        {
            return Ok(None);
        }
        loaded
    }

    /// Gives this catalog entry, whose current version is `table`, the name of `other`.
    pub(crate) async fn rename_to(&self, other: &Self, table: &IcebergTable) -> Result<(), Error> {
        let (Some(from), Some(to)) = (self.identifier(), other.identifier()) else {
            return Ok(());
        };
        let catalog = &self.connection.0.catalog;
        catalog
            .rename(from, to, &table.pointer, self.connection.stores())
            .await
    }

    pub(crate) fn identifier(&self) -> Option<&Identifier> {
        match &self.source {
            Source::Catalog(identifier) => Some(identifier),
            Source::Storage(_) => None,
        }
    }

    /// Returns `None` for a table that is only a directory, even if it has an identifier.
    pub(crate) fn catalog_entry(&self) -> Option<CatalogEntry<'_>> {
        Some(CatalogEntry {
            identifier: self.identifier()?,
            api: self.connection.0.catalog.commit_api()?,
        })
    }

    /// Returns the table's name and its catalog's locks, if the catalog has any.
    pub(crate) fn locks(&self) -> Option<(&Identifier, &dyn LockingCatalog)> {
        let entry = self.catalog_entry()?;
        match entry.api {
            CommitApi::Pointer { locks, .. } => Some((entry.identifier, locks?)),
            CommitApi::Update(_) => None,
        }
    }

    pub(crate) fn protocol(&self) -> Protocol {
        match self.catalog_entry().map(|entry| entry.api) {
            Some(CommitApi::Pointer { .. }) => Protocol::Swap,
            Some(CommitApi::Update(_)) => Protocol::Update,
            None => Protocol::NextVersion,
        }
    }

    /// Returns the table's identifier, or else its location.
    pub(crate) fn name(&self) -> String {
        match &self.source {
            Source::Catalog(identifier) => identifier.to_string(),
            Source::Storage(location) => location.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::common::limits;
    use crate::iceberg::FormatError;

    #[test]
    fn unsupported_or_oversized_metadata_is_no_usable_version_but_damage_is_an_error() {
        let file = Location::parse("s3://b/t/metadata/v1.metadata.json").unwrap();
        let unsupported = FormatError::Unsupported("the format version 9".to_owned());
        assert!(lacks_usable_version(&unsupported.in_file(&file)));
        assert!(lacks_usable_version(&limits::FILE_BYTES.to_error(&file)));
        let damaged = FormatError::damaged("it is truncated");
        assert!(!lacks_usable_version(&damaged.in_file(&file)));
    }
}
