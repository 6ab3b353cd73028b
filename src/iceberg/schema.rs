//! The columns and partition specs of an Iceberg table, as needed to decode its manifests.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::FormatError;
use super::metadata::MetadataDetails;
use crate::common::scalar::{MICROS, NANOS, ValueType};

/// Format version 1 may omit the ids of partition fields, which are then numbered from this value.
const FIRST_PARTITION_FIELD_ID: i64 = 1000;

pub struct Column {
    pub name: String,
    /// It is `None` for a type whose bounds are not scalar values, such as a geometry.
    pub kind: Option<ValueType>,
}

pub struct PartitionField {
    pub id: i64,
    pub name: String,
    pub kind: ValueType,
}

pub struct Schema {
    /// The current schema, as the metadata file has it.
    pub json: Option<Json>,
    /// The leaf columns of the current schema, by field id.
    pub columns: HashMap<i64, Column>,
    /// The fields of every partition spec, by spec id.
    pub specs: HashMap<i64, Vec<PartitionField>>,
    pub default_spec_id: i64,
}

fn parse_primitive_type(name: &str) -> Option<ValueType> {
    Some(match name {
        "boolean" => ValueType::Boolean,
        "int" | "long" => ValueType::Integer,
        "float" | "double" => ValueType::Float,
        "date" => ValueType::Date,
        "time" => ValueType::Time(MICROS),
        "timestamp" | "timestamptz" => ValueType::Timestamp {
            parts: MICROS,
            is_utc: name.contains("tz"),
        },
        "timestamp_ns" | "timestamptz_ns" => ValueType::Timestamp {
            parts: NANOS,
            is_utc: name.contains("tz"),
        },
        "string" => ValueType::Text,
        "uuid" => ValueType::Uuid,
        _ if name == "binary" || name.starts_with("fixed") => ValueType::Binary,
        _ => {
            let (_precision, scale) = name
                .strip_prefix("decimal(")?
                .strip_suffix(')')?
                .split_once(',')?;
            ValueType::Decimal {
                scale: scale.trim().parse().ok()?,
            }
        }
    })
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

/// Adds the primitive columns that are nested in a struct, list or map type, under dotted names.
fn add_leaf_columns(parent: &Json, prefix: &str, columns: &mut HashMap<i64, Column>) {
    let struct_fields = items(&parent["fields"])
        .map(|field| (field["name"].as_str(), &field["id"], &field["type"]));
    let list_and_map_fields = [
        ("element", "element-id"),
        ("key", "key-id"),
        ("value", "value-id"),
    ]
    .map(|(name, id)| (Some(name), &parent[id], &parent[name]));
    for (name, id, field_type) in struct_fields.chain(list_and_map_fields) {
        let (Some(name), Some(id)) = (name, id.as_i64()) else {
            continue;
        };
        match field_type.as_str() {
            Some(primitive) => {
                let column = Column {
                    name: format!("{prefix}{name}"),
                    kind: parse_primitive_type(primitive),
                };
                columns.insert(id, column);
            }
            None => add_leaf_columns(field_type, &format!("{prefix}{name}."), columns),
        }
    }
}

/// Parses the fields of a partition spec. Fields with the `void` transform are left out, because
/// that is how format version 1 drops a field.
fn partition_fields(fields: &Json, sources: &HashMap<i64, Column>) -> Vec<PartitionField> {
    let field = |(field, default_id): (&Json, i64)| {
        let source = || sources.get(&field["source-id"].as_i64()?)?.kind;
        let kind = match field["transform"].as_str()?.split('[').next()? {
            "void" => return None,
            "identity" | "truncate" => source().unwrap_or(ValueType::Binary),
            "year" => ValueType::Year,
            "month" => ValueType::Month,
            "day" => ValueType::Date,
            "hour" => ValueType::Hour,
            // This covers `bucket` and unknown transforms. `Binary` shows an integer as an integer.
            _ => ValueType::Binary,
        };
        Some(PartitionField {
            id: field["field-id"].as_i64().unwrap_or(default_id),
            name: field["name"].as_str()?.into(),
            kind,
        })
    };
    items(fields)
        .zip(FIRST_PARTITION_FIELD_ID..)
        .filter_map(field)
        .collect()
}

impl Schema {
    pub fn new(details: &MetadataDetails<'_>) -> Result<Self, FormatError> {
        let json = details.current_schema()?;
        let mut columns = HashMap::new();
        if let Some(current) = &json {
            add_leaf_columns(current, "", &mut columns);
        }
        // The source column of an old spec may have been dropped since, so every schema is
        // searched.
        let mut sources = HashMap::new();
        for schema in details.schemas.by_id.values().chain(&json) {
            add_leaf_columns(schema, "", &mut sources);
        }
        let mut specs = HashMap::new();
        for (id, spec) in &details.partition_specs.by_id {
            specs.insert(*id, partition_fields(&spec["fields"], &sources));
        }
        Ok(Self {
            json,
            columns,
            specs,
            default_spec_id: details.partition_specs.current_id,
        })
    }

    /// Returns the name of each leaf column of the current schema, with the position of its
    /// top-level field.
    pub fn leaves(&self) -> Vec<(String, usize)> {
        let mut leaves = Vec::new();
        for (position, field) in self
            .json
            .iter()
            .flat_map(|schema| items(&schema["fields"]))
            .enumerate()
        {
            let mut columns = HashMap::new();
            add_leaf_columns(&serde_json::json!({"fields": [field]}), "", &mut columns);
            leaves.extend(columns.into_values().map(|column| (column.name, position)));
        }
        leaves
    }
}
