use std::sync::Arc;

use super::request::Protocol;
use super::{Connection, filesystem, no_directory};
use crate::api::{TableFormat, TableSpec};
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::delta::table::DeltaTable;
use crate::iceberg::metadata::is_metadata_file;
use crate::iceberg::table::IcebergTable;

/// A table of a [`Connection`].
#[derive(Clone)]
pub struct TableHandle {
    pub(crate) connection: Connection,
    /// Always a directory for Delta.
    pub(crate) source: Source,
    pub(crate) format: TableFormat,
    /// Then we are its only writer, and it may not exist yet.
    pub(crate) is_replica: bool,
    /// As it was asked for. Empty for a replica.
    pub(crate) spec: Arc<TableSpec>,
}

#[derive(Clone)]
pub(crate) enum Source {
    Catalog(Identifier),
    Storage(Location),
}

impl Connection {
    /// Whether its tables have entries of their own, and are not just directories.
    pub(crate) fn has_entries(&self) -> bool {
        self.0.catalog.protocol() != Protocol::NextVersion
    }

    pub(crate) fn replica(&self, source: Source, format: TableFormat) -> TableHandle {
        // A Delta replica is only a directory, so one with a catalog entry is an Iceberg table.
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
        }
    }
}

/// Takes a table that is not there for no error.
pub(crate) fn if_present<T>(loaded: Result<T, Error>) -> Result<Option<T>, Error> {
    match loaded {
        Err(failure) if failure.kind == ErrorKind::TableNotFound => Ok(None),
        loaded => loaded.map(Some),
    }
}

impl TableHandle {
    /// Returns the directory of a table whose format is Delta.
    pub(crate) fn delta_directory(&self) -> Result<&Location, Error> {
        match &self.source {
            Source::Storage(directory) => Ok(directory),
            Source::Catalog(identifier) => Err(no_directory(identifier)),
        }
    }

    /// Loads a table whose format is Delta. It refuses any table feature that we do not know.
    pub(crate) async fn load_delta(&self) -> Result<DeltaTable, Error> {
        DeltaTable::load(self.connection.stores(), self.delta_directory()?).await
    }

    /// Loads a table whose format is Iceberg.
    pub(crate) async fn load_iceberg(&self) -> Result<IcebergTable, Error> {
        let stores = self.connection.stores();
        match &self.source {
            Source::Catalog(identifier) => self.connection.0.catalog.load(identifier, stores).await,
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

    pub(crate) fn identifier(&self) -> Option<&Identifier> {
        match &self.source {
            Source::Catalog(identifier) => Some(identifier),
            Source::Storage(_) => None,
        }
    }

    pub(crate) fn name(&self) -> String {
        match &self.source {
            Source::Catalog(identifier) => identifier.to_string(),
            Source::Storage(location) => location.to_string(),
        }
    }
}
