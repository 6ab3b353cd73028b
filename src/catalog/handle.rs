use std::sync::Arc;

use super::request::Protocol;
use super::{AnyTable, Connection, LoadedTable, TableState, filesystem};
use crate::api::{TableFormat, TableSpec};
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::delta::snapshot::Snapshot;
use crate::iceberg::metadata::is_metadata_file;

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
    /// Its directory, if it is a Delta table.
    pub(crate) fn delta_root(&self) -> Option<&Location> {
        match (&self.source, self.format) {
            (Source::Storage(root), TableFormat::Delta) => Some(root),
            _ => None,
        }
    }

    pub(crate) async fn load_any(&self) -> Result<AnyTable, Error> {
        Ok(match self.delta_root() {
            Some(root) => AnyTable::Delta(Box::new(
                Snapshot::load_to_read(self.connection.stores(), root).await?,
            )),
            None => AnyTable::Iceberg(Box::new(self.load().await?)),
        })
    }

    pub(crate) async fn load_state(&self) -> Result<Box<dyn TableState>, Error> {
        Ok(match self.load_any().await? {
            AnyTable::Delta(table) => table,
            AnyTable::Iceberg(table) => table,
        })
    }

    /// For an Iceberg table.
    pub(crate) async fn load(&self) -> Result<LoadedTable, Error> {
        let stores = self.connection.stores();
        match &self.source {
            Source::Catalog(identifier) => self.connection.0.catalog.load(identifier, stores).await,
            Source::Storage(file) if is_metadata_file(file.name()) => Ok(LoadedTable {
                is_current: false,
                ..LoadedTable::read(file.clone(), stores).await?
            }),
            Source::Storage(directory) => filesystem::load_directory(directory, stores).await,
        }
    }

    pub(crate) async fn load_if_present(&self) -> Result<Option<LoadedTable>, Error> {
        if_present(self.load().await)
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
