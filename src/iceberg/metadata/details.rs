//! The parts of `metadata.json` that are decoded on demand.
//!
//! Definitions stay JSON values. A replica must receive them unchanged, and a type or a transform
//! that we do not know must not make the table unreadable.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::TableMetadata;
use crate::iceberg::FormatError;

/// A table's schemas, its partition specs or its sort orders.
pub struct Definitions {
    pub by_id: BTreeMap<i64, Value>,
    /// The id of the definition that writers use.
    pub current_id: i64,
}

/// A table's metadata, together with the parts that loading it has skipped.
pub struct MetadataDetails<'a> {
    pub metadata: &'a TableMetadata,
    pub schemas: Definitions,
    pub partition_specs: Definitions,
    pub sort_orders: Definitions,
    pub last_column_id: i64,
    pub last_sequence_number: i64,
    fields: RawFields<'a>,
}

/// The top-level fields of the file, not yet decoded.
struct RawFields<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> RawFields<'a> {
    /// An absent field counts as null.
    fn text(&self, name: &str) -> &'a str {
        self.0.get(name).copied().map_or("null", RawValue::get)
    }

    fn value(&self, name: &str) -> Result<Value, FormatError> {
        Ok(serde_json::from_str(self.text(name))?)
    }

    /// Format version 1 may omit any of these ids and counters, and they are then 0.
    fn integer(&self, name: &str) -> Result<i64, FormatError> {
        Ok(self.value(name)?.as_i64().unwrap_or(0))
    }

    fn list_by_id(&self, list: &str, id: &str) -> Result<BTreeMap<i64, Value>, FormatError> {
        let mut by_id = BTreeMap::new();
        if let Value::Array(items) = self.value(list)? {
            for item in items {
                by_id.insert(item[id].as_i64().unwrap_or(0), item);
            }
        }
        Ok(by_id)
    }

    /// Format version 1 may have a single schema instead of a list.
    fn schemas(&self) -> Result<Definitions, FormatError> {
        let mut by_id = self.list_by_id("schemas", "schema-id")?;
        if by_id.is_empty() {
            by_id.insert(0, self.value("schema")?);
        }
        let current_id = self.integer("current-schema-id")?;
        Ok(Definitions { by_id, current_id })
    }

    /// Format version 1 may have the fields of a single spec instead of a list.
    fn partition_specs(&self) -> Result<Definitions, FormatError> {
        let mut by_id = self.list_by_id("partition-specs", "spec-id")?;
        if by_id.is_empty() {
            let fields = self.value("partition-spec")?;
            by_id.insert(0, json!({"fields": fields}));
        }
        let current_id = self.integer("default-spec-id")?;
        Ok(Definitions { by_id, current_id })
    }

    /// A table that lists no sort order is unsorted.
    fn sort_orders(&self) -> Result<Definitions, FormatError> {
        let mut by_id = self.list_by_id("sort-orders", "order-id")?;
        if by_id.is_empty() {
            by_id.insert(0, json!({"fields": []}));
        }
        let current_id = self.integer("default-sort-order-id")?;
        Ok(Definitions { by_id, current_id })
    }
}

impl TableMetadata {
    /// Decodes the remaining parts. `json` must be the text that this metadata was parsed from.
    pub fn details<'a>(&'a self, json: &'a [u8]) -> Result<MetadataDetails<'a>, FormatError> {
        let fields = RawFields(serde_json::from_slice(json)?);
        Ok(MetadataDetails {
            metadata: self,
            schemas: fields.schemas()?,
            partition_specs: fields.partition_specs()?,
            sort_orders: fields.sort_orders()?,
            last_column_id: fields.integer("last-column-id")?,
            last_sequence_number: fields.integer("last-sequence-number")?,
            fields,
        })
    }
}

impl<'a> MetadataDetails<'a> {
    /// Returns the current schema. If `current-schema-id` names none of the listed schemas, that is
    /// the `schema` field of format version 1.
    pub fn current_schema(&self) -> Result<Option<Value>, FormatError> {
        let id = self.fields.value("current-schema-id")?;
        let mut schemas = self.schemas.by_id.values();
        let schema = match schemas.find(|schema| schema["schema-id"] == id) {
            Some(schema) => schema.clone(),
            None => self.fields.value("schema")?,
        };
        if schema.is_null() {
            return Ok(None);
        }
        Ok(Some(schema))
    }

    /// Returns the JSON text of each snapshot, by its id. The text is not decoded, because the
    /// summaries are most of a large file and take five times as much memory as JSON values.
    pub fn snapshots_as_written(&self) -> Result<BTreeMap<i64, &'a RawValue>, FormatError> {
        let texts: Option<Vec<&RawValue>> = serde_json::from_str(self.fields.text("snapshots"))?;
        let ids = self
            .metadata
            .snapshots
            .iter()
            .map(|snapshot| snapshot.snapshot_id);
        Ok(ids.zip(texts.unwrap_or_default()).collect())
    }

    /// Returns the entries of `statistics` or of `partition-statistics`, by their snapshot ids.
    pub fn statistics_as_written(&self, list: &str) -> Result<BTreeMap<i64, Value>, FormatError> {
        self.fields.list_by_id(list, "snapshot-id")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_file_has_one_definition_of_each_kind() {
        let schema = json!({"fields": [{"id": 1, "name": "x", "type": "a type of the future"}]});
        let spec = json!([{"name": "x", "source-id": 1, "transform": "identity"}]);
        let json = json!({
            "format-version": 1, "location": "/t", "last-updated-ms": 1,
            "schema": schema, "partition-spec": spec,
        })
        .to_string();
        let metadata = TableMetadata::parse(json.as_bytes()).unwrap();
        let details = metadata.details(json.as_bytes()).unwrap();
        assert_eq!(details.current_schema(), Ok(Some(schema)));
        assert_eq!(details.partition_specs.by_id[&0]["fields"], spec);
        assert_eq!(details.sort_orders.by_id[&0], json!({"fields": []}));
        assert!(details.snapshots_as_written().unwrap().is_empty());
    }
}
