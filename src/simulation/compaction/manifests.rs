//! Complete manifests and manifest lists of format versions 2 and 3, written and read with
//! `apache-avro`. The names and ids of the fields are those of the Iceberg specification.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use apache_avro::types::Value as AvroValue;
use apache_avro::{Reader, Schema, Writer};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::simulation::avro::{CONTENT_DATA, STATUS_DELETED};

/// The value of `DataFile::content` for an equality delete file.
pub const CONTENT_EQUALITY_DELETES: i32 = 2;

/// The value of `Manifest::content` for a manifest of delete files.
pub const CONTENT_DELETES: i32 = 1;

// Every table has these two partition specs. The first is the identity of `category`.
pub const PARTITIONED: i32 = 0;
pub const UNPARTITIONED: i32 = 1;
pub const PARTITION_FIELD_ID: i32 = 1000;

pub const ROW_LINEAGE_VERSION: i64 = 3;
const FORMAT_VERSIONS: [i64; 2] = [2, ROW_LINEAGE_VERSION];

pub const PUFFIN: &str = "PUFFIN";

/// A record of a manifest list.
#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub manifest_path: String,
    pub manifest_length: usize,
    pub partition_spec_id: i32,
    pub content: i32,
    pub sequence_number: i64,
    pub min_sequence_number: i64,
    pub added_snapshot_id: i64,
    pub added_files_count: usize,
    pub existing_files_count: usize,
    pub deleted_files_count: usize,
    pub added_rows_count: i64,
    pub existing_rows_count: i64,
    pub deleted_rows_count: i64,
    pub partitions: Vec<FieldSummary>,
    pub first_row_id: Option<i64>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FieldSummary {
    contains_null: bool,
    lower_bound: Option<Vec<u8>>,
    upper_bound: Option<Vec<u8>>,
}

/// A record of a manifest.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub status: i32,
    pub snapshot_id: Option<i64>,
    pub sequence_number: Option<i64>,
    pub file_sequence_number: Option<i64>,
    pub data_file: DataFile,
}

/// A data file or a delete file.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DataFile {
    pub content: i32,
    pub file_path: String,
    pub file_format: String,
    pub partition: Partition,
    pub record_count: i64,
    pub file_size_in_bytes: usize,
    pub lower_bounds: Option<Vec<Bound>>,
    pub upper_bounds: Option<Vec<Bound>>,
    pub equality_ids: Option<Vec<i32>>,
    pub referenced_data_file: Option<String>,
    pub first_row_id: Option<i64>,
    pub content_offset: Option<u64>,
    pub content_size_in_bytes: Option<u64>,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Partition {
    /// The manifest list records this for all files of a manifest.
    #[serde(skip)]
    pub spec_id: i32,
    pub category: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Bound {
    pub key: i32,
    pub value: Vec<u8>,
}

impl Partition {
    /// Returns the partition to which a row with this category belongs.
    pub fn of(spec_id: i32, category: Option<String>) -> Self {
        Self {
            spec_id,
            category: category.filter(|_| spec_id == PARTITIONED),
        }
    }
}

impl DataFile {
    pub fn is_data(&self) -> bool {
        self.content == CONTENT_DATA
    }

    pub fn is_vector(&self) -> bool {
        self.file_format == PUFFIN
    }
}

impl Entry {
    pub fn is_live(&self) -> bool {
        self.status != STATUS_DELETED
    }
}

/// Returns the number of entries with this status, and the number of their rows.
pub fn count_entries(entries: &[Entry], status: i32) -> (usize, i64) {
    let matching = entries.iter().filter(|entry| entry.status == status);
    let rows = matching.clone().map(|entry| entry.data_file.record_count);
    (matching.count(), rows.sum())
}

pub fn summarize_partitions(spec_id: i32, entries: &[Entry]) -> Vec<FieldSummary> {
    if spec_id == UNPARTITIONED {
        return Vec::new();
    }
    let partitions = entries.iter().map(|entry| &entry.data_file.partition);
    let categories = partitions.map(|partition| partition.category.as_deref());
    vec![FieldSummary {
        contains_null: categories.clone().any(|category| category.is_none()),
        lower_bound: categories.clone().flatten().min().map(Vec::from),
        upper_bound: categories.flatten().max().map(Vec::from),
    }]
}

impl Manifest {
    /// Returns whether an engine that looks for this partition reads the manifest.
    pub fn may_contain(&self, partition: &Partition) -> bool {
        let Some(summary) = self.partitions.first() else {
            return true;
        };
        let Some(category) = partition.category.as_deref() else {
            return summary.contains_null;
        };
        let bounds = summary.lower_bound.as_deref()..=summary.upper_bound.as_deref();
        bounds.contains(&Some(category.as_bytes()))
    }
}

fn required(name: &str, id: i32, field_type: impl Serialize) -> Value {
    json!({"name": name, "field-id": id, "type": field_type})
}

fn optional(name: &str, id: i32, field_type: impl Serialize) -> Value {
    json!({"name": name, "field-id": id, "type": ["null", field_type], "default": null})
}

fn record(name: &str, fields: Vec<Value>) -> Value {
    json!({"type": "record", "name": name, "fields": fields})
}

fn list(element_id: i32, items: impl Serialize) -> Value {
    json!({"type": "array", "element-id": element_id, "items": items})
}

fn bounds(key_id: i32, value_id: i32) -> Value {
    let fields = vec![
        required("key", key_id, "int"),
        required("value", value_id, "bytes"),
    ];
    let items = record(&format!("k{key_id}_v{value_id}"), fields);
    json!({"type": "array", "logicalType": "map", "items": items})
}

fn list_schema(format_version: i64) -> Schema {
    let summary = vec![
        required("contains_null", 509, "boolean"),
        optional("lower_bound", 510, "bytes"),
        optional("upper_bound", 511, "bytes"),
    ];
    let mut fields = vec![
        required("manifest_path", 500, "string"),
        required("manifest_length", 501, "long"),
        required("partition_spec_id", 502, "int"),
        required("content", 517, "int"),
        required("sequence_number", 515, "long"),
        required("min_sequence_number", 516, "long"),
        required("added_snapshot_id", 503, "long"),
        required("added_files_count", 504, "int"),
        required("existing_files_count", 505, "int"),
        required("deleted_files_count", 506, "int"),
        required("added_rows_count", 512, "long"),
        required("existing_rows_count", 513, "long"),
        required("deleted_rows_count", 514, "long"),
        optional("partitions", 507, list(508, record("r508", summary))),
    ];
    if format_version == ROW_LINEAGE_VERSION {
        fields.push(optional("first_row_id", 520, "long"));
    }
    Schema::parse(record("manifest_file", fields)).unwrap()
}

fn entry_schema(format_version: i64, spec_id: i32) -> Schema {
    let mut partition = Vec::new();
    if spec_id == PARTITIONED {
        partition.push(optional("category", PARTITION_FIELD_ID, "string"));
    }
    let mut file = vec![
        required("content", 134, "int"),
        required("file_path", 100, "string"),
        required("file_format", 101, "string"),
        required("partition", 102, record("r102", partition)),
        required("record_count", 103, "long"),
        required("file_size_in_bytes", 104, "long"),
        optional("lower_bounds", 125, bounds(126, 127)),
        optional("upper_bounds", 128, bounds(129, 130)),
        optional("equality_ids", 135, list(136, "int")),
        optional("referenced_data_file", 143, "string"),
    ];
    if format_version == ROW_LINEAGE_VERSION {
        file.push(optional("first_row_id", 142, "long"));
        file.push(optional("content_offset", 144, "long"));
        file.push(optional("content_size_in_bytes", 145, "long"));
    }
    let fields = vec![
        required("status", 0, "int"),
        optional("snapshot_id", 1, "long"),
        optional("sequence_number", 3, "long"),
        optional("file_sequence_number", 4, "long"),
        required("data_file", 2, record("r2", file)),
    ];
    Schema::parse(record("manifest_entry", fields)).unwrap()
}

/// The schemas of one format version.
struct Schemas {
    list: Schema,
    /// Indexed by the id of the partition spec.
    entries: [Schema; 2],
}

static SCHEMAS: LazyLock<BTreeMap<i64, Schemas>> = LazyLock::new(|| {
    let schemas_of = |version| Schemas {
        list: list_schema(version),
        entries: [PARTITIONED, UNPARTITIONED].map(|spec_id| entry_schema(version, spec_id)),
    };
    FORMAT_VERSIONS
        .map(|version| (version, schemas_of(version)))
        .into()
});

pub fn format_version(metadata: &Value) -> i64 {
    metadata["format-version"].as_i64().unwrap()
}

/// Writes the fields that the schema has, and ignores the others.
fn write<T: Serialize>(schema: &Schema, header: &[(&str, String)], records: &[T]) -> Bytes {
    let mut writer = Writer::new(schema, Vec::new()).unwrap();
    for (key, value) in header {
        writer.add_user_metadata((*key).to_owned(), value).unwrap();
    }
    for record in records {
        let value = AvroValue::try_from(json!(record)).unwrap();
        let value = value.resolve(schema).unwrap();
        writer.unvalidated_append_value(value).unwrap();
    }
    writer.into_inner().unwrap().into()
}

pub fn write_list(metadata: &Value, manifests: &[Manifest]) -> Bytes {
    let version = format_version(metadata);
    let header = [("format-version", version.to_string())];
    write(&SCHEMAS[&version].list, &header, manifests)
}

/// The entries must have the same partition spec, and must be all data files or all delete files.
pub fn write_manifest(metadata: &Value, entries: &[Entry]) -> Bytes {
    let version = format_version(metadata);
    let file = &entries[0].data_file;
    let spec_id = file.partition.spec_id as usize;
    let spec = &metadata["partition-specs"][spec_id];
    let content = if file.is_data() { "data" } else { "deletes" };
    let header = [
        ("schema", metadata["schemas"][0].to_string()),
        ("schema-id", metadata["current-schema-id"].to_string()),
        ("partition-spec", spec["fields"].to_string()),
        ("partition-spec-id", spec_id.to_string()),
        ("format-version", version.to_string()),
        ("content", content.to_owned()),
    ];
    write(&SCHEMAS[&version].entries[spec_id], &header, entries)
}

/// Reads the records of a manifest or a manifest list. An optional field may be missing.
pub fn read<T: DeserializeOwned>(content: &[u8]) -> Result<Vec<T>, Box<dyn std::error::Error>> {
    let mut records = Vec::new();
    for record in Reader::new(content)? {
        records.push(serde_json::from_value(Value::try_from(record?)?)?);
    }
    Ok(records)
}
