//! Writes the demo's table.
//!
//! Iceberg's metadata contains absolute paths, so it is generated here. Only the data files are
//! embedded in the binary.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::avro::{ManifestEntry, manifest, manifest_list, table_schema};
use crate::iceberg::manifest::status::{ADDED, DELETED};

/// A Parquet file with three orders. Its field ids match [`table_schema`].
const FIRST_ROWS: &[u8] = include_bytes!("first.parquet");
/// The same orders after a correction.
const CORRECTED_ROWS: &[u8] = include_bytes!("corrected.parquet");
/// The age of every file, except for the one that is still being written.
const AGE: Duration = Duration::from_hours(10 * 24);
/// The length at which a crash has cut off a metadata file.
const TRUNCATED_METADATA_BYTES: usize = 100;

/// A file in the table's directory.
pub struct DemoFile {
    /// The path relative to the table's directory.
    pub name: &'static str,
    /// The explanation that the demo prints.
    pub description: &'static str,
    content: Vec<u8>,
    age: Duration,
}

impl DemoFile {
    fn new(name: &'static str, content: &[u8], description: &'static str) -> Self {
        Self {
            name,
            description,
            content: content.to_vec(),
            age: AGE,
        }
    }
}

/// Returns the metadata of a table in which snapshot 2 has overwritten snapshot 1.
fn metadata(root: &str, written: SystemTime) -> Vec<u8> {
    let time = chrono::DateTime::<chrono::Utc>::from(written).timestamp_millis();
    let snapshot = |id: i64, operation: &str| {
        json!({
            "snapshot-id": id,
            "sequence-number": id,
            "timestamp-ms": time + id,
            "schema-id": 0,
            "summary": {"operation": operation},
            "manifest-list": format!("{root}/metadata/snap-{id}.avro"),
        })
    };
    let mut overwrite = snapshot(2, "overwrite");
    overwrite["parent-snapshot-id"] = 1.into();
    let metadata = json!({
        "format-version": 2,
        "table-uuid": uuid::Uuid::new_v4().to_string(),
        "location": root,
        "last-sequence-number": 2,
        "last-updated-ms": time + 2,
        "last-column-id": 2,
        "last-partition-id": 999,
        "current-schema-id": 0,
        "schemas": [table_schema()],
        "default-spec-id": 0,
        "partition-specs": [{"spec-id": 0, "fields": []}],
        "default-sort-order-id": 0,
        "sort-orders": [{"order-id": 0, "fields": []}],
        "current-snapshot-id": 2,
        "refs": {"main": {"snapshot-id": 2, "type": "branch"}},
        "snapshots": [snapshot(1, "append"), overwrite],
    });
    metadata.to_string().into_bytes()
}

/// Returns the files that the table does not reference, followed by those that it does.
fn files(root: &str, now: SystemTime) -> Vec<DemoFile> {
    let entry = |status, sequence_number, name: &str, content: &[u8]| ManifestEntry {
        status,
        sequence_number,
        path: format!("{root}/data/{name}"),
        size_bytes: content.len(),
    };
    let manifest_1 = manifest(1, &[entry(ADDED, 1, "first.parquet", FIRST_ROWS)]);
    let manifest_2 = manifest(
        2,
        &[
            entry(ADDED, 2, "corrected.parquet", CORRECTED_ROWS),
            entry(DELETED, 1, "first.parquet", FIRST_ROWS),
        ],
    );
    let uncommitted_manifest = manifest(3, &[entry(ADDED, 3, "failed-job.parquet", FIRST_ROWS)]);
    let manifest_path = |id: i64| format!("{root}/metadata/manifest-{id}.avro");
    let list_1 = manifest_list(1, &manifest_path(1), manifest_1.len(), 0);
    let list_2 = manifest_list(2, &manifest_path(2), manifest_2.len(), 1);
    let metadata = metadata(root, now - AGE);
    vec![
        DemoFile::new(
            "data/failed-job.parquet",
            FIRST_ROWS,
            "written ten days ago by a job that never committed",
        ),
        DemoFile::new(
            "metadata/failed-job.avro",
            &uncommitted_manifest,
            "that job's manifest",
        ),
        DemoFile::new(
            "metadata/crashed.metadata.json",
            &metadata[..TRUNCATED_METADATA_BYTES],
            "a metadata file that was only partly written",
        ),
        DemoFile {
            age: Duration::ZERO,
            ..DemoFile::new(
                "data/in-flight.parquet",
                FIRST_ROWS,
                "written just now by a job that may still commit",
            )
        },
        DemoFile::new("README.md", b"Ask the sales team.\n", "someone's notes"),
        DemoFile::new(
            "data/_temporary/part-0",
            b"",
            "in a hidden directory, which is never scanned",
        ),
        DemoFile::new("data/corrected.parquet", CORRECTED_ROWS, "the current rows"),
        DemoFile::new(
            "data/first.parquet",
            FIRST_ROWS,
            "overwritten, but snapshot 1 still references it",
        ),
        DemoFile::new(
            "metadata/manifest-1.avro",
            &manifest_1,
            "snapshot 1's manifest",
        ),
        DemoFile::new(
            "metadata/manifest-2.avro",
            &manifest_2,
            "snapshot 2's manifest",
        ),
        DemoFile::new(
            "metadata/snap-1.avro",
            &list_1,
            "snapshot 1's manifest list",
        ),
        DemoFile::new(
            "metadata/snap-2.avro",
            &list_2,
            "snapshot 2's manifest list",
        ),
        DemoFile::new(
            "metadata/v1.metadata.json",
            &metadata,
            "the table's metadata",
        ),
        DemoFile::new(
            "metadata/version-hint.text",
            b"1",
            "points to the current metadata file",
        ),
    ]
}

/// Writes the table and some unreferenced files to `root`, and returns all of the files.
pub fn write(root: &Path) -> io::Result<Vec<DemoFile>> {
    let now = SystemTime::now();
    let files = files(&root.to_string_lossy(), now);
    for demo_file in &files {
        let path = root.join(demo_file.name);
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        let mut file = File::create_new(path)?;
        file.write_all(&demo_file.content)?;
        file.set_modified(now - demo_file.age)?;
    }
    Ok(files)
}
