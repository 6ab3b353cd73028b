//! Writes the demo's table. Iceberg's metadata holds absolute paths, so only the data files can be
//! made in advance.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::iceberg::avro::encode;
use crate::iceberg::field_ids::{data_file, manifest_entry, manifest_file};
use crate::iceberg::manifest::content;
use crate::iceberg::manifest::status::{ADDED, DELETED};

/// Parquet with the field ids of [`schema`]: orders 1 to 3, and the same orders after a correction.
const FIRST_ROWS: &[u8] = include_bytes!("first.parquet");
const CORRECTED_ROWS: &[u8] = include_bytes!("corrected.parquet");
const ROWS: i64 = 3;
const AGE: Duration = Duration::from_hours(10 * 24);

fn schema() -> Value {
    json!({"type": "struct", "schema-id": 0, "fields": [
        {"id": 1, "name": "id", "required": false, "type": "long"},
        {"id": 2, "name": "item", "required": false, "type": "string"},
    ]})
}

/// One Avro record.
#[derive(Default)]
struct Encoder(Vec<u8>);

impl Encoder {
    fn longs(mut self, numbers: &[i64]) -> Self {
        numbers
            .iter()
            .for_each(|number| encode::integer(&mut self.0, *number));
        self
    }

    fn bytes(mut self, bytes: impl AsRef<[u8]>) -> Self {
        encode::bytes(&mut self.0, bytes.as_ref());
        self
    }

    fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }
}

fn record(name: &str, fields: &[(i64, &str, Value)]) -> Value {
    let fields = fields
        .iter()
        .map(|(id, name, kind)| json!({"name": name, "type": kind, "field-id": id}));
    json!({"type": "record", "name": name, "fields": fields.collect::<Vec<_>>()})
}

fn avro_file(record: &Value, records: &[Encoder]) -> Vec<u8> {
    let sync = b"lakewarden-demo!";
    let header = [
        ("avro.schema", record.to_string()),
        ("avro.codec", "null".to_owned()),
        ("format-version", "2".to_owned()),
        ("schema", schema().to_string()),
        ("partition-spec", "[]".to_owned()),
        ("partition-spec-id", "0".to_owned()),
        ("content", "data".to_owned()),
    ];
    let start = Encoder::default()
        .raw(b"Obj\x01")
        .longs(&[header.len() as i64]);
    let start = header
        .iter()
        .fold(start, |file, (key, value)| file.bytes(key).bytes(value))
        .longs(&[0])
        .raw(sync);
    let block: Vec<u8> = records.iter().flat_map(|record| record.0.clone()).collect();
    start
        .longs(&[records.len() as i64])
        .bytes(block)
        .raw(sync)
        .0
}

/// Each entry is a status, the snapshot that added the file, its path and its content.
fn manifest(snapshot: i64, entries: &[(i64, i64, &str, &[u8])]) -> Vec<u8> {
    let (int, long, string) = (json!("int"), json!("long"), json!("string"));
    let data_file = [
        (data_file::CONTENT, "content", int.clone()),
        (data_file::FILE_PATH, "file_path", string.clone()),
        (data_file::FILE_FORMAT, "file_format", string),
        (data_file::PARTITION, "partition", record("r102", &[])),
        (data_file::RECORD_COUNT, "record_count", long.clone()),
        (data_file::FILE_SIZE_IN_BYTES, "file_size_in_bytes", long),
    ];
    let optional = json!(["null", "long"]);
    let entry = [
        (manifest_entry::STATUS, "status", int),
        (manifest_entry::SNAPSHOT_ID, "snapshot_id", optional.clone()),
        (
            manifest_entry::SEQUENCE_NUMBER,
            "sequence_number",
            optional.clone(),
        ),
        (
            manifest_entry::FILE_SEQUENCE_NUMBER,
            "file_sequence_number",
            optional,
        ),
        (
            manifest_entry::DATA_FILE,
            "data_file",
            record("r2", &data_file),
        ),
    ];
    let records = entries.iter().map(|(status, added_by, path, content)| {
        // Each 1 picks a union's second branch.
        let entry = Encoder::default().longs(&[*status, 1, snapshot, 1, *added_by, 1, *added_by]);
        entry
            .longs(&[content::DATA])
            .bytes(path)
            .bytes("PARQUET")
            .longs(&[ROWS, content.len() as i64])
    });
    avro_file(
        &record("manifest_entry", &entry),
        &records.collect::<Vec<_>>(),
    )
}

/// A list of one manifest, which adds one file and deletes `deleted`.
fn manifest_list(snapshot: i64, path: &str, length: usize, deleted: i64) -> Vec<u8> {
    let numbers = [
        (
            manifest_file::MANIFEST_LENGTH,
            "manifest_length",
            "long",
            length as i64,
        ),
        (
            manifest_file::PARTITION_SPEC_ID,
            "partition_spec_id",
            "int",
            0,
        ),
        (manifest_file::CONTENT, "content", "int", 0),
        (
            manifest_file::SEQUENCE_NUMBER,
            "sequence_number",
            "long",
            snapshot,
        ),
        (
            manifest_file::MIN_SEQUENCE_NUMBER,
            "min_sequence_number",
            "long",
            snapshot,
        ),
        (
            manifest_file::ADDED_SNAPSHOT_ID,
            "added_snapshot_id",
            "long",
            snapshot,
        ),
        (
            manifest_file::ADDED_FILES_COUNT,
            "added_files_count",
            "int",
            1,
        ),
        (
            manifest_file::EXISTING_FILES_COUNT,
            "existing_files_count",
            "int",
            0,
        ),
        (
            manifest_file::DELETED_FILES_COUNT,
            "deleted_files_count",
            "int",
            deleted,
        ),
        (
            manifest_file::ADDED_ROWS_COUNT,
            "added_rows_count",
            "long",
            ROWS,
        ),
        (
            manifest_file::EXISTING_ROWS_COUNT,
            "existing_rows_count",
            "long",
            0,
        ),
        (
            manifest_file::DELETED_ROWS_COUNT,
            "deleted_rows_count",
            "long",
            deleted * ROWS,
        ),
    ];
    let mut fields = vec![(
        manifest_file::MANIFEST_PATH,
        "manifest_path",
        json!("string"),
    )];
    fields.extend(numbers.map(|(id, name, kind, _)| (id, name, json!(kind))));
    avro_file(
        &record("manifest_file", &fields),
        &[Encoder::default()
            .bytes(path)
            .longs(&numbers.map(|number| number.3))],
    )
}

fn metadata(root: &str, written: SystemTime) -> Vec<u8> {
    let time = chrono::DateTime::<chrono::Utc>::from(written).timestamp_millis();
    let snapshot = |id: i64, operation: &str| {
        json!({
            "snapshot-id": id, "sequence-number": id, "timestamp-ms": time + id, "schema-id": 0,
            "summary": {"operation": operation}, "manifest-list": format!("{root}/metadata/snap-{id}.avro"),
        })
    };
    let mut overwrite = snapshot(2, "overwrite");
    overwrite["parent-snapshot-id"] = 1.into();
    let metadata = json!({
        "format-version": 2, "table-uuid": uuid::Uuid::new_v4().to_string(), "location": root,
        "last-sequence-number": 2, "last-updated-ms": time + 2, "last-column-id": 2, "last-partition-id": 999,
        "current-schema-id": 0, "schemas": [schema()],
        "default-spec-id": 0, "partition-specs": [{"spec-id": 0, "fields": []}],
        "default-sort-order-id": 0, "sort-orders": [{"order-id": 0, "fields": []}],
        "current-snapshot-id": 2, "refs": {"main": {"snapshot-id": 2, "type": "branch"}},
        "snapshots": [snapshot(1, "append"), overwrite],
    });
    metadata.to_string().into_bytes()
}

/// Returns each file's name below `root`, and what it is.
pub fn write(root: &Path) -> io::Result<Vec<(String, &'static str)>> {
    let (now, base) = (SystemTime::now(), root.to_string_lossy());
    let (first, corrected) = (
        format!("{base}/data/first.parquet"),
        format!("{base}/data/corrected.parquet"),
    );
    let manifest_1 = manifest(1, &[(ADDED, 1, &first, FIRST_ROWS)]);
    let manifest_2 = manifest(
        2,
        &[
            (ADDED, 2, &corrected, CORRECTED_ROWS),
            (DELETED, 1, &first, FIRST_ROWS),
        ],
    );
    let list_1 = manifest_list(
        1,
        &format!("{base}/metadata/manifest-1.avro"),
        manifest_1.len(),
        0,
    );
    let list_2 = manifest_list(
        2,
        &format!("{base}/metadata/manifest-2.avro"),
        manifest_2.len(),
        1,
    );
    let abandoned = manifest(
        3,
        &[(
            ADDED,
            3,
            &format!("{base}/data/failed-job.parquet"),
            FIRST_ROWS,
        )],
    );
    let (old, metadata) = (now - AGE, metadata(&base, now - AGE));
    let files: [(&str, &[u8], SystemTime, &str); 14] = [
        (
            "data/failed-job.parquet",
            FIRST_ROWS,
            old,
            "written ten days ago by a job that never committed",
        ),
        (
            "metadata/failed-job.avro",
            &abandoned,
            old,
            "that job's manifest",
        ),
        (
            "metadata/crashed.metadata.json",
            &metadata[..100],
            old,
            "half of a commit",
        ),
        (
            "data/in-flight.parquet",
            FIRST_ROWS,
            now,
            "written just now; its commit may be coming",
        ),
        (
            "README.md",
            b"Ask the sales team.\n",
            old,
            "someone's notes",
        ),
        (
            "data/_temporary/part-0",
            b"",
            old,
            "hidden, so never scanned",
        ),
        (
            "data/corrected.parquet",
            CORRECTED_ROWS,
            old,
            "the current rows",
        ),
        (
            "data/first.parquet",
            FIRST_ROWS,
            old,
            "overwritten, but snapshot 1 still reads it",
        ),
        (
            "metadata/manifest-1.avro",
            &manifest_1,
            old,
            "snapshot 1's manifest",
        ),
        (
            "metadata/manifest-2.avro",
            &manifest_2,
            old,
            "snapshot 2's manifest",
        ),
        (
            "metadata/snap-1.avro",
            &list_1,
            old,
            "snapshot 1's manifest list",
        ),
        (
            "metadata/snap-2.avro",
            &list_2,
            old,
            "snapshot 2's manifest list",
        ),
        (
            "metadata/v1.metadata.json",
            &metadata,
            old,
            "the table's metadata",
        ),
        (
            "metadata/version-hint.text",
            b"1",
            old,
            "how readers find that",
        ),
    ];
    for (name, content, modified, _) in files {
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        let mut file = File::create_new(path)?;
        file.write_all(content)?;
        file.set_modified(modified)?;
    }
    Ok(files
        .map(|(name, _, _, what)| (name.to_owned(), what))
        .to_vec())
}
