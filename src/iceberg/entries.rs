//! Decodes the live entries of a manifest in full, with their partitions and column metrics.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::FormatError;
use super::avro::{self, Value};
use super::field_ids::data_file;
use super::field_ids::manifest_entry::{DATA_FILE, SNAPSHOT_ID, STATUS};
use super::manifest::{self, ManifestFile, content, integer, text};
use super::schema::Schema;
use crate::common::column_metrics::{ColumnMetrics, Projection};
use crate::common::limits;
use crate::common::scalar::{Scalar, ValueType};

/// The fields that are read from every entry.
const ENTRY_FIELDS: [&[i64]; 9] = [
    &[STATUS],
    &[SNAPSHOT_ID],
    &[DATA_FILE, data_file::CONTENT],
    &[DATA_FILE, data_file::FILE_PATH],
    &[DATA_FILE, data_file::FILE_FORMAT],
    &[DATA_FILE, data_file::RECORD_COUNT],
    &[DATA_FILE, data_file::FILE_SIZE_IN_BYTES],
    &[DATA_FILE, data_file::CONTENT_OFFSET],
    &[DATA_FILE, data_file::CONTENT_SIZE_IN_BYTES],
];

/// The maps from a column's field id to one of its metrics, in the order of [`METRIC_SETTERS`].
const METRIC_FIELDS: [&[i64]; 6] = [
    &[DATA_FILE, data_file::COLUMN_SIZES],
    &[DATA_FILE, data_file::VALUE_COUNTS],
    &[DATA_FILE, data_file::NULL_VALUE_COUNTS],
    &[DATA_FILE, data_file::NAN_VALUE_COUNTS],
    &[DATA_FILE, data_file::LOWER_BOUNDS],
    &[DATA_FILE, data_file::UPPER_BOUNDS],
];

const METRIC_SETTERS: [fn(&mut ColumnMetrics, Value<'_>, Option<ValueType>); 6] = [
    |column, value, _| column.size_bytes = integer(value),
    |column, value, _| column.value_count = integer(value),
    |column, value, _| column.null_count = integer(value),
    |column, value, _| column.nan_count = integer(value),
    |column, value, kind| column.lower_bound = kind.and_then(|kind| scalar(value, kind)),
    |column, value, kind| column.upper_bound = kind.and_then(|kind| scalar(value, kind)),
];

/// What a file holds. The inventory's stored fingerprints cover the names of these variants.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FileContent {
    Data,
    PositionDeletes,
    EqualityDeletes,
}

/// An added or existing entry of a manifest. The fields have the names that the specification uses.
pub struct ManifestEntry<'a> {
    /// The snapshot that added the file. An entry without one inherits that of its manifest.
    pub snapshot_id: Option<i64>,
    pub content: FileContent,
    pub file_path: &'a str,
    pub file_format: &'a str,
    pub spec_id: i64,
    /// One value for each field of the partition spec.
    pub partition: Vec<Option<Scalar>>,
    pub record_count: Option<i64>,
    pub file_size_in_bytes: Option<i64>,
    pub content_offset: Option<i64>,
    pub content_size_in_bytes: Option<i64>,
    /// The metrics by current column name. Columns that have been dropped are left out.
    pub column_metrics: Vec<(&'a str, ColumnMetrics)>,
}

fn scalar(value: Value<'_>, kind: ValueType) -> Option<Scalar> {
    match value {
        Value::Integer(number) => kind.decode_integer(number),
        Value::Bytes(bytes) => kind.decode_bytes(bytes),
        Value::Absent | Value::Items(_) => None,
    }
}

/// Regroups an entry's metrics by column. `maps` holds the values of [`METRIC_FIELDS`].
fn column_metrics<'a>(
    maps: &[Value<'_>],
    schema: &'a Schema,
    projection: &Projection,
) -> Result<Vec<(&'a str, ColumnMetrics)>, FormatError> {
    let mut columns = BTreeMap::new();
    for (map, set_metric) in maps.iter().zip(METRIC_SETTERS) {
        let Value::Items(items) = map else { continue };
        for (id, value) in items.pairs()? {
            let new_column = || {
                let column = schema.columns.get(&id)?;
                // Bounds are decoded only for a column that has a kind.
                let has_bounds = projection.columns_with_bounds.contains(&column.name);
                let kind = column.kind.filter(|_| has_bounds);
                Some((column.name.as_str(), kind, ColumnMetrics::default()))
            };
            if let Some((_, kind, metrics)) = columns.entry(id).or_insert_with(new_column) {
                set_metric(metrics, value, *kind);
            }
        }
    }
    let known = columns.into_values().flatten();
    Ok(known.map(|(name, _, metrics)| (name, metrics)).collect())
}

impl ManifestFile {
    /// Calls `visit` for each live entry in `bytes`, which is the content of this manifest.
    ///
    /// Truncation is detected only at the end of the manifest, so the caller must discard what it
    /// has received if this fails.
    pub fn read_live_entries(
        &self,
        bytes: &[u8],
        schema: &Schema,
        projection: &Projection,
        mut visit: impl FnMut(ManifestEntry<'_>),
    ) -> Result<(), FormatError> {
        avro::check_records(bytes, limits::MANIFEST_ENTRIES)?;
        let spec_id = self.spec_id;
        let spec = schema.specs.get(&spec_id).ok_or_else(|| {
            FormatError::damaged(format!(
                "its partition spec, {spec_id}, is not in the table"
            ))
        })?;
        let metric_fields: &[&[i64]] = if projection.includes_column_metrics {
            &METRIC_FIELDS
        } else {
            &[]
        };
        let partition_fields: Vec<[i64; 3]> = spec
            .iter()
            .map(|field| [DATA_FILE, data_file::PARTITION, field.id])
            .collect();
        let mut wanted: Vec<&[i64]> = ENTRY_FIELDS.to_vec();
        wanted.extend(metric_fields);
        wanted.extend(partition_fields.iter().map(|path| &path[..]));

        let mut live_entries = 0;
        avro::scan_dynamic(bytes, &wanted, |values| {
            let (fields, rest) = values.split_at(ENTRY_FIELDS.len());
            let (maps, partition) = rest.split_at(metric_fields.len());
            let [
                status,
                snapshot,
                kind,
                path,
                format,
                rows,
                size,
                offset,
                content_size,
            ] = std::array::from_fn(|index| fields[index]);
            if !manifest::is_live(status, kind)? {
                return Ok(());
            }
            live_entries += 1;
            let partition = spec.iter().zip(partition).map(|(field, value)| {
                scalar(*value, field.kind).or_else(|| scalar(*value, ValueType::Binary))
            });
            visit(ManifestEntry {
                snapshot_id: integer(snapshot).or(self.added_snapshot_id),
                content: match integer(kind) {
                    Some(content::POSITION_DELETES) => FileContent::PositionDeletes,
                    Some(content::EQUALITY_DELETES) => FileContent::EqualityDeletes,
                    _ => FileContent::Data,
                },
                file_path: text(path)?,
                file_format: text(format)?,
                spec_id,
                partition: partition.collect(),
                record_count: integer(rows),
                file_size_in_bytes: integer(size),
                content_offset: integer(offset),
                content_size_in_bytes: integer(content_size),
                column_metrics: column_metrics(maps, schema, projection)?,
            });
            Ok(())
        })?;
        self.check_not_truncated(bytes, live_entries)
    }
}
