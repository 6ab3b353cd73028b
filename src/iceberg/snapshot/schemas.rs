//! The Avro schemas with which manifests and manifest lists are written.
//!
//! `entry` and `list_writer` encode the fields in the order that they have here.

use std::collections::HashSet;

use serde_json::{Value as Json, json};

use super::partition::avro_type;
use crate::data::schema::Type;
use crate::iceberg::FormatError;
use crate::iceberg::avro::Layout;
use crate::iceberg::field_ids::{
    data_file, data_file_item, field_summary, manifest_entry, manifest_file,
};
use crate::iceberg::layout::PartitionSpec;

/// A list or a map in `data_file`.
pub struct ArrayField {
    pub id: i64,
    name: &'static str,
    pub layout: Layout,
    /// The id of a list's element, or of a map's key. The id of a map's value is the next one.
    pub item_id: i64,
}

const fn array(id: i64, name: &'static str, layout: Layout, item_id: i64) -> ArrayField {
    ArrayField {
        id,
        name,
        layout,
        item_id,
    }
}

/// The six maps of column metrics, and then the two lists.
pub const ARRAY_FIELDS: [ArrayField; 8] = [
    array(
        data_file::COLUMN_SIZES,
        "column_sizes",
        Layout::KeyAndInteger,
        data_file_item::COLUMN_SIZES_KEY,
    ),
    array(
        data_file::VALUE_COUNTS,
        "value_counts",
        Layout::KeyAndInteger,
        data_file_item::VALUE_COUNTS_KEY,
    ),
    array(
        data_file::NULL_VALUE_COUNTS,
        "null_value_counts",
        Layout::KeyAndInteger,
        data_file_item::NULL_VALUE_COUNTS_KEY,
    ),
    array(
        data_file::NAN_VALUE_COUNTS,
        "nan_value_counts",
        Layout::KeyAndInteger,
        data_file_item::NAN_VALUE_COUNTS_KEY,
    ),
    array(
        data_file::LOWER_BOUNDS,
        "lower_bounds",
        Layout::KeyAndBytes,
        data_file_item::LOWER_BOUNDS_KEY,
    ),
    array(
        data_file::UPPER_BOUNDS,
        "upper_bounds",
        Layout::KeyAndBytes,
        data_file_item::UPPER_BOUNDS_KEY,
    ),
    array(
        data_file::SPLIT_OFFSETS,
        "split_offsets",
        Layout::Integer,
        data_file_item::SPLIT_OFFSETS_ELEMENT,
    ),
    array(
        data_file::EQUALITY_IDS,
        "equality_ids",
        Layout::Integer,
        data_file_item::EQUALITY_IDS_ELEMENT,
    ),
];

fn required(id: i64, name: &str, field_type: impl Into<Json>) -> Json {
    json!({"name": name, "type": field_type.into(), "field-id": id})
}

fn optional(id: i64, name: &str, field_type: impl Into<Json>) -> Json {
    let mut field_type = field_type.into();
    if field_type != "null" {
        field_type = json!(["null", field_type]);
    }
    json!({"name": name, "type": field_type, "default": null, "field-id": id})
}

fn record(name: &str, fields: Vec<Json>) -> Json {
    json!({"type": "record", "name": name, "fields": fields})
}

impl ArrayField {
    fn schema(&self) -> Json {
        if self.layout == Layout::Integer {
            let is_ids = self.id == data_file::EQUALITY_IDS;
            let items = if is_ids { "int" } else { "long" };
            let list = json!({"type": "array", "items": items, "element-id": self.item_id});
            return optional(self.id, self.name, list);
        }
        let is_bounds = self.layout == Layout::KeyAndBytes;
        let value_id = self.item_id + 1;
        let fields = vec![
            required(self.item_id, "key", "int"),
            required(value_id, "value", if is_bounds { "bytes" } else { "long" }),
        ];
        let pair = record(&format!("k{}_v{value_id}", self.item_id), fields);
        let map = json!({"type": "array", "items": pair, "logicalType": "map"});
        optional(self.id, self.name, map)
    }
}

/// Escapes the characters that Avro does not allow in a name, in the way that Java does. Java
/// leaves letters outside ASCII as they are, but not every Avro library accepts those.
fn avro_name(name: &str) -> String {
    let mut escaped = String::new();
    if name
        .chars()
        .next()
        .is_none_or(|first| first.is_ascii_digit())
    {
        escaped.push('_');
    }
    for character in name.chars() {
        if character.is_ascii_alphanumeric() || character == '_' {
            escaped.push(character);
        } else {
            escaped.push_str(&format!("_x{:X}", u32::from(character)));
        }
    }
    escaped
}

fn partition_schema(spec: &PartitionSpec, types: &[Type]) -> Result<Json, FormatError> {
    let mut names = HashSet::new();
    let mut fields = Vec::new();
    for (field, value_type) in spec.fields.iter().zip(types) {
        let field_type = avro_type(value_type, field.id).ok_or_else(|| {
            let name = &field.name;
            FormatError::Unsupported(format!("the partition field {name} of a complex type"))
        })?;
        let mut name = avro_name(&field.name);
        while !names.insert(name.clone()) {
            name.push('_');
        }
        let mut schema = optional(field.id.into(), &name, field_type);
        if name != field.name {
            schema["iceberg-field-name"] = field.name.as_str().into();
        }
        fields.push(schema);
    }
    Ok(record("r102", fields))
}

fn data_file_schema(format_version: i32, partition: Json) -> Json {
    use data_file::*;
    let [metrics @ .., split_offsets, equality_ids] = &ARRAY_FIELDS;
    let mut fields = Vec::new();
    if format_version >= 2 {
        fields.push(required(CONTENT, "content", "int"));
    }
    fields.extend([
        required(FILE_PATH, "file_path", "string"),
        required(FILE_FORMAT, "file_format", "string"),
        required(PARTITION, "partition", partition),
        required(RECORD_COUNT, "record_count", "long"),
        required(FILE_SIZE_IN_BYTES, "file_size_in_bytes", "long"),
    ]);
    if format_version == 1 {
        fields.push(required(BLOCK_SIZE_IN_BYTES, "block_size_in_bytes", "long"));
    }
    fields.extend(metrics.iter().map(ArrayField::schema));
    fields.push(optional(KEY_METADATA, "key_metadata", "bytes"));
    fields.push(split_offsets.schema());
    if format_version >= 2 {
        fields.push(equality_ids.schema());
    }
    fields.push(optional(SORT_ORDER_ID, "sort_order_id", "int"));
    if format_version >= 3 {
        fields.push(optional(FIRST_ROW_ID, "first_row_id", "long"));
    }
    if format_version >= 2 {
        fields.push(optional(
            REFERENCED_DATA_FILE,
            "referenced_data_file",
            "string",
        ));
    }
    if format_version >= 3 {
        fields.push(optional(CONTENT_OFFSET, "content_offset", "long"));
        fields.push(optional(
            CONTENT_SIZE_IN_BYTES,
            "content_size_in_bytes",
            "long",
        ));
    }
    record("r2", fields)
}

/// Returns the schema of a manifest. `types` has the type of each field of `spec`.
pub fn manifest_schema(
    format_version: i32,
    spec: &PartitionSpec,
    types: &[Type],
) -> Result<Json, FormatError> {
    use manifest_entry::*;
    let mut fields = vec![required(STATUS, "status", "int")];
    if format_version == 1 {
        fields.push(required(SNAPSHOT_ID, "snapshot_id", "long"));
    } else {
        fields.extend([
            optional(SNAPSHOT_ID, "snapshot_id", "long"),
            optional(SEQUENCE_NUMBER, "sequence_number", "long"),
            optional(FILE_SEQUENCE_NUMBER, "file_sequence_number", "long"),
        ]);
    }
    let file = data_file_schema(format_version, partition_schema(spec, types)?);
    fields.push(required(DATA_FILE, "data_file", file));
    Ok(record("manifest_entry", fields))
}

pub fn manifest_list_schema(format_version: i32) -> Json {
    use manifest_file::*;
    let mut fields = vec![
        required(MANIFEST_PATH, "manifest_path", "string"),
        required(MANIFEST_LENGTH, "manifest_length", "long"),
        required(PARTITION_SPEC_ID, "partition_spec_id", "int"),
    ];
    if format_version >= 2 {
        fields.extend([
            required(CONTENT, "content", "int"),
            required(SEQUENCE_NUMBER, "sequence_number", "long"),
            required(MIN_SEQUENCE_NUMBER, "min_sequence_number", "long"),
        ]);
    }
    fields.push(required(ADDED_SNAPSHOT_ID, "added_snapshot_id", "long"));
    for (id, name, count_type) in [
        (ADDED_FILES_COUNT, "added_files_count", "int"),
        (EXISTING_FILES_COUNT, "existing_files_count", "int"),
        (DELETED_FILES_COUNT, "deleted_files_count", "int"),
        (ADDED_ROWS_COUNT, "added_rows_count", "long"),
        (EXISTING_ROWS_COUNT, "existing_rows_count", "long"),
        (DELETED_ROWS_COUNT, "deleted_rows_count", "long"),
    ] {
        if format_version == 1 {
            fields.push(optional(id, name, count_type));
        } else {
            fields.push(required(id, name, count_type));
        }
    }
    let summary = vec![
        required(field_summary::CONTAINS_NULL, "contains_null", "boolean"),
        optional(field_summary::CONTAINS_NAN, "contains_nan", "boolean"),
        optional(field_summary::LOWER_BOUND, "lower_bound", "bytes"),
        optional(field_summary::UPPER_BOUND, "upper_bound", "bytes"),
    ];
    let summaries = json!({
        "type": "array", "items": record("r508", summary), "element-id": field_summary::ELEMENT,
    });
    fields.push(optional(PARTITIONS, "partitions", summaries));
    fields.push(optional(KEY_METADATA, "key_metadata", "bytes"));
    if format_version >= 3 {
        fields.push(optional(FIRST_ROW_ID, "first_row_id", "long"));
    }
    record("manifest_file", fields)
}
