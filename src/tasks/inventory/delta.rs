//! The latest version of a Delta table.

use std::collections::BTreeMap;

use async_trait::async_trait;
use chrono::{DateTime, NaiveDateTime};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::bounds::BoundedColumns;
use super::gathered::{Content, File, Gatherer, Part};
use super::scalar::{Kind, MICROS, Scalar};
use super::statistics::{self, ColumnStatistics};
use super::subject::{ColumnNames, Subject};
use crate::common::Error;
use crate::common::location::Location;
use crate::common::progress::Progress;
use crate::delta::snapshot::Snapshot;
use crate::delta::{Action, Detail, FileAction, damaged};
use crate::inventory::Unit;
use crate::storage::Stores;

/// A leaf of the schema. Lists and maps count as leaves.
struct Column {
    name: String,
    /// What files and statistics call it, level by level.
    physical: Vec<String>,
    kind: String,
}

pub struct DeltaSubject {
    snapshot: Snapshot,
    /// By their physical paths.
    columns: BTreeMap<Vec<String>, Column>,
    bounded: BoundedColumns,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stats<'a> {
    #[serde(borrow)]
    min_values: Option<&'a RawValue>,
    max_values: Option<&'a RawValue>,
    null_count: Option<&'a RawValue>,
}

fn leaves(of: &Json, is_mapped: bool) -> Vec<Column> {
    let field = |field: &Json| {
        let name = field["name"].as_str().unwrap_or_default();
        let physical = field["metadata"]["delta.columnMapping.physicalName"]
            .as_str()
            .filter(|_| is_mapped);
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
        leaves(&field["type"], is_mapped)
            .into_iter()
            .map(nest)
            .collect()
    };
    of["fields"]
        .as_array()
        .into_iter()
        .flatten()
        .flat_map(field)
        .collect()
}

impl Column {
    /// Writers differ in a time's zone and digits, and such texts would not compare.
    fn bound(&self, raw: &RawValue) -> Option<Scalar> {
        let value: Scalar = serde_json::from_str::<Option<_>>(raw.get()).ok()??;
        let is_utc = self.kind == "timestamp";
        if !is_utc && self.kind != "timestamp_ntz" {
            return Some(value);
        }
        let text = value.text()?.replace(' ', "T");
        let time = DateTime::parse_from_rfc3339(&text).map(|time| time.naive_utc());
        let time = time.or_else(|_| text.parse::<NaiveDateTime>()).ok()?;
        Kind::Timestamp {
            parts: MICROS,
            is_utc,
        }
        .of_integer(time.and_utc().timestamp_micros())
    }

    /// The log has each as a string, and an empty one is null.
    fn partition_value(&self, text: &str) -> Option<Scalar> {
        let is_bare = matches!(
            self.kind.as_str(),
            "byte" | "short" | "integer" | "long" | "float" | "double" | "boolean"
        ) || self.kind.starts_with("decimal");
        let bare = serde_json::from_str(text)
            .ok()
            .filter(|_| is_bare)
            .flatten();
        bare.or_else(|| Scalar::of(text))
            .filter(|_| !text.is_empty())
    }
}

impl DeltaSubject {
    pub async fn load(stores: &Stores, root: &Location, with_bounds: bool) -> Result<Self, Error> {
        let snapshot = Snapshot::load_to_read(stores, root).await?;
        let metadata = &snapshot.head.metadata;
        let schema = serde_json::from_str(metadata.schema_string().unwrap_or_default()).map_err(
            |error| {
                damaged(
                    &snapshot.log.folder,
                    format!("its schemaString is not JSON ({error})"),
                )
            },
        )?;
        let mode = metadata.configuration.get("delta.columnMapping.mode");
        let columns = leaves(
            &schema,
            mode.is_some_and(|mode| !mode.eq_ignore_ascii_case("none")),
        );
        let mut bounded = BoundedColumns::default();
        if with_bounds {
            let is_data = |name: &&str| {
                !metadata
                    .partition_columns
                    .iter()
                    .any(|other| other.eq_ignore_ascii_case(name))
            };
            let names: Vec<&str> = columns
                .iter()
                .map(|column| column.name.as_str())
                .filter(is_data)
                .collect();
            let property = |key: &str| {
                metadata
                    .configuration
                    .iter()
                    .find(|(name, _)| name.eq_ignore_ascii_case(key))
                    .map(|(_, value)| value)
            };
            bounded = BoundedColumns::of_delta(&names, property);
        }
        let columns = columns
            .into_iter()
            .map(|column| (column.physical.clone(), column))
            .collect();
        Ok(Self {
            snapshot,
            columns,
            bounded,
        })
    }

    /// Visits the leaves of one kind of statistic, which is nested as the schema is.
    fn walk<'s>(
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
                    self.walk(inner, path, visit);
                    path.pop();
                }
            }
            _ => {}
        }
    }

    /// Statistics are optional, so those that cannot be read are only unknown.
    fn statistics(&self, add: &FileAction) -> Option<String> {
        let stats: Stats<'_> = serde_json::from_str(add.stats.as_deref()?).ok()?;
        let mut columns: BTreeMap<&str, ColumnStatistics> = BTreeMap::new();
        let mut take = |values: Option<&RawValue>,
                        set: fn(&mut ColumnStatistics, &Column, &RawValue)| {
            let Some(values) = values else { return };
            self.walk(values, &mut Vec::new(), &mut |column, raw| {
                set(columns.entry(&column.name).or_default(), column, raw)
            });
        };
        take(stats.min_values, |known, column, raw| {
            known.min = column.bound(raw)
        });
        take(stats.max_values, |known, column, raw| {
            known.max = column.bound(raw)
        });
        take(stats.null_count, |known, _, raw| {
            known.null_count = raw.get().parse().ok()
        });
        for (_, known) in columns
            .iter_mut()
            .filter(|(name, _)| !self.bounded.contains(name))
        {
            known.min = None;
            known.max = None;
        }
        statistics::to_json(columns.iter().map(|(name, known)| (*name, known)))
    }

    fn partition_columns(&self) -> Result<Vec<&Column>, Error> {
        let find = |name: &String| {
            let missing = || {
                damaged(
                    &self.snapshot.log.folder,
                    format!("its schema lacks the partition column {name:?}"),
                )
            };
            let is_named = |column: &&Column| {
                column.physical.len() == 1 && column.name.to_lowercase() == name.to_lowercase()
            };
            self.columns.values().find(is_named).ok_or_else(missing)
        };
        self.snapshot
            .head
            .metadata
            .partition_columns
            .iter()
            .map(find)
            .collect()
    }

    fn file(&self, add: &FileAction) -> Result<File, Error> {
        Ok(File {
            path: add.data_file(&self.snapshot.root)?.location.to_string(),
            offset: None,
            content: Content::Data,
            format: "parquet".to_owned(),
            size_bytes: add.size,
            row_count: add.num_records(),
            deleted_row_count: add.deleted_rows(),
            modified: add.modification_time(),
            statistics: self.statistics(add),
        })
    }
}

#[async_trait]
impl Subject for DeltaSubject {
    fn describe(&self, unit: Unit) -> Unit {
        let (head, metadata) = (&self.snapshot.head, &self.snapshot.head.metadata);
        Unit {
            location: Some(self.snapshot.root.to_string()),
            table_type: Some("Delta".to_owned()),
            table_uuid: Some(metadata.id.clone()),
            version: Some(head.version.to_string()),
            last_modified_time: Some(self.snapshot.updated_ms()),
            owner: metadata.configuration.get("owner").cloned(),
            partition_keys: Some(json!(metadata.partition_columns).to_string()),
            schema: metadata.schema_string().map(str::to_owned),
            ..unit
        }
    }

    fn column_names(&self) -> ColumnNames {
        ColumnNames::ByPath(
            self.columns
                .iter()
                .map(|(path, column)| (path.clone(), column.name.clone()))
                .collect(),
        )
    }

    fn bounded_columns(&self) -> &BoundedColumns {
        &self.bounded
    }

    async fn gather(
        &self,
        stores: &Stores,
        _progress: &Progress,
        gatherer: &Gatherer,
    ) -> Result<(), Error> {
        let partition_columns = self.partition_columns()?;
        let visit = |action: Action| {
            let Some(add) = action.add else { return Ok(()) };
            let parts = partition_columns.iter().map(|column| {
                let text = add.partition_value(&column.physical[0]);
                (
                    column.name.as_str(),
                    text.and_then(|text| column.partition_value(text)),
                )
            });
            gatherer.add(&parts.collect::<Vec<Part<'_>>>(), &self.file(&add)?)
        };
        self.snapshot.replay(stores, Detail::Whole, visit).await
    }
}
