//! Reads the row groups of a Parquet file, and their column statistics, from its footer.

use parquet::basic::{ConvertedType, LogicalType, SortOrder, TimeUnit, Type as Physical};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::schema::types::ColumnDescriptor;
use serde::{Deserialize, Serialize};

use super::bounds::BoundedColumns;
use super::file::File;
use super::statistics::{self, ColumnStatistics};
use crate::common::location::Location;
use crate::common::scalar::{MICROS, MILLIS, NANOS, ValueType};
use crate::common::{Error, ErrorKind};
use crate::storage::{Stores, footer};
use crate::table::Schema;

/// A file whose footer is to be read.
pub struct SegmentFile {
    /// The key of the file's segment.
    pub segment: String,
    pub identifier: String,
    pub file: File,
}

/// One row group, as the inventory records it.
#[derive(Serialize, Deserialize)]
pub struct RowGroup {
    pub segment: String,
    pub identifier: String,
    pub path: String,
    pub index: i64,
    pub size_bytes: Option<i64>,
    pub row_count: i64,
    pub modified: Option<i64>,
    pub statistics: Option<String>,
}

fn parts_per_second(unit: &TimeUnit) -> i64 {
    match unit {
        TimeUnit::MILLIS => MILLIS,
        TimeUnit::MICROS => MICROS,
        TimeUnit::NANOS => NANOS,
    }
}

/// Returns the type of a column's bounds, or `None` if they have no defined order or cannot be
/// represented.
fn value_type(column: &ColumnDescriptor) -> Option<ValueType> {
    use ConvertedType::{
        DATE, DECIMAL, ENUM, JSON, TIMESTAMP_MICROS, TIMESTAMP_MILLIS, UINT_32, UINT_64, UTF8,
    };
    Some(
        match (
            column.logical_type_ref(),
            column.converted_type(),
            column.physical_type(),
        ) {
            _ if column.sort_order() == SortOrder::UNDEFINED => return None,
            (Some(LogicalType::Float16), ..) | (_, _, Physical::INT96) => return None,
            (Some(LogicalType::Timestamp(time)), ..) => ValueType::Timestamp {
                parts: parts_per_second(&time.unit),
                is_utc: time.is_adjusted_to_u_t_c,
            },
            (Some(LogicalType::Time(time)), ..) => ValueType::Time(parts_per_second(&time.unit)),
            (Some(LogicalType::Uuid), ..) => ValueType::Uuid,
            (_, TIMESTAMP_MILLIS, _) => ValueType::Timestamp {
                parts: MILLIS,
                is_utc: true,
            },
            (_, TIMESTAMP_MICROS, _) => ValueType::Timestamp {
                parts: MICROS,
                is_utc: true,
            },
            (_, DECIMAL, _) => ValueType::Decimal {
                scale: column.type_scale().try_into().ok()?,
            },
            (_, DATE, _) => ValueType::Date,
            (_, UTF8 | ENUM | JSON, _) => ValueType::Text,
            (_, UINT_32 | UINT_64, _) => ValueType::Unsigned,
            (_, _, Physical::BOOLEAN) => ValueType::Boolean,
            (_, _, Physical::INT32 | Physical::INT64) => ValueType::Integer,
            (_, _, Physical::FLOAT | Physical::DOUBLE) => ValueType::Float,
            (_, _, Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => ValueType::Binary,
        },
    )
}

fn statistics_of(chunk: &ColumnChunkMetaData, has_bounds: bool) -> ColumnStatistics {
    let column = chunk.column_descr();
    let mut recorded = ColumnStatistics::default();
    recorded.value_count = Some(chunk.num_values());
    recorded.size_bytes = Some(chunk.compressed_size());
    let Some(statistics) = chunk.statistics() else {
        return recorded;
    };
    let is_integer = matches!(column.physical_type(), Physical::INT32 | Physical::INT64);
    let is_bytes = matches!(
        column.physical_type(),
        Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY
    );
    // The writers that used the deprecated fields compared bytes and integers as signed values.
    // Their bounds are therefore wrong for binary and unsigned columns.
    let has_wrong_order = statistics.is_min_max_deprecated()
        && (is_bytes || value_type(column) == Some(ValueType::Unsigned));
    let bound =
        |bytes: Option<&[u8]>| match (value_type(column).filter(|_| !has_wrong_order)?, bytes?) {
            // Parquet stores an integer as little-endian, but a decimal is decoded as big-endian.
            (kind @ ValueType::Decimal { .. }, bytes) if is_integer => {
                kind.decode_bytes(&Vec::from_iter(bytes.iter().rev().copied()))
            }
            (kind, bytes) => kind.decode_bytes(bytes),
        };
    if has_bounds {
        recorded.min = bound(statistics.min_bytes_opt());
        recorded.max = bound(statistics.max_bytes_opt());
    }
    recorded.null_count = statistics
        .null_count_opt()
        .and_then(|count| count.try_into().ok());
    recorded
}

/// Returns the statistics of the columns that the table still has, under their current names.
fn group_statistics(
    group: &RowGroupMetaData,
    schema: &Schema,
    bounded_columns: &BoundedColumns,
) -> Option<String> {
    let named_statistics = |chunk: &ColumnChunkMetaData| {
        let column = chunk.column_descr();
        let info = column.self_type().get_basic_info();
        let field_id = info.has_id().then(|| info.id().into());
        let name = schema.column_name(field_id, column.path().parts())?;
        let recorded = statistics_of(chunk, bounded_columns.contains(&name));
        Some((name, recorded))
    };
    let columns: Vec<_> = group
        .columns()
        .iter()
        .filter_map(named_statistics)
        .collect();
    statistics::to_json(
        columns
            .iter()
            .map(|(name, recorded)| (name.as_str(), recorded)),
    )
}

/// Returns the row groups of a file. A file that is not in Parquet format has none.
pub async fn read(
    stores: &Stores,
    schema: &Schema,
    bounded_columns: &BoundedColumns,
    segment_file: SegmentFile,
) -> Result<Vec<RowGroup>, Error> {
    let SegmentFile {
        segment,
        identifier,
        file,
    } = segment_file;
    if file.format != "parquet" {
        return Ok(Vec::new());
    }
    let location = Location::parse(&file.path).map_err(|error| {
        Error::new(ErrorKind::UnsupportedTable, "Cannot read a footer.")
            .with_source(error)
            .with_hint("Use level: File.")
    })?;
    let footer = footer::read(
        stores,
        &location,
        file.size_bytes.unwrap_or(0).cast_unsigned(),
    )
    .await?;
    let row_group = |(index, group): (usize, &RowGroupMetaData)| RowGroup {
        segment: segment.clone(),
        identifier: format!("{identifier}/{index}"),
        path: file.path.clone(),
        index: index as i64,
        size_bytes: group
            .columns()
            .iter()
            .try_fold(0_i64, |sum, chunk| sum.checked_add(chunk.compressed_size())),
        row_count: group.num_rows(),
        modified: file.modified,
        statistics: group_statistics(group, schema, bounded_columns),
    };
    Ok(footer
        .row_groups()
        .iter()
        .enumerate()
        .map(row_group)
        .collect())
}
