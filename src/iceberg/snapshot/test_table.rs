//! A table for tests, whose manifests are written and read with `apache-avro`.
//!
//! Its schemas differ from ours on purpose: the fields have another order, and the values of the
//! bounds are nullable.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use apache_avro::types::Value as Avro;
use apache_avro::{Reader, Schema, Writer};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::common::location::Location;
use crate::iceberg::change::{Change, NewSnapshot};
use crate::iceberg::layout::Layout;
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;

pub struct TestTable {
    directory: TempDir,
    pub json: Json,
    /// The manifest list of the last snapshot that [`TestTable::append`] has added.
    pub list: Vec<Json>,
    /// Fields that later manifests have in addition.
    pub extra_fields: Vec<Json>,
    version: u32,
}

pub fn field(id: i64, name: &str, field_type: Json) -> Json {
    json!({"name": name, "field-id": id, "type": ["null", field_type], "default": null})
}

fn record(name: &str, fields: Vec<Json>) -> Json {
    json!({"type": "record", "name": name, "fields": fields})
}

fn map(id: i64, name: &str, key_id: i64, value_type: Json) -> Json {
    let key = json!({"name": "key", "field-id": key_id, "type": "int"});
    let value = json!({"name": "value", "field-id": key_id + 1, "type": value_type});
    let pair = record(&format!("pair{id}"), vec![key, value]);
    field(id, name, json!({"type": "array", "items": pair}))
}

fn scalars(fields: &[(i64, &str, &str)]) -> Vec<Json> {
    let fields = fields.iter();
    fields
        .map(|(id, name, kind)| field(*id, name, json!(kind)))
        .collect()
}

fn manifest_schema(extra_fields: &[Json]) -> Json {
    let partition = record("tuple", scalars(&[(1000, "k", "int")]));
    let mut file = vec![
        map(125, "lower_bounds", 126, json!(["null", "bytes"])),
        map(108, "column_sizes", 117, json!("long")),
        field(
            132,
            "split_offsets",
            json!({"type": "array", "items": "long"}),
        ),
        field(
            135,
            "equality_ids",
            json!({"type": "array", "items": "long"}),
        ),
        json!({"name": "partition", "field-id": 102, "type": partition}),
    ];
    file.extend(scalars(&[
        (142, "first_row_id", "long"),
        (100, "file_path", "string"),
        (101, "file_format", "string"),
        (103, "record_count", "long"),
        (104, "file_size_in_bytes", "long"),
        (106, "file_ordinal", "int"),
        (131, "key_metadata", "bytes"),
        (134, "content", "int"),
        (140, "sort_order_id", "int"),
        (143, "referenced_data_file", "string"),
        (144, "content_offset", "long"),
        (145, "content_size_in_bytes", "long"),
    ]));
    file.extend_from_slice(extra_fields);
    let mut entry = scalars(&[
        (4, "file_sequence_number", "long"),
        (3, "sequence_number", "long"),
        (1, "snapshot_id", "long"),
        (0, "status", "int"),
    ]);
    entry.push(json!({"name": "data_file", "field-id": 2, "type": record("file", file)}));
    record("entry", entry)
}

fn list_schema() -> Json {
    let fields = scalars(&[
        (500, "manifest_path", "string"),
        (501, "manifest_length", "long"),
        (502, "partition_spec_id", "int"),
        (503, "added_snapshot_id", "long"),
        (515, "sequence_number", "long"),
        (517, "content", "int"),
        (520, "first_row_id", "long"),
    ]);
    record("manifest", fields)
}

fn write_avro(path: &str, schema: &Json, records: &[Json]) -> usize {
    let schema = Schema::parse_str(&schema.to_string()).unwrap();
    let mut writer = Writer::new(&schema, Vec::new()).unwrap();
    for record in records {
        let value = Avro::try_from(record.clone()).unwrap();
        writer
            .append_value(value.resolve(&schema).unwrap())
            .unwrap();
    }
    let bytes = writer.into_inner().unwrap();
    std::fs::write(path, &bytes).unwrap();
    bytes.len()
}

pub fn read_avro(path: &Json) -> Vec<Avro> {
    let bytes = std::fs::read(path.as_str().unwrap()).unwrap();
    Reader::new(&bytes[..])
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

pub fn read_json(path: &Json) -> Vec<Json> {
    let records = read_avro(path).into_iter();
    records.map(|record| record.try_into().unwrap()).collect()
}

/// Returns an entry that adds a data file with ten rows.
pub fn data_entry(name: &str, key: Option<i32>) -> Json {
    json!({"status": 1, "data_file": {
        "file_path": format!("/data/{name}"), "file_format": "PARQUET", "partition": {"k": key},
        "record_count": 10, "file_size_in_bytes": 100, "sort_order_id": 3, "key_metadata": "key",
        "column_sizes": [{"key": 1, "value": 30}, {"key": 2, "value": 12}],
        "lower_bounds": [{"key": 1, "value": name}], "split_offsets": [4, 50],
    }})
}

impl TestTable {
    /// Creates a table that is partitioned by its only column, an `int`.
    pub fn new(format_version: i32) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().join("db/t");
        std::fs::create_dir_all(root.join("metadata")).unwrap();
        let column = json!({"id": 1, "name": "k", "required": false, "type": "int"});
        let key = json!({"field-id": 1000, "source-id": 1, "name": "k", "transform": "identity"});
        let json = json!({
            "format-version": format_version, "location": root, "last-updated-ms": 1,
            "table-uuid": "9c12d441-03fe-4693-9a96-a0705ddf69c1", "last-column-id": 1,
            "current-schema-id": 0, "default-spec-id": 0, "snapshots": [], "properties": {},
            "schemas": [{"type": "struct", "schema-id": 0, "fields": [column]}],
            "partition-specs": [{"spec-id": 0, "fields": [key]}],
        });
        Self {
            directory,
            json,
            list: Vec::new(),
            extra_fields: Vec::new(),
            version: 0,
        }
    }

    pub fn warehouse(&self) -> PathBuf {
        self.directory.path().to_owned()
    }

    fn path(&self, name: &str) -> String {
        format!(
            "{}/metadata/{name}",
            self.json["location"].as_str().unwrap()
        )
    }

    pub fn metadata_directory(&self) -> Location {
        Location::parse(&self.path("")).unwrap()
    }

    /// Adds a snapshot with one more manifest. Its id is 100 more than its position.
    pub fn append(&mut self, entries: &[Json]) {
        let format_version = self.json["format-version"].as_i64().unwrap();
        let number = self.json["snapshots"].as_array().unwrap().len() + 1;
        let id = 100 + number;
        let path = self.path(&format!("m{number}.avro"));
        let length = write_avro(&path, &manifest_schema(&self.extra_fields), entries);
        let has_deletes = entries[0]["data_file"]["content"].as_i64() > Some(0);
        let list_path = self.path(&format!("l{number}.avro"));
        let mut manifest = json!({
            "manifest_path": path, "manifest_length": length, "partition_spec_id": 0,
            "added_snapshot_id": id, "content": i32::from(has_deletes),
        });
        let mut snapshot =
            json!({"snapshot-id": id, "timestamp-ms": 1, "manifest-list": list_path});
        if format_version >= 2 {
            manifest["sequence_number"] = number.into();
            snapshot["sequence-number"] = number.into();
            self.json["last-sequence-number"] = number.into();
        }
        if format_version >= 3 && !has_deletes {
            let first = self.json["next-row-id"].as_u64().unwrap_or(0);
            manifest["first_row_id"] = first.into();
            self.json["next-row-id"] = (first + 10 * entries.len() as u64).into();
        }
        self.list.push(manifest);
        write_avro(&list_path, &list_schema(), &self.list);
        self.json["snapshots"]
            .as_array_mut()
            .unwrap()
            .push(snapshot);
        self.json["current-snapshot-id"] = id.into();
    }

    /// Stores `json` as the table's next version.
    pub fn save(&mut self) -> (IcebergTable, Arc<Layout>) {
        self.version += 1;
        let path = self.path(&format!("v{}.metadata.json", self.version));
        let text = self.json.to_string().into_bytes();
        std::fs::write(&path, &text).unwrap();
        std::fs::write(self.path("version-hint.text"), self.version.to_string()).unwrap();
        let version = Version::parse(Location::parse(&path).unwrap(), text).unwrap();
        let layout = Arc::new(Layout::new(&version).unwrap());
        (version.table, layout)
    }

    /// Takes over the versions that a task has committed.
    pub fn refresh(&mut self) {
        while let Ok(text) =
            std::fs::read(self.path(&format!("v{}.metadata.json", self.version + 1)))
        {
            self.json = serde_json::from_slice(&text).unwrap();
            self.version += 1;
        }
    }

    pub fn commit(&mut self, snapshot: NewSnapshot) {
        let (table, _) = self.save();
        let change = Change {
            added: Some(snapshot),
            ..Change::default()
        };
        let text = self.json.to_string();
        let fields = change.apply(&table.metadata_and_location(), text.as_bytes());
        self.json = serde_json::from_slice(&fields.unwrap().to_json().unwrap()).unwrap();
    }

    pub fn last_snapshot(&self) -> &Json {
        self.json["snapshots"].as_array().unwrap().last().unwrap()
    }

    pub fn manifests(&self) -> Vec<Json> {
        read_json(&self.last_snapshot()["manifest-list"])
    }

    /// Returns the live entries of the last snapshot by path and offset, with all that they inherit
    /// and without their status and their nulls.
    pub fn live_entries(&self) -> BTreeMap<String, Json> {
        let mut live = BTreeMap::new();
        for manifest in self.manifests() {
            let mut next_row_id = manifest["first_row_id"].as_i64();
            for entry in read_json(&manifest["manifest_path"]) {
                if entry["status"] == 2 {
                    continue;
                }
                let mut file = entry["data_file"].clone();
                for (name, source) in [
                    ("snapshot_id", "added_snapshot_id"),
                    ("sequence_number", "sequence_number"),
                    ("file_sequence_number", "sequence_number"),
                ] {
                    let value = entry[name].as_i64().or(manifest[source].as_i64());
                    file[name] = value.unwrap_or(0).into();
                }
                if let (Json::Null, Some(first)) = (&file["first_row_id"], next_row_id) {
                    file["first_row_id"] = first.into();
                    next_row_id = Some(first + file["record_count"].as_i64().unwrap());
                }
                file["content"] = file["content"].as_i64().unwrap_or(0).into();
                let fields = file.as_object_mut().unwrap();
                fields.retain(|name, value| !value.is_null() && name != "block_size_in_bytes");
                let path = file["file_path"].as_str().unwrap();
                let offset = file["content_offset"]
                    .as_i64()
                    .map(|offset| format!("@{offset}"));
                let key = format!("{path}{}", offset.unwrap_or_default());
                assert!(live.insert(key, file).is_none());
            }
        }
        live
    }
}
