//! One version of an Iceberg table, together with the text of its metadata file.

use std::sync::Arc;

use super::metadata::{MetadataDetails, TableMetadata};
use super::schema::Schema;
use super::table::{IcebergTable, decompress};
use crate::common::Error;
use crate::common::location::Location;
use crate::storage::Stores;

/// One version of a table, with the uncompressed JSON of its metadata file.
pub struct Version {
    pub table: IcebergTable,
    pub json: Vec<u8>,
}

impl Version {
    pub fn parse(file: Location, json: Vec<u8>) -> Result<Self, Error> {
        let metadata = TableMetadata::parse(&json).map_err(|error| error.in_file(&file))?;
        Ok(Self {
            table: IcebergTable::new(file, metadata)?,
            json,
        })
    }

    pub async fn read(file: &Location, stores: &Stores) -> Result<Self, Error> {
        let json = decompress(file, stores.read(file).await?)?;
        Self::parse(file.clone(), json)
    }

    /// Parses the table's metadata file as it is stored. A catalog's server may have returned the
    /// metadata with fields missing or changed, so the loaded table cannot be used instead.
    pub async fn read_for_table(table: &IcebergTable, stores: &Stores) -> Result<Self, Error> {
        let mut version = Self::parse(table.metadata_location.clone(), table.json(stores).await?)?;
        version.table.pointer = table.pointer.clone();
        Ok(version)
    }

    pub fn details(&self) -> Result<MetadataDetails<'_>, Error> {
        let details = self.table.metadata.details(&self.json);
        details.map_err(|error| error.in_file(&self.table.metadata_location))
    }
}

impl IcebergTable {
    /// Returns the table's columns and partition specs. The first call parses the metadata file
    /// again, because loading a table does not keep its schemas in memory.
    pub async fn schema(&self, stores: &Stores) -> Result<Arc<Schema>, Error> {
        let read = || async {
            let version = Version::read_for_table(self, stores).await?;
            let schema = Schema::new(&version.details()?);
            schema
                .map(Arc::new)
                .map_err(|error| error.in_file(&self.metadata_location))
        };
        self.schema.get_or_try_init(read).await.cloned()
    }
}
