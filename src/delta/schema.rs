//! The columns of a Delta table, and the partition values and statistics that refer to them.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, NaiveDateTime};
use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::table::DeltaTable;
use super::{FileAction, damaged};
use crate::common::Error;
use crate::common::column_metrics::ColumnMetrics;
use crate::common::scalar::{MICROS, Scalar, ValueType};

/// A leaf of the schema. Lists and maps count as leaves.
#[derive(Clone)]
struct Column {
    name: String,
    /// The column's path in data files and statistics, which differs under column mapping.
    physical: Vec<String>,
    kind: String,
}

pub struct Schema {
    /// The full name of each leaf column, in the order of the schema.
    pub column_names: Vec<String>,
    /// The leaf columns, by their physical paths.
    columns: BTreeMap<Vec<String>, Column>,
    partition_columns: Vec<Column>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stats<'a> {
    #[serde(borrow)]
    min_values: Option<&'a RawValue>,
    max_values: Option<&'a RawValue>,
    null_count: Option<&'a RawValue>,
}

fn leaf_columns(struct_type: &Json, uses_column_mapping: bool) -> Vec<Column> {
    let field = |field: &Json| {
        let name = field["name"].as_str().unwrap_or_default();
        let physical = field["metadata"]["delta.columnMapping.physicalName"]
            .as_str()
            .filter(|_| uses_column_mapping);
        let physical = vec![physical.unwrap_or(name).to_owned()];
        if field["type"]["type"] != "struct" {
            return vec![Column {
                name: name.to_owned(),
                physical,
                kind: field["type"].as_str().unwrap_or_default().into(),
            }];
        }
        let nest = |leaf: Column| Column {
            name: format!("{name}.{}", leaf.name),
            physical: [physical.clone(), leaf.physical].concat(),
            ..leaf
        };
        leaf_columns(&field["type"], uses_column_mapping)
            .into_iter()
            .map(nest)
            .collect()
    };
    struct_type["fields"]
        .as_array()
        .into_iter()
        .flatten()
        .flat_map(field)
        .collect()
}

impl Column {
    /// Parses a lower or an upper bound. Timestamps are normalised, because writers differ in their
    /// time zones and precision, and such texts could not be compared.
    fn bound(&self, raw: &RawValue) -> Option<Scalar> {
        let value: Scalar = serde_json::from_str::<Option<_>>(raw.get()).ok()??;
        let is_utc = self.kind == "timestamp";
        if !is_utc && self.kind != "timestamp_ntz" {
            return Some(value);
        }
        let text = value.text()?.replace(' ', "T");
        let time = DateTime::parse_from_rfc3339(&text).map(|time| time.naive_utc());
        let time = time.or_else(|_| text.parse::<NaiveDateTime>()).ok()?;
        ValueType::Timestamp {
            parts: MICROS,
            is_utc,
        }
        .decode_integer(time.and_utc().timestamp_micros())
    }

    /// Parses a partition value. The log stores each as a string, and an empty string means null.
    fn partition_value(&self, text: &str) -> Option<Scalar> {
        let is_json_literal = matches!(
            self.kind.as_str(),
            "byte" | "short" | "integer" | "long" | "float" | "double" | "boolean"
        ) || self.kind.starts_with("decimal");
        let literal = serde_json::from_str(text)
            .ok()
            .filter(|_| is_json_literal)
            .flatten();
        literal
            .or_else(|| Scalar::from_value(text))
            .filter(|_| !text.is_empty())
    }
}

impl DeltaTable {
    /// Decodes the table's `schemaString`.
    pub fn schema(&self) -> Result<Schema, Error> {
        let metadata = &self.snapshot.metadata;
        let log = &self.log.folder;
        let json = serde_json::from_str(metadata.schema_string().unwrap_or_default())
            .map_err(|error| damaged(log, format!("its schemaString is not JSON ({error})")))?;
        let mode = metadata.configuration.get("delta.columnMapping.mode");
        let uses_column_mapping = mode.is_some_and(|mode| !mode.eq_ignore_ascii_case("none"));

        let mut column_names = Vec::new();
        let mut columns = BTreeMap::new();
        for column in leaf_columns(&json, uses_column_mapping) {
            column_names.push(column.name.clone());
            columns.insert(column.physical.clone(), column);
        }
        let mut partition_columns = Vec::new();
        for name in &metadata.partition_columns {
            let is_named = |column: &&Column| {
                column.physical.len() == 1 && column.name.to_lowercase() == name.to_lowercase()
            };
            let column = columns.values().find(is_named).ok_or_else(|| {
                damaged(
                    log,
                    format!("its schema lacks the partition column {name:?}"),
                )
            })?;
            partition_columns.push(column.clone());
        }
        Ok(Schema {
            column_names,
            columns,
            partition_columns,
        })
    }
}

impl Schema {
    /// Returns the full name of the leaf column that data files store under this path.
    pub fn column_name(&self, physical_path: &[String]) -> Option<&str> {
        Some(&self.columns.get(physical_path)?.name)
    }

    pub fn partition_column_names(&self) -> Vec<&str> {
        let columns = self.partition_columns.iter();
        columns.map(|column| column.name.as_str()).collect()
    }

    /// Returns the file's value for each partition column.
    pub fn partition_values(&self, add: &FileAction) -> Vec<Option<Scalar>> {
        let value =
            |column: &Column| column.partition_value(add.partition_value(&column.physical[0])?);
        self.partition_columns.iter().map(value).collect()
    }

    /// Decodes the file's statistics. They are optional, so any that cannot be read are left out.
    pub fn column_metrics(
        &self,
        add: &FileAction,
        columns_with_bounds: &BTreeSet<String>,
    ) -> Vec<(&str, ColumnMetrics)> {
        let json = add.stats.as_deref().unwrap_or_default();
        let Ok(stats) = serde_json::from_str::<Stats<'_>>(json) else {
            return Vec::new();
        };
        let bound = |column: &Column, raw: &RawValue| {
            if columns_with_bounds.contains(&column.name) {
                column.bound(raw)
            } else {
                None
            }
        };
        let mut columns: BTreeMap<&str, ColumnMetrics> = BTreeMap::new();
        if let Some(values) = stats.min_values {
            self.visit_leaves(values, &mut Vec::new(), &mut |column, raw| {
                columns.entry(&column.name).or_default().lower_bound = bound(column, raw);
            });
        }
        if let Some(values) = stats.max_values {
            self.visit_leaves(values, &mut Vec::new(), &mut |column, raw| {
                columns.entry(&column.name).or_default().upper_bound = bound(column, raw);
            });
        }
        if let Some(values) = stats.null_count {
            self.visit_leaves(values, &mut Vec::new(), &mut |column, raw| {
                columns.entry(&column.name).or_default().null_count = raw.get().parse().ok();
            });
        }
        columns.into_iter().collect()
    }

    /// Visits the leaf columns of one statistic, such as `minValues`, which is nested like the
    /// schema.
    fn visit_leaves<'s>(
        &'s self,
        raw: &RawValue,
        path: &mut Vec<String>,
        visit: &mut dyn FnMut(&'s Column, &RawValue),
    ) {
        match self.columns.range::<Vec<String>, _>(&*path..).next() {
            Some((leaf, column)) if leaf == path => visit(column, raw),
            Some((leaf, _)) if leaf.starts_with(path) => {
                for (name, inner) in serde_json::from_str::<BTreeMap<String, &RawValue>>(raw.get())
                    .unwrap_or_default()
                {
                    path.push(name);
                    self.visit_leaves(inner, path, visit);
                    path.pop();
                }
            }
            _ => {}
        }
    }
}
