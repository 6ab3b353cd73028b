//! Encodes the manifests and manifest lists of the demo's table.
//!
//! The table is unpartitioned, and each snapshot's sequence number is equal to its id.

use serde_json::{Value, json};

use crate::iceberg::avro::encode;
use crate::iceberg::field_ids::{data_file, manifest_entry, manifest_file};
use crate::iceberg::manifest::content;

/// Each of the demo's data files has this many rows.
const ROWS_PER_FILE: i64 = 3;
const AVRO_MAGIC: &[u8] = b"Obj\x01";
const SYNC_MARKER: &[u8; 16] = b"lakewarden-demo!";

/// Returns the table's Iceberg schema.
pub fn table_schema() -> Value {
    json!({"type": "struct", "schema-id": 0, "fields": [
        {"id": 1, "name": "id", "required": false, "type": "long"},
        {"id": 2, "name": "item", "required": false, "type": "string"},
    ]})
}

fn field(id: i64, name: &str, avro_type: impl Into<Value>) -> Value {
    json!({"name": name, "type": avro_type.into(), "field-id": id})
}

fn record_schema(name: &str, fields: &[Value]) -> Value {
    json!({"type": "record", "name": name, "fields": fields})
}

/// Encodes a value of the union `["null", "long"]` that is not null.
fn encode_optional_long(output: &mut Vec<u8>, value: i64) {
    const LONG_BRANCH: i64 = 1;
    encode::integer(output, LONG_BRANCH);
    encode::integer(output, value);
}

/// Returns an uncompressed Avro file that has all records in one block.
fn container_file(schema: &Value, records: &[Vec<u8>]) -> Vec<u8> {
    let header = [
        ("avro.schema", schema.to_string()),
        ("avro.codec", "null".to_owned()),
        ("format-version", "2".to_owned()),
        ("schema", table_schema().to_string()),
        ("partition-spec", "[]".to_owned()),
        ("partition-spec-id", "0".to_owned()),
        ("content", "data".to_owned()),
    ];
    let mut file = AVRO_MAGIC.to_vec();
    encode::integer(&mut file, header.len() as i64);
    for (key, value) in &header {
        encode::bytes(&mut file, key.as_bytes());
        encode::bytes(&mut file, value.as_bytes());
    }
    // A count of zero ends the header's map.
    encode::integer(&mut file, 0);
    file.extend(SYNC_MARKER);

    encode::integer(&mut file, records.len() as i64);
    encode::bytes(&mut file, &records.concat());
    file.extend(SYNC_MARKER);
    file
}

pub struct ManifestEntry {
    pub status: i64,
    /// The sequence number of the snapshot that added the data file.
    pub sequence_number: i64,
    pub path: String,
    pub size_bytes: usize,
}

fn manifest_entry_schema() -> Value {
    let data_file_fields = [
        field(data_file::CONTENT, "content", "int"),
        field(data_file::FILE_PATH, "file_path", "string"),
        field(data_file::FILE_FORMAT, "file_format", "string"),
        field(
            data_file::PARTITION,
            "partition",
            record_schema("r102", &[]),
        ),
        field(data_file::RECORD_COUNT, "record_count", "long"),
        field(data_file::FILE_SIZE_IN_BYTES, "file_size_in_bytes", "long"),
    ];
    let optional_long = |id, name: &str| field(id, name, json!(["null", "long"]));
    let fields = [
        field(manifest_entry::STATUS, "status", "int"),
        optional_long(manifest_entry::SNAPSHOT_ID, "snapshot_id"),
        optional_long(manifest_entry::SEQUENCE_NUMBER, "sequence_number"),
        optional_long(manifest_entry::FILE_SEQUENCE_NUMBER, "file_sequence_number"),
        field(
            manifest_entry::DATA_FILE,
            "data_file",
            record_schema("r2", &data_file_fields),
        ),
    ];
    record_schema("manifest_entry", &fields)
}

/// Returns the manifest that a snapshot has written.
pub fn manifest(snapshot_id: i64, entries: &[ManifestEntry]) -> Vec<u8> {
    let mut records = Vec::new();
    for entry in entries {
        // The values follow the order of the schema. The empty partition takes no bytes.
        let mut record = Vec::new();
        encode::integer(&mut record, entry.status);
        encode_optional_long(&mut record, snapshot_id);
        encode_optional_long(&mut record, entry.sequence_number);
        encode_optional_long(&mut record, entry.sequence_number);
        encode::integer(&mut record, content::DATA);
        encode::bytes(&mut record, entry.path.as_bytes());
        encode::bytes(&mut record, b"PARQUET");
        encode::integer(&mut record, ROWS_PER_FILE);
        encode::integer(&mut record, entry.size_bytes as i64);
        records.push(record);
    }
    container_file(&manifest_entry_schema(), &records)
}

/// Returns a manifest list with one manifest, which adds one file and deletes `deleted_files`.
pub fn manifest_list(
    snapshot_id: i64,
    manifest_path: &str,
    manifest_length: usize,
    deleted_files: i64,
) -> Vec<u8> {
    use manifest_file::*;

    let mut fields = vec![field(MANIFEST_PATH, "manifest_path", "string")];
    let mut record = Vec::new();
    encode::bytes(&mut record, manifest_path.as_bytes());

    let mut add = |id, name: &str, avro_type: &str, value| {
        fields.push(field(id, name, avro_type));
        encode::integer(&mut record, value);
    };
    let deleted_rows = deleted_files * ROWS_PER_FILE;
    add(
        MANIFEST_LENGTH,
        "manifest_length",
        "long",
        manifest_length as i64,
    );
    add(PARTITION_SPEC_ID, "partition_spec_id", "int", 0);
    add(CONTENT, "content", "int", 0);
    add(SEQUENCE_NUMBER, "sequence_number", "long", snapshot_id);
    add(
        MIN_SEQUENCE_NUMBER,
        "min_sequence_number",
        "long",
        snapshot_id,
    );
    add(ADDED_SNAPSHOT_ID, "added_snapshot_id", "long", snapshot_id);
    add(ADDED_FILES_COUNT, "added_files_count", "int", 1);
    add(EXISTING_FILES_COUNT, "existing_files_count", "int", 0);
    add(
        DELETED_FILES_COUNT,
        "deleted_files_count",
        "int",
        deleted_files,
    );
    add(ADDED_ROWS_COUNT, "added_rows_count", "long", ROWS_PER_FILE);
    add(EXISTING_ROWS_COUNT, "existing_rows_count", "long", 0);
    add(
        DELETED_ROWS_COUNT,
        "deleted_rows_count",
        "long",
        deleted_rows,
    );
    container_file(&record_schema("manifest_file", &fields), &[record])
}
