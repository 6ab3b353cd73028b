//! Derives the settings of new Parquet files from a Delta table's protocol and properties.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parquet::basic::{Compression, ZstdLevel};

use super::columns::Columns;
use super::statistics::leaves;
use super::{Metadata, Protocol, row_id};
use crate::common::{Error, ErrorKind};
use crate::data::read::{GREGORIAN_INT96_VERSION, SPARK_VERSION_KEY};
use crate::data::schema::{Field, LAST_UPDATED_SEQUENCE_NUMBER, ROW_ID, Schema, Type};
use crate::data::write::{ColumnOptions, MetricsMode, WriteOptions};

const MIB: usize = 1 << 20;
/// This is the level that Spark uses.
const ZSTD_LEVEL: i32 = 3;
const DEFAULT_STRING_PREFIX_LENGTH: usize = 32;

/// Returns the table's codec, which is zstd unless it names another.
pub fn compression(metadata: &Metadata, zstd_level: i32) -> Result<Compression, Error> {
    let zstd = Compression::ZSTD(ZstdLevel::try_new(zstd_level).unwrap_or_default());
    let parse = |text: &str| match text.to_ascii_lowercase().as_str() {
        "zstd" => Some(zstd),
        "snappy" => Some(Compression::SNAPPY),
        "gzip" => Some(Compression::GZIP(Default::default())),
        "lz4" | "lz4_raw" => Some(Compression::LZ4_RAW),
        "uncompressed" | "none" => Some(Compression::UNCOMPRESSED),
        _ => None,
    };
    let expected = "zstd, snappy, gzip, lz4_raw or uncompressed";
    let codec = metadata.parse_property("delta.parquet.compression.codec", expected, parse)?;
    Ok(codec.unwrap_or(zstd))
}

/// Returns the value of `delta.targetFileSize`, which is a number of bytes or a size such as
/// `100mb`.
pub fn target_file_bytes(metadata: &Metadata) -> Result<Option<u64>, Error> {
    let parse = |text: &str| {
        let text = text.to_ascii_lowercase();
        let number = text.trim_end_matches(|character: char| character.is_ascii_alphabetic());
        let unit = text[number.len()..].trim_end_matches('b');
        let power = ["", "k", "m", "g", "t"]
            .iter()
            .position(|known| *known == unit)?;
        let bytes = number
            .trim()
            .parse::<u64>()
            .ok()?
            .checked_mul(1 << (10 * power))?;
        (bytes > 0).then_some(bytes)
    };
    let expected = "a number of bytes, or to a size such as 256mb";
    metadata.parse_property("delta.targetFileSize", expected, parse)
}

/// Returns whether data files must also hold the partition columns.
pub fn stores_partition_columns(protocol: &Protocol, metadata: &Metadata) -> bool {
    let is_active =
        |feature, property| protocol.has_writer_feature(feature) && metadata.is_true(property);
    protocol.has_writer_feature("materializePartitionColumns")
        || is_active("icebergCompatV1", "delta.enableIcebergCompatV1")
        || is_active("icebergCompatV2", "delta.enableIcebergCompatV2")
}

/// Returns the columns of a new data file: the data columns, the partition columns if the table
/// stores them, and the hidden columns of row tracking if that is enabled.
fn file_schema(
    protocol: &Protocol,
    metadata: &Metadata,
    columns: &Columns,
) -> Result<Schema, Error> {
    let mut schema = columns.physical.clone();
    if !stores_partition_columns(protocol, metadata) {
        schema.fields.truncate(columns.data_fields().len());
    }
    let hidden_names = row_id::materialized_columns(protocol, metadata)?;
    let hidden_ids = [ROW_ID, LAST_UPDATED_SEQUENCE_NUMBER];
    for (name, id) in hidden_names.into_iter().flatten().zip(hidden_ids) {
        if schema.fields.iter().any(|field| field.name == name) {
            let message =
                format!("The table keeps its row ids in {name:?}, which is also a column.");
            return Err(Error::new(ErrorKind::UnsupportedTable, message)
                .with_hint("Compact this table with its own engine."));
        }
        schema.fields.push(Field::optional(id, name, Type::Long));
    }
    Ok(schema)
}

/// `indexed` are the columns that have statistics.
pub fn for_data_files(
    protocol: &Protocol,
    metadata: &Metadata,
    columns: &Columns,
    indexed: &[Field],
) -> Result<WriteOptions, Error> {
    let schema = file_schema(protocol, metadata, columns)?;
    let parse_length = |text: &str| text.parse().ok();
    let prefix_length = metadata
        .parse_property(
            "delta.dataSkippingStringPrefixLength",
            "a number",
            parse_length,
        )?
        .unwrap_or(DEFAULT_STRING_PREFIX_LENGTH);
    let indexed_ids: BTreeSet<i32> = leaves(indexed).iter().map(|field| field.id).collect();
    let mut options = BTreeMap::new();
    for (_, field) in schema.named_fields() {
        let mut column = ColumnOptions {
            integer_bits: columns.integer_bits(field),
            ..ColumnOptions::default()
        };
        if indexed_ids.contains(&field.id) {
            column.metrics = MetricsMode::Truncate(prefix_length);
        }
        options.insert(field.id, column);
    }
    let parse_version = |text: &str| match text {
        "1.0.0" => Some(false),
        _ => text.starts_with("2.").then_some(true),
    };
    let uses_version_2_pages = metadata.parse_property(
        "delta.parquet.format.version",
        "1.0.0 or 2.12.0",
        parse_version,
    )?;
    // Without this entry, Spark 3 does not know which calendar the file uses, and by default it
    // fails on a date before 1582 or a timestamp before 1900.
    let calendar = (
        SPARK_VERSION_KEY.to_owned(),
        GREGORIAN_INT96_VERSION.to_owned(),
    );
    Ok(WriteOptions {
        schema: Arc::new(schema),
        compression: compression(metadata, ZSTD_LEVEL)?,
        uses_version_2_pages: uses_version_2_pages.unwrap_or(false),
        row_group_bytes: 128 * MIB,
        page_bytes: MIB,
        page_rows: 20_000,
        dictionary_bytes: 2 * MIB,
        bloom_filter_max_bytes: MIB,
        columns: options,
        footer_entries: vec![calendar],
    })
}
