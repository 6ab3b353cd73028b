//! How a table lays out its data: its typed schemas, partition specs, sort order and write
//! properties.

mod data_paths;
mod properties;
mod specs;
#[cfg(test)]
mod tests;
mod types;
mod write_options;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;

pub use self::data_paths::DataPaths;
use self::properties::TableProperties;
pub use self::specs::{PartitionField, PartitionSpec};
use super::FormatError;
use super::table::IcebergTable;
use super::version::Version;
use crate::common::{Error, ErrorKind};
use crate::data::schema::{NameMapping, Schema};
use crate::data::sort::SortField;
use crate::data::transform::Term;
use crate::data::write::WriteOptions;

const NAME_MAPPING: &str = "schema.name-mapping.default";

/// The parts of one version of `metadata.json` that writing files and snapshots needs.
///
/// A type or a transform that we do not know is an error only where it is used, so that it does not
/// prevent a rewrite of the manifests.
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
    sort_order_json: Json,
    /// The current schema, followed by all schemas from the newest to the oldest.
    schemas: Vec<Json>,
    table: IcebergTable,
}

impl Layout {
    pub fn new(version: &Version) -> Result<Self, Error> {
        let in_file = |error: FormatError| error.in_file(&version.table.metadata_location);
        let id = |id: i64| i32::try_from(id).map_err(|error| in_file(FormatError::damaged(error)));
        let mut details = version.details()?;
        let schema_json = details
            .current_schema()
            .map_err(in_file)?
            .ok_or_else(|| in_file(FormatError::damaged("it has no current schema")))?;
        let mut schemas = vec![schema_json.clone()];
        schemas.extend(details.schemas.by_id.into_values().rev());

        let mut specs = BTreeMap::new();
        for (spec_id, spec) in &details.partition_specs.by_id {
            let spec = PartitionSpec::parse(&spec["fields"], &schemas).map_err(in_file)?;
            specs.insert(id(*spec_id)?, spec);
        }
        let sort_order_id = details.sort_orders.current_id;
        let sort_order_json = details.sort_orders.by_id.remove(&sort_order_id);
        Ok(Self {
            format_version: version.table.metadata.format_version,
            last_sequence_number: details.last_sequence_number,
            last_column_id: id(details.last_column_id)?,
            schema_id: id(details.schemas.current_id)?,
            schema_json,
            specs,
            default_spec_id: id(details.partition_specs.current_id)?,
            sort_order_id: id(sort_order_id)?,
            sort_order_json: sort_order_json.unwrap_or_default(),
            schemas,
            table: version.table.clone(),
        })
    }

    fn in_file(&self, error: FormatError) -> Error {
        error.in_file(&self.table.metadata_location)
    }

    fn properties(&self) -> TableProperties<'_> {
        TableProperties(&self.table.metadata.properties)
    }

    pub fn spec(&self, id: i32) -> Result<&PartitionSpec, Error> {
        self.specs.get(&id).ok_or_else(|| {
            let problem = format!("it lacks the partition spec {id}");
            self.in_file(FormatError::damaged(problem))
        })
    }

    /// Returns the current schema. Fails if it has a type that we do not know.
    pub fn schema(&self) -> Result<Schema, Error> {
        types::parse_schema(&self.schema_json).map_err(|error| self.in_file(error))
    }

    /// Returns a schema with only these fields and their parent structs. A field that has been
    /// dropped has the type that it last had. Returns `None` if no schema has one of the fields.
    pub fn key_schema(&self, ids: &[i32]) -> Result<Option<Schema>, Error> {
        types::select_columns(&self.schemas, ids).map_err(|error| self.in_file(error))
    }

    pub fn name_mapping(&self) -> Result<Option<NameMapping>, Error> {
        let Some(text) = self.properties().get(NAME_MAPPING) else {
            return Ok(None);
        };
        let mapping = types::parse_name_mapping(text).map_err(|error| {
            let message = format!("The table property {NAME_MAPPING} is not a name mapping.");
            Error::new(ErrorKind::UnsupportedTable, message)
                .with_source(error)
                .with_hint("Correct the property with the table's engine.")
        })?;
        Ok(Some(mapping))
    }

    /// Returns the default sort order, which is empty if the table is unsorted.
    pub fn sort_order(&self, schema: &Schema) -> Result<Vec<SortField>, Error> {
        let fields =
            Option::<Vec<specs::SortFieldJson>>::deserialize(&self.sort_order_json["fields"])
                .map_err(|error| self.in_file(error.into()))?;
        let mut order = Vec::new();
        for field in fields.unwrap_or_default() {
            order.push(field.bind(schema).map_err(|error| self.in_file(error))?);
        }
        Ok(order)
    }

    /// Returns how to compute each value of the default spec. A term is `None` if it is `void`.
    pub fn partition_terms(&self, schema: &Schema) -> Result<Vec<Option<Term>>, Error> {
        let fields = self.spec(self.default_spec_id)?.fields.iter();
        fields
            .map(|field| field.bind(schema).map_err(|error| self.in_file(error)))
            .collect()
    }

    /// Returns the options for new data files. In format version 3, their schema is the current
    /// one followed by the row lineage columns. `sort_ids` are columns that need bounds.
    pub fn write_options(&self, sort_ids: &[i32]) -> Result<WriteOptions, Error> {
        write_options::from_properties(
            self.properties(),
            self.schema()?,
            self.format_version,
            sort_ids,
        )
    }

    /// Returns where the table puts new data files. Fails if it has a location provider of its own.
    pub fn data_paths(&self) -> Result<DataPaths, Error> {
        DataPaths::new(&self.table, self.spec(self.default_spec_id)?)
    }

    /// Parses a table property that is a positive whole number.
    pub fn number_property(&self, name: &str) -> Result<Option<u64>, Error> {
        self.properties().positive(name)
    }
}
