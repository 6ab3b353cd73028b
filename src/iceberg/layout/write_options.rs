//! Derives the Parquet options and the metrics modes from a table's `write.*` properties.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};

use super::properties::TableProperties;
use crate::common::Error;
use crate::data::schema::{Field, LAST_UPDATED_SEQUENCE_NUMBER, ROW_ID, Schema, Type};
use crate::data::write::{BloomFilter, ColumnOptions, MetricsMode, WriteOptions};

const CODEC: &str = "write.parquet.compression-codec";
const LEVEL: &str = "write.parquet.compression-level";
const PAGE_VERSION: &str = "write.parquet.page-version";

// The defaults are those of Iceberg's Java library and of parquet-java.
const MIB: usize = 1 << 20;
const DEFAULT_METRICS: MetricsMode = MetricsMode::Truncate(16);
const DEFAULT_COLUMNS_WITH_METRICS: usize = 100;
const DEFAULT_FALSE_POSITIVE_PROBABILITY: f64 = 0.01;
const DEFAULT_ZSTD_LEVEL: i32 = 3;
const DEFAULT_GZIP_LEVEL: u32 = 6;
const DEFAULT_BROTLI_LEVEL: u32 = 1;

const FIRST_VERSION_WITH_ROW_LINEAGE: i32 = 3;

pub fn from_properties(
    properties: TableProperties<'_>,
    mut schema: Schema,
    format_version: i32,
    sort_ids: &[i32],
) -> Result<WriteOptions, Error> {
    if format_version >= FIRST_VERSION_WITH_ROW_LINEAGE {
        schema.fields.extend([
            Field::optional(ROW_ID, "_row_id", Type::Long),
            Field::optional(
                LAST_UPDATED_SEQUENCE_NUMBER,
                "_last_updated_sequence_number",
                Type::Long,
            ),
        ]);
    }
    let size = |name: &str, default: usize| -> Result<usize, Error> {
        let number = properties.positive(&format!("write.parquet.{name}"))?;
        Ok(number.map_or(default, |number| number as usize))
    };
    let page_version = properties.get(PAGE_VERSION).map(str::to_ascii_lowercase);
    let uses_version_2_pages = match page_version.as_deref() {
        None | Some("v1") => false,
        Some("v2") => true,
        Some(_) => return Err(properties.invalid(PAGE_VERSION, "v1 or v2")),
    };
    Ok(WriteOptions {
        compression: compression(properties)?,
        uses_version_2_pages,
        row_group_bytes: size("row-group-size-bytes", 128 * MIB)?,
        page_bytes: size("page-size-bytes", MIB)?,
        page_rows: size("page-row-limit", 20_000)?,
        dictionary_bytes: size("dict-size-bytes", 2 * MIB)?,
        bloom_filter_max_bytes: size("bloom-filter-max-bytes", MIB)?,
        columns: column_options(properties, &schema, sort_ids)?,
        footer_entries: Vec::new(),
        schema: Arc::new(schema),
    })
}

fn compression(properties: TableProperties<'_>) -> Result<Compression, Error> {
    const EXPECTED_LEVEL: &str = "a level of the table's codec";
    let codec = properties.get(CODEC).unwrap_or("gzip");
    let compression = match codec.to_ascii_lowercase().as_str() {
        "uncompressed" | "none" => Ok(Compression::UNCOMPRESSED),
        "snappy" => Ok(Compression::SNAPPY),
        // Parquet has deprecated its first LZ4 codec, because readers disagree on its framing.
        "lz4" | "lz4_raw" => Ok(Compression::LZ4_RAW),
        "zstd" => {
            let level = properties.parse(LEVEL, EXPECTED_LEVEL)?;
            ZstdLevel::try_new(level.unwrap_or(DEFAULT_ZSTD_LEVEL)).map(Compression::ZSTD)
        }
        "gzip" => {
            let level = properties.parse(LEVEL, EXPECTED_LEVEL)?;
            GzipLevel::try_new(level.unwrap_or(DEFAULT_GZIP_LEVEL)).map(Compression::GZIP)
        }
        "brotli" => {
            let level = properties.parse(LEVEL, EXPECTED_LEVEL)?;
            BrotliLevel::try_new(level.unwrap_or(DEFAULT_BROTLI_LEVEL)).map(Compression::BROTLI)
        }
        _ => {
            let codecs = "zstd, gzip, snappy, lz4, brotli or uncompressed";
            return Err(properties.invalid(CODEC, codecs));
        }
    };
    compression.map_err(|_| properties.invalid(LEVEL, EXPECTED_LEVEL))
}

/// Returns `None` for an invalid mode, which Java ignores too.
fn parse_metrics_mode(text: &str) -> Option<MetricsMode> {
    match text.to_ascii_lowercase().as_str() {
        "none" => Some(MetricsMode::None),
        "counts" => Some(MetricsMode::Counts),
        "full" => Some(MetricsMode::Full),
        other => {
            let length = other.strip_prefix("truncate(")?.strip_suffix(')')?;
            let length = length.parse().ok().filter(|length| *length > 0)?;
            Some(MetricsMode::Truncate(length))
        }
    }
}

fn is_leaf(field: &Field) -> bool {
    !matches!(
        field.field_type,
        Type::Struct(_) | Type::List(_) | Type::Map { .. }
    )
}

/// Appends the ids of the leaves. Those of one struct come before those that are nested deeper.
fn add_leaf_ids(fields: &[&Field], ids: &mut Vec<i32>) {
    let leaves = fields.iter().filter(|field| is_leaf(field));
    ids.extend(leaves.map(|field| field.id));
    for field in fields {
        add_leaf_ids(&field.field_type.children(), ids);
    }
}

fn column_options(
    properties: TableProperties<'_>,
    schema: &Schema,
    sort_ids: &[i32],
) -> Result<BTreeMap<i32, ColumnOptions>, Error> {
    let configured_default = properties
        .get("write.metadata.metrics.default")
        .map(|text| parse_metrics_mode(text).unwrap_or(DEFAULT_METRICS));
    let limit = properties.parse(
        "write.metadata.metrics.max-inferred-column-defaults",
        "a whole number",
    )?;
    let limit = limit.and_then(|limit: i64| usize::try_from(limit).ok());
    let mut leaf_ids = Vec::new();
    add_leaf_ids(&Vec::from_iter(&schema.fields), &mut leaf_ids);
    leaf_ids.truncate(limit.unwrap_or(DEFAULT_COLUMNS_WITH_METRICS));
    let first_leaves = HashSet::<i32>::from_iter(leaf_ids);

    let mut columns = BTreeMap::new();
    for (name, field) in schema.named_fields() {
        if !is_leaf(field) {
            continue;
        }
        let default_mode = match configured_default {
            Some(MetricsMode::None | MetricsMode::Counts) | None
                if sort_ids.contains(&field.id) =>
            {
                DEFAULT_METRICS
            }
            Some(mode) => mode,
            None if first_leaves.contains(&field.id) => DEFAULT_METRICS,
            None => MetricsMode::None,
        };
        let own_mode = properties
            .get(&format!("write.metadata.metrics.column.{name}"))
            .and_then(parse_metrics_mode);
        let flag = |option: &str| properties.flag(&column_property(option, &name));
        let options = ColumnOptions {
            integer_bits: None,
            metrics: own_mode.unwrap_or(default_mode),
            has_statistics: flag("stats-enabled").unwrap_or(true),
            may_use_dictionary: flag("dict-encoding-enabled").unwrap_or(true),
            bloom_filter: bloom_filter(properties, &name)?,
        };
        columns.insert(field.id, options);
    }
    Ok(columns)
}

fn column_property(option: &str, column: &str) -> String {
    format!("write.parquet.{option}.column.{column}")
}

fn bloom_filter(
    properties: TableProperties<'_>,
    column: &str,
) -> Result<Option<BloomFilter>, Error> {
    const EXPECTED: &str = "a number between 0 and 1";
    if properties.flag(&column_property("bloom-filter-enabled", column)) != Some(true) {
        return Ok(None);
    }
    let name = column_property("bloom-filter-fpp", column);
    let probability = properties
        .parse(&name, EXPECTED)?
        .unwrap_or(DEFAULT_FALSE_POSITIVE_PROBABILITY);
    if !(probability > 0.0 && probability < 1.0) {
        return Err(properties.invalid(&name, EXPECTED));
    }
    Ok(Some(BloomFilter {
        false_positive_probability: probability,
        distinct_values: properties.positive(&column_property("bloom-filter-ndv", column))?,
    }))
}
