//! A table's columns and partition fields, whatever its format.

use std::sync::Arc;

use super::Table;
use crate::common::Error;
use crate::storage::Stores;
use crate::{delta, iceberg};

#[derive(Clone)]
pub enum Schema {
    Iceberg(Arc<iceberg::schema::Schema>),
    Delta(Arc<delta::schema::Schema>),
}

impl Table {
    /// Decodes the schema. For an Iceberg table, the first call reads the metadata file again.
    pub async fn schema(&self, stores: &Stores) -> Result<Schema, Error> {
        Ok(match self {
            Self::Iceberg(table) => Schema::Iceberg(table.schema(stores).await?),
            Self::Delta(table) => Schema::Delta(Arc::new(table.schema()?)),
        })
    }
}

impl Schema {
    /// Returns the names for the values in [`DataFile::partition`](super::DataFile::partition).
    pub fn partition_field_names(&self, spec_id: i64) -> Vec<&str> {
        match self {
            Self::Iceberg(schema) => {
                let fields = schema.specs.get(&spec_id).into_iter().flatten();
                fields.map(|field| field.name.as_str()).collect()
            }
            Self::Delta(schema) => schema.partition_column_names(),
        }
    }

    /// Returns the table's current name for a column of a data file, given the column's field id
    /// and path in that file. Returns `None` for a column that the table does not have.
    pub fn column_name(&self, field_id: Option<i64>, path: &[String]) -> Option<String> {
        match (self, field_id) {
            (Self::Iceberg(schema), Some(id)) => Some(schema.columns.get(&id)?.name.clone()),
            (Self::Iceberg(_), None) => Some(path.join(".")),
            // A list or a map is one leaf of a Delta schema, but has further levels in a data file.
            (Self::Delta(schema), _) => (1..=path.len()).find_map(|depth| {
                let (leaf, inner) = path.split_at(depth);
                let mut levels = vec![schema.column_name(leaf)?];
                levels.extend(inner.iter().map(String::as_str));
                Some(levels.join("."))
            }),
        }
    }
}
