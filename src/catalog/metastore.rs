//! What Glue and a Hive Metastore share: an entry whose parameters say what kind of table it is, and where.

use std::collections::BTreeMap;

use super::request::Answer;
use super::{metadata_pointer, stored_location};
use crate::api::TableFormat;
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::iceberg::table::IcebergTable;
use crate::storage::Stores;

pub const POINTER: &str = "metadata_location";

pub type Parameters = BTreeMap<String, String>;

#[derive(Default)]
pub struct Entry {
    pub parameters: Parameters,
    pub location: Option<String>,
    /// Where Spark keeps the location of a table that Hive cannot read.
    pub serde_path: Option<String>,
}

/// The database and the table.
pub fn names(table: &Identifier) -> Result<(&str, &str), Error> {
    match table.namespace.as_slice() {
        [database] => Ok((database, &table.name)),
        _ => Err(Error::new(
            ErrorKind::InvalidSpec,
            format!("{table} is no name in this catalog: write it as database.table."),
        )),
    }
}

pub fn not_found(table: &Identifier) -> Error {
    Error::new(
        ErrorKind::TableNotFound,
        format!("The catalog has no table {table}. Check the Table's identifier."),
    )
}

/// Trouble before a commit's request is sent.
pub fn unsent(failure: Error) -> Answer {
    Answer::Unsent {
        why: failure.to_string().trim_end_matches('.').to_owned(),
        is_conflict: false,
    }
}

impl Entry {
    /// For the table whose metadata is in `file`.
    pub async fn registering(file: &str, stores: &Stores) -> Result<Self, Error> {
        let table = IcebergTable::read(stored_location(file)?, stores).await?;
        let parameters = [
            ("table_type", "ICEBERG"),
            ("EXTERNAL", "TRUE"),
            (POINTER, file),
        ];
        let parameters = parameters
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .into();
        Ok(Self {
            parameters,
            location: Some(table.metadata.location.clone()),
            serde_path: None,
        })
    }

    fn is(&self, format: TableFormat) -> bool {
        let mut kinds = ["table_type", "spark.sql.sources.provider"]
            .into_iter()
            .filter_map(|key| self.parameters.get(key));
        kinds.any(|kind| kind.eq_ignore_ascii_case(&format!("{format:?}")))
    }

    /// `None` for a view, or a table of another format.
    pub fn listed(&self, database: &str, name: &str) -> Option<(Vec<String>, TableFormat)> {
        let format = [TableFormat::Delta, TableFormat::Iceberg]
            .into_iter()
            .find(|format| self.is(*format))?;
        Some((vec![database.to_owned(), name.to_owned()], format))
    }

    fn check_format(&self, table: &Identifier, format: TableFormat) -> Result<(), Error> {
        if self.is(format) {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::UnsupportedTable,
            format!("The catalog's {table} is no {format:?} table. Check the Table's format."),
        ))
    }

    pub async fn load(self, table: &Identifier, stores: &Stores) -> Result<IcebergTable, Error> {
        self.check_format(table, TableFormat::Iceberg)?;
        let pointer = self.parameters.get(POINTER);
        let mut loaded = IcebergTable::read(
            metadata_pointer(pointer.map(String::as_str), table)?,
            stores,
        )
        .await?;
        loaded.pointer = pointer.cloned().unwrap_or_default();
        Ok(loaded)
    }

    pub fn delta_directory(self, table: &Identifier) -> Result<Location, Error> {
        self.check_format(table, TableFormat::Delta)?;
        Location::parse_supported(&self.serde_path.or(self.location).unwrap_or_default()).map_err(
            |error| {
                Error::new(
                    ErrorKind::UnsupportedTable,
                    format!("The location of {table} cannot be used: {error}."),
                )
            },
        )
    }

    /// The parameters that move the pointer from `base` to `file`, beside all the others.
    pub fn swapped(mut self, base: &str, file: &str) -> Result<Parameters, Answer> {
        if self
            .parameters
            .insert(POINTER.to_owned(), file.to_owned())
            .as_deref()
            != Some(base)
        {
            return Err(Answer::Unsent {
                why: "the catalog's entry has changed".to_owned(),
                is_conflict: true,
            });
        }
        self.parameters
            .insert("previous_metadata_location".to_owned(), base.to_owned());
        Ok(self.parameters)
    }
}
