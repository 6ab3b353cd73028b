//! Minimal Iceberg manifest lists, manifests and position delete files.
//!
//! They are written and read with `apache-avro`, so that the oracle does not depend on the
//! product's own Avro reader. The field ids are those of the Iceberg specification.

use std::sync::LazyLock;

use apache_avro::{Reader, Schema, Writer, from_value};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

// The values of `ManifestEntry::status`.
pub const STATUS_EXISTING: i32 = 0;
pub const STATUS_ADDED: i32 = 1;
pub const STATUS_DELETED: i32 = 2;

// The values of `DataFile::content`.
pub const CONTENT_DATA: i32 = 0;
pub const CONTENT_POSITION_DELETES: i32 = 1;

/// A record of a manifest list.
#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub manifest_path: String,
    pub manifest_length: i64,
    pub added_files_count: i32,
    pub existing_files_count: i32,
}

/// A record of a manifest. Its serde name must match the record name in the schema.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename = "Entry")]
pub struct ManifestEntry {
    pub status: i32,
    pub data_file: DataFile,
}

/// A data file or a delete file. Its serde name must match the record name in the schema.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename = "File")]
pub struct DataFile {
    pub content: i32,
    pub file_path: String,
    pub file_format: String,
    pub file_size_in_bytes: i64,
}

impl DataFile {
    pub fn parquet(file_path: String, size: usize) -> Self {
        Self {
            content: CONTENT_DATA,
            file_path,
            file_format: "PARQUET".to_owned(),
            file_size_in_bytes: size as i64,
        }
    }
}

/// A record of a position delete file.
#[derive(Clone, Serialize, Deserialize)]
pub struct PositionDelete {
    pub file_path: String,
    pub pos: i64,
}

pub static MANIFEST_LIST_SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let schema = json!({
        "type": "record",
        "name": "Manifest",
        "fields": [
            {"name": "manifest_path", "type": "string", "field-id": 500},
            {"name": "manifest_length", "type": "long", "field-id": 501},
            {"name": "added_files_count", "type": "int", "field-id": 504},
            {"name": "existing_files_count", "type": "int", "field-id": 505},
        ],
    });
    Schema::parse(schema).unwrap()
});

pub static MANIFEST_SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let data_file = json!({
        "type": "record",
        "name": "File",
        "fields": [
            {"name": "content", "type": "int", "field-id": 134},
            {"name": "file_path", "type": "string", "field-id": 100},
            {"name": "file_format", "type": "string", "field-id": 101},
            {"name": "file_size_in_bytes", "type": "long", "field-id": 104},
        ],
    });
    let schema = json!({
        "type": "record",
        "name": "Entry",
        "fields": [
            {"name": "status", "type": "int", "field-id": 0},
            {"name": "data_file", "type": data_file, "field-id": 2},
        ],
    });
    Schema::parse(schema).unwrap()
});

pub static POSITION_DELETE_SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let schema = json!({
        "type": "record",
        "name": "PositionDelete",
        "fields": [
            {"name": "file_path", "type": "string", "field-id": 2_147_483_546},
            {"name": "pos", "type": "long", "field-id": 2_147_483_545},
        ],
    });
    Schema::parse(schema).unwrap()
});

pub fn write<T: Serialize>(schema: &Schema, records: &[T]) -> Bytes {
    let mut writer = Writer::new(schema, Vec::new()).unwrap();
    for record in records {
        writer.append_ser(record).unwrap();
    }
    writer.into_inner().unwrap().into()
}

pub fn read<T: DeserializeOwned>(content: &[u8]) -> Result<Vec<T>, apache_avro::Error> {
    Reader::new(content)?
        .map(|record| from_value(&record?))
        .collect()
}
