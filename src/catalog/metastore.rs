//! The table entry that Glue and a Hive Metastore have in common.
//!
//! An entry's parameters give the table's format and, for Iceberg, its current metadata file.

use std::collections::BTreeMap;

use super::listing::ListedName;
use super::load_from_pointer;
use super::request::{CatalogResponse, parse_request_location};
use crate::api::TableFormat;
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::iceberg::table::IcebergTable;
use crate::storage::Stores;

/// The parameter that points at an Iceberg table's current metadata file.
pub const METADATA_LOCATION: &str = "metadata_location";
const PREVIOUS_METADATA_LOCATION: &str = "previous_metadata_location";
const TABLE_TYPE: &str = "table_type";
const SPARK_PROVIDER: &str = "spark.sql.sources.provider";

pub type Parameters = BTreeMap<String, String>;

#[derive(Default)]
pub struct Entry {
    pub parameters: Parameters,
    pub location: Option<String>,
    /// Spark stores the location here if Hive cannot read the table.
    pub serde_path: Option<String>,
}

/// A table's name in a metastore, which has exactly one level of namespaces.
#[derive(Clone, Copy)]
pub struct QualifiedName<'a> {
    pub database: &'a str,
    pub table: &'a str,
}

impl<'a> QualifiedName<'a> {
    pub fn of(table: &'a Identifier) -> Result<Self, Error> {
        match table.namespace.as_slice() {
            [database] => Ok(Self {
                database,
                table: &table.name,
            }),
            _ => Err(Error::new(
                ErrorKind::InvalidSpec,
                format!("{table} is not a valid name in this catalog."),
            )
            .with_hint("Write it as database.table.")),
        }
    }
}

pub fn table_not_found(table: &Identifier) -> Error {
    Error::new(
        ErrorKind::TableNotFound,
        format!("The catalog has no table {table}."),
    )
    .with_hint("Check the Table's identifier.")
}

impl Entry {
    /// Builds the entry that registers the Iceberg table whose metadata is in `file`.
    pub async fn for_metadata_file(file: &str, stores: &Stores) -> Result<Self, Error> {
        let table = IcebergTable::read(parse_request_location(file)?, stores).await?;
        let parameters = [
            (TABLE_TYPE, "ICEBERG"),
            ("EXTERNAL", "TRUE"),
            (METADATA_LOCATION, file),
        ];
        Ok(Self {
            parameters: parameters
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
                .into(),
            location: Some(table.metadata.location.clone()),
            serde_path: None,
        })
    }

    fn has_format(&self, format: TableFormat) -> bool {
        [TABLE_TYPE, SPARK_PROVIDER]
            .into_iter()
            .filter_map(|key| self.parameters.get(key))
            .any(|value| value.eq_ignore_ascii_case(&format!("{format:?}")))
    }

    /// Returns `None` for a view, and for a table that is neither Iceberg nor Delta.
    pub fn to_listed_name(&self, database: &str, name: &str) -> Option<ListedName> {
        let format = [TableFormat::Delta, TableFormat::Iceberg]
            .into_iter()
            .find(|format| self.has_format(*format))?;
        Some((vec![database.to_owned(), name.to_owned()], format))
    }

    fn check_format(&self, table: &Identifier, format: TableFormat) -> Result<(), Error> {
        if self.has_format(format) {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::UnsupportedTable,
            format!("The catalog's entry {table} describes no {format:?} table."),
        )
        .with_hint("Check the Table's format."))
    }

    pub async fn load(self, table: &Identifier, stores: &Stores) -> Result<IcebergTable, Error> {
        self.check_format(table, TableFormat::Iceberg)?;
        let pointer = self.parameters.get(METADATA_LOCATION).cloned();
        load_from_pointer(pointer, table, stores).await
    }

    pub fn delta_directory(self, table: &Identifier) -> Result<Location, Error> {
        self.check_format(table, TableFormat::Delta)?;
        let location = self.serde_path.or(self.location).unwrap_or_default();
        Location::parse_supported(&location).map_err(|error| {
            Error::new(
                ErrorKind::UnsupportedTable,
                format!("The location of {table} cannot be used."),
            )
            .with_source(error)
        })
    }

    pub fn points_at(&self, file: &str) -> bool {
        self.parameters.get(METADATA_LOCATION).map(String::as_str) == Some(file)
    }

    /// Returns all of the entry's parameters, with the pointer moved from `base` to `file`.
    ///
    /// Fails with [`CatalogResponse::StaleBase`] if the entry does not point at `base`.
    pub fn parameters_after_swap(
        mut self,
        base: &str,
        file: &str,
    ) -> Result<Parameters, CatalogResponse> {
        if !self.points_at(base) {
            return Err(CatalogResponse::StaleBase);
        }
        self.parameters
            .insert(METADATA_LOCATION.to_owned(), file.to_owned());
        self.parameters
            .insert(PREVIOUS_METADATA_LOCATION.to_owned(), base.to_owned());
        Ok(self.parameters)
    }
}
