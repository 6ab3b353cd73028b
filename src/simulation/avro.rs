//! Iceberg's Avro files, written and read by `apache-avro`, so that our own reader judges nothing here.

use std::sync::LazyLock;

use apache_avro::{Reader, Schema, Writer, from_value};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const EXISTING: i32 = 0;
pub const ADDED: i32 = 1;
pub const DELETED: i32 = 2;
pub const POSITION_DELETES: i32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub manifest_path: String,
    pub manifest_length: i64,
    pub added_files_count: i32,
    pub existing_files_count: i32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub status: i32,
    pub data_file: File,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct File {
    pub content: i32,
    pub file_path: String,
    pub file_format: String,
    pub file_size_in_bytes: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PositionDelete {
    pub file_path: String,
    pub pos: i64,
}

fn record(name: &str, fields: &[(i64, &str, Value)]) -> Value {
    let fields = fields
        .iter()
        .map(|(id, name, kind)| json!({"name": name, "type": kind, "field-id": id}));
    json!({"type": "record", "name": name, "fields": fields.collect::<Vec<_>>()})
}

pub static LIST: LazyLock<Schema> = LazyLock::new(|| {
    let fields = [
        (500, "manifest_path", json!("string")),
        (501, "manifest_length", json!("long")),
        (504, "added_files_count", json!("int")),
        (505, "existing_files_count", json!("int")),
    ];
    Schema::parse(record("Manifest", &fields)).unwrap()
});

pub static MANIFEST: LazyLock<Schema> = LazyLock::new(|| {
    let file = [
        (134, "content", json!("int")),
        (100, "file_path", json!("string")),
        (101, "file_format", json!("string")),
        (104, "file_size_in_bytes", json!("long")),
    ];
    Schema::parse(record(
        "Entry",
        &[
            (0, "status", json!("int")),
            (2, "data_file", record("File", &file)),
        ],
    ))
    .unwrap()
});

pub static DELETES: LazyLock<Schema> = LazyLock::new(|| {
    let fields = [
        (2_147_483_546, "file_path", json!("string")),
        (2_147_483_545, "pos", json!("long")),
    ];
    Schema::parse(record("PositionDelete", &fields)).unwrap()
});

pub fn write<T: Serialize>(schema: &Schema, records: &[T]) -> Bytes {
    let mut writer = Writer::new(schema, Vec::new()).unwrap();
    records
        .iter()
        .for_each(|record| _ = writer.append_ser(record).unwrap());
    writer.into_inner().unwrap().into()
}

pub fn read<T: DeserializeOwned>(file: &[u8]) -> Result<Vec<T>, apache_avro::Error> {
    Reader::new(file)?
        .map(|record| from_value(&record?))
        .collect()
}
