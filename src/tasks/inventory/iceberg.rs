//! Describes an Iceberg table for the inventory, without reading its files.

use serde_json::json;

use super::bounds::BoundedColumns;
use crate::iceberg::schema::Schema;
use crate::iceberg::table::IcebergTable;
use crate::inventory::Unit;

/// Fills in the table's own unit.
pub fn describe(table: &IcebergTable, schema: &Schema, unit: Unit) -> Unit {
    let metadata = &table.metadata;
    let current = metadata.current_snapshot();
    let fields = schema
        .specs
        .get(&schema.default_spec_id)
        .into_iter()
        .flatten();
    let partition_keys: Vec<&String> = fields.map(|field| &field.name).collect();
    Unit {
        location: Some(metadata.location.clone()),
        table_type: Some("Iceberg".to_owned()),
        table_uuid: metadata.table_uuid.clone(),
        version: current.map(|snapshot| snapshot.snapshot_id.to_string()),
        last_modified_time: current.map_or(Some(metadata.last_updated_ms), |snapshot| {
            snapshot.timestamp_ms
        }),
        owner: metadata.properties.get("owner").cloned(),
        partition_keys: Some(json!(partition_keys).to_string()),
        schema: schema.json.as_ref().map(ToString::to_string),
        ..unit
    }
}

/// Returns the columns for which the table's properties allow bounds.
pub fn bounded_columns(table: &IcebergTable, schema: &Schema) -> BoundedColumns {
    BoundedColumns::of_iceberg(&schema.leaves(), |key| table.metadata.properties.get(key))
}
