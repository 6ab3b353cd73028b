use std::borrow::Cow;
use std::collections::HashSet;

use super::LoadedTable;
use crate::common::location::{Location, file_name};
use crate::common::{Error, ErrorKind};
use crate::iceberg::metadata::{TableMetadata, json_of};
use crate::iceberg::outline::Outline;
use crate::storage::Stores;

/// One version of a table, with all of its metadata.
pub(crate) struct Version {
    pub table: LoadedTable,
    pub json: Vec<u8>,
}

impl Version {
    pub fn parse(file: Location, json: Vec<u8>) -> Result<Self, Error> {
        let metadata = TableMetadata::parse(&json).map_err(|error| error.in_file(&file))?;
        Ok(Self {
            table: LoadedTable::new(file, metadata)?,
            json,
        })
    }

    pub async fn read(file: &Location, stores: &Stores) -> Result<Self, Error> {
        let content = stores.read(file).await?;
        let json = match json_of(file.name(), &content).map_err(|error| error.in_file(file))? {
            Cow::Owned(inflated) => inflated,
            Cow::Borrowed(_) => content.into(),
        };
        Self::parse(file.clone(), json)
    }

    /// As its file has it, whatever a catalog's server made of that.
    pub async fn of(table: &LoadedTable, stores: &Stores) -> Result<Self, Error> {
        let mut version = Self::read(&table.metadata_location, stores).await?;
        version.table.pointer = table.pointer.clone();
        Ok(version)
    }

    pub fn outline(&self) -> Result<Outline<'_>, Error> {
        Outline::parse(&self.json).map_err(|error| error.in_file(&self.table.metadata_location))
    }
}

impl LoadedTable {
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

    /// The place in [`LoadedTable::versions`] of the file that a task's `field` names.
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
