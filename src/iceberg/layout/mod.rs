//! How a table lays out its data: its typed schemas, partition specs, sort order and write
//! properties.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value as Json;

use super::version::Version;
use crate::common::Error;
use crate::common::location::Location;
use crate::data::schema::{NameMapping, Schema, Type};
use crate::data::sort::SortField;
use crate::data::transform::{Term, Transform};
use crate::data::value::Partition;
use crate::data::write::WriteOptions;

/// The parts of one version of `metadata.json` that writing files and snapshots needs.
pub struct Layout {
    pub format_version: i32,
    pub last_sequence_number: i64,
    pub last_column_id: i32,
    pub schema_id: i32,
    /// The current schema, as the metadata file has it.
    pub schema_json: Json,
    pub specs: BTreeMap<i32, PartitionSpec>,
    pub default_spec_id: i32,
    /// The id of the default sort order. It is 0 if the table is unsorted.
    pub sort_order_id: i32,
}

pub struct PartitionSpec {
    pub fields: Vec<PartitionField>,
    /// The list of fields, as the metadata file has it.
    pub fields_json: Json,
}

pub struct PartitionField {
    pub id: i32,
    pub name: String,
    pub source_id: Option<i32>,
    /// It is `None` for a transform that we do not know.
    pub transform: Option<Transform>,
    /// The type of the partition values, after any promotion of the source. It is `None` if the
    /// transform or the source's type is unknown.
    pub result_type: Option<Type>,
}

impl PartitionSpec {
    /// Returns true if the spec has no fields, or only `void` ones.
    pub fn is_unpartitioned(&self) -> bool {
        todo!("me")
    }
}

impl Layout {
    pub fn new(version: &Version) -> Result<Self, Error> {
        todo!("me")
    }

    pub fn spec(&self, id: i32) -> Result<&PartitionSpec, Error> {
        todo!("me")
    }

    /// Returns the current schema. Fails if it has a type that we do not know.
    pub fn schema(&self) -> Result<Schema, Error> {
        todo!("me")
    }

    /// Returns a schema with only these fields and their parent structs. A field that has been
    /// dropped has the type that it last had. Returns `None` if no schema has one of the fields.
    pub fn key_schema(&self, ids: &[i32]) -> Result<Option<Schema>, Error> {
        todo!("me")
    }

    pub fn name_mapping(&self) -> Result<Option<NameMapping>, Error> {
        todo!("me")
    }

    /// Returns the default sort order, which is empty if the table is unsorted.
    pub fn sort_order(&self, schema: &Schema) -> Result<Vec<SortField>, Error> {
        todo!("me")
    }

    /// Returns how to compute each value of the default spec. A term is `None` if it is `void`.
    pub fn partition_terms(&self, schema: &Schema) -> Result<Vec<Option<Term>>, Error> {
        todo!("me")
    }

    /// Returns the options for new data files. In format version 3, their schema is the current
    /// one followed by the row lineage columns. `sort_ids` are columns that need bounds.
    pub fn write_options(&self, sort_ids: &[i32]) -> Result<WriteOptions, Error> {
        todo!("me")
    }

    /// Returns where the table puts new data files. Fails if it uses a location provider of its own.
    pub fn data_paths(&self) -> Result<DataPaths, Error> {
        todo!("me")
    }

    /// Parses a table property that is a positive whole number.
    pub fn number_property(&self, name: &str) -> Result<Option<u64>, Error> {
        todo!("me")
    }
}

pub struct DataPaths {
    /// Every new data file is inside this directory.
    pub directory: Location,
}

impl DataPaths {
    /// Returns the location for a file of the default spec.
    pub fn location(&self, partition: &Partition, file_name: &str) -> Location {
        todo!("me")
    }
}
