//! Describes a Delta table for the inventory, without reading its files.

use serde_json::json;

use super::bounds::BoundedColumns;
use crate::delta::schema::Schema;
use crate::delta::table::DeltaTable;
use crate::inventory::Unit;

/// Fills in the table's own unit.
pub fn describe(table: &DeltaTable, unit: Unit) -> Unit {
    let metadata = &table.snapshot.metadata;
    Unit {
        location: Some(table.root.to_string()),
        table_type: Some("Delta".to_owned()),
        table_uuid: Some(metadata.id.clone()),
        version: Some(table.snapshot.version.to_string()),
        last_modified_time: Some(table.updated_ms()),
        owner: metadata.configuration.get("owner").cloned(),
        partition_keys: Some(json!(metadata.partition_columns).to_string()),
        schema: metadata.schema_string().map(str::to_owned),
        ..unit
    }
}

/// Returns the columns for which the table's properties allow bounds.
pub fn bounded_columns(table: &DeltaTable, schema: &Schema) -> BoundedColumns {
    let partition_columns = &table.snapshot.metadata.partition_columns;
    let is_data = |name: &&str| {
        !partition_columns
            .iter()
            .any(|other| other.eq_ignore_ascii_case(name))
    };
    let names: Vec<&str> = schema
        .column_names
        .iter()
        .map(String::as_str)
        .filter(is_data)
        .collect();
    let property = |key: &str| {
        let mut properties = table.properties().iter();
        let (_, value) = properties.find(|(name, _)| name.eq_ignore_ascii_case(key))?;
        Some(value)
    };
    BoundedColumns::of_delta(&names, property)
}
