//! Compares the snapshots that we read and write with what `apache-avro` finds in them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use apache_avro::Decimal;
use apache_avro::types::Value as Avro;
use serde_json::{Value as Json, json};
use uuid::Uuid;

use super::test_table::{TestTable, data_entry, field, read_avro, read_json};
use super::{FileKey, FileReplacement, NewDataFile, SnapshotFiles, SnapshotWriter};
use crate::common::location::Location;
use crate::common::progress::Progress;
use crate::common::{Error, ErrorKind};
use crate::data::value::{Partition, Value};
use crate::data::write::{FieldMetrics, WrittenFile};
use crate::iceberg::change::{Change, NewSnapshot, requirements_hold};
use crate::iceberg::new_snapshot::adds_stale_snapshot;
use crate::storage::Stores;

async fn read(
    table: &mut TestTable,
    earlier: Option<&SnapshotFiles>,
) -> Result<SnapshotFiles, Error> {
    let (loaded, layout) = table.save();
    let head = loaded.metadata.current_snapshot_id().unwrap();
    let stores = Stores::new(Default::default());
    SnapshotFiles::read(
        &loaded,
        head,
        &layout,
        earlier,
        &stores,
        &Progress::default(),
    )
    .await
}

fn key(name: &str) -> FileKey {
    FileKey {
        path: format!("/data/{name}"),
        content_offset: None,
    }
}

fn new_file(name: &str, rows: u64, partition: Partition) -> NewDataFile {
    let metrics = FieldMetrics {
        value_count: Some(7),
        upper_bound: Some(Value::Int(258)),
        ..Default::default()
    };
    let file = WrittenFile {
        location: Location::parse(&format!("/data/{name}")).unwrap(),
        partition,
        size_bytes: 77,
        record_count: rows,
        split_offsets: vec![4],
        metrics: BTreeMap::from([(1, metrics)]),
    };
    NewDataFile::new(file, 0, 0)
}

fn writer(table: &TestTable) -> SnapshotWriter {
    SnapshotWriter::new(table.metadata_directory(), Uuid::from_u128(7))
}

async fn replace(
    table: &mut TestTable,
    writer: &mut SnapshotWriter,
    removed: &[FileKey],
    added: &[&NewDataFile],
) -> Result<NewSnapshot, Error> {
    let parent = read(table, None).await?;
    let (loaded, layout) = table.save();
    let replacement = FileReplacement {
        removed: &HashSet::from_iter(removed.iter().cloned()),
        added,
        data_sequence_number: parent.sequence_number.min(2),
    };
    let stores = Stores::new(Default::default());
    writer
        .replace_files(&loaded, &layout, "main", &parent, replacement, &stores)
        .await
}

async fn commit(table: &mut TestTable, removed: &[FileKey], added: &[&NewDataFile]) {
    let mut writer = writer(table);
    let snapshot = replace(table, &mut writer, removed, added).await.unwrap();
    table.commit(snapshot);
}

/// Returns a table with the files a, b and c in one manifest, and d in another.
fn four_files(format_version: i32) -> TestTable {
    let mut table = TestTable::new(format_version);
    let mut deleted = data_entry("gone", Some(9));
    deleted["status"] = 2.into();
    let [a, b, c] = [("a", Some(1)), ("b", None), ("c", Some(-5))];
    let [a, b, c] = [a, b, c].map(|(name, key)| data_entry(name, key));
    table.append(&[a, deleted, b, c]);
    table.append(&[data_entry("d", Some(2))]);
    table
}

#[tokio::test]
async fn a_replacement_changes_nothing_about_the_other_files() {
    for (version, codec) in [(1, "snappy"), (2, "zstd"), (3, "gzip"), (3, "uncompressed")] {
        let mut table = four_files(version);
        table.json["properties"]["write.manifest.compression-codec"] = codec.into();
        let mut expected = table.live_entries();
        let output = new_file("new", 9, vec![Some(Value::Int(1))]);
        commit(&mut table, &[key("a")], &[&output]).await;

        let mut found = table.live_entries();
        let added = found.remove("/data/new").unwrap();
        expected.remove("/data/a");
        assert_eq!(found, expected);
        assert_eq!(
            added["upper_bounds"],
            json!([{"key": 1, "value": [2, 1, 0, 0]}])
        );
        let numbers = json!([added["sequence_number"], added["file_sequence_number"]]);
        assert_eq!(
            numbers,
            if version == 1 {
                json!([0, 0])
            } else {
                json!([2, 3])
            }
        );

        let snapshot = table.last_snapshot();
        let copy = &table.manifests()[1];
        let entries = read_json(&copy["manifest_path"]);
        let statuses: Vec<&Json> = entries.iter().map(|entry| &entry["status"]).collect();
        assert_eq!(statuses, [2, 0, 0]);
        assert_eq!(entries[0]["snapshot_id"], snapshot["snapshot-id"]);
        let summary = json!([{
            "contains_null": true, "contains_nan": false,
            "lower_bound": (-5_i32).to_le_bytes(), "upper_bound": [1, 0, 0, 0],
        }]);
        assert_eq!(copy["partitions"], summary);
        assert_eq!(copy["existing_rows_count"], 20);
        for (name, value) in [
            ("total-records", "39"),
            ("total-files-size", "377"),
            ("deleted-records", "10"),
            ("changed-partition-count", "1"),
            ("manifests-kept", "1"),
        ] {
            assert_eq!(snapshot["summary"][name], value, "{name}");
        }
        if version == 3 {
            assert_eq!(added["first_row_id"], 50);
            assert_eq!(table.json["next-row-id"], 50 + 9 + 20);
        }
    }
}

#[tokio::test]
async fn an_entry_keeps_two_different_sequence_numbers_and_empty_manifests_are_dropped() {
    let mut table = four_files(2);
    let [x, y] = ["x", "y"].map(|name| new_file(name, 5, vec![None]));
    commit(&mut table, &[key("d")], &[&x, &y]).await;
    assert_eq!(table.manifests().len(), 3);
    commit(&mut table, &[key("x")], &[]).await;
    assert_eq!(table.manifests().len(), 2);
    let kept = &table.live_entries()["/data/y"];
    assert_eq!(kept["sequence_number"], 2);
    assert_eq!(kept["file_sequence_number"], 3);
}

#[tokio::test]
async fn the_first_commit_after_an_upgrade_assigns_row_ids_to_old_manifests() {
    let mut table = four_files(1);
    table.json["format-version"] = 3.into();
    let before = read(&mut table, None).await.unwrap();
    assert!(before.files().all(|file| file.first_row_id.is_none()));
    commit(&mut table, &[key("b")], &[]).await;
    let after = read(&mut table, Some(&before)).await.unwrap();
    let found: Vec<_> = after.files().map(|file| file.first_row_id).collect();
    assert_eq!(found, [Some(0), Some(10), Some(20)]);
    assert!(after.files().all(|file| file.data_sequence_number == 0));
    assert_eq!(table.json["next-row-id"], 30);
}

#[tokio::test]
async fn a_snapshot_without_a_manifest_list_gets_a_child_with_one() {
    let mut table = TestTable::new(1);
    for name in ["a", "b"] {
        let mut entry = data_entry(name, Some(1));
        entry["snapshot_id"] = 55.into();
        table.append(&[entry]);
    }
    let paths: Vec<&Json> = table
        .list
        .iter()
        .map(|file| &file["manifest_path"])
        .collect();
    table.json["snapshots"][1] = json!({"snapshot-id": 102, "manifests": paths});
    commit(&mut table, &[key("a")], &[]).await;
    assert_eq!(Vec::from_iter(table.live_entries().keys()), ["/data/b"]);
    assert_eq!(table.manifests()[1]["added_snapshot_id"], 55);
    assert_eq!(table.manifests()[1]["added_files_count"], 1);
}

#[tokio::test]
async fn one_deletion_vector_of_a_shared_file_is_removed() {
    let mut table = four_files(3);
    let vector = |offset: i64| {
        json!({"status": 1, "data_file": {
            "content": 1, "file_path": "/data/dv", "file_format": "puffin", "partition": {"k": 1},
            "record_count": 2, "file_size_in_bytes": 999, "referenced_data_file": "/data/a",
            "content_offset": offset, "content_size_in_bytes": 40,
        }})
    };
    table.append(&[vector(4), vector(44)]);
    let mut expected = table.live_entries();
    let mut removed = key("dv");
    removed.content_offset = Some(44);
    commit(&mut table, &[removed], &[]).await;
    expected.remove("/data/dv@44").unwrap();
    assert_eq!(table.live_entries(), expected);
    let summary = &table.last_snapshot()["summary"];
    assert_eq!(summary["removed-dvs"], "1");
    assert_eq!(summary["total-files-size"], "440");
}

#[tokio::test]
async fn a_later_attempt_reuses_manifests_and_takes_fresh_numbers() {
    let mut table = four_files(3);
    let mut writer = writer(&table);
    let output = new_file("new", 9, vec![None]);
    let first = replace(&mut table, &mut writer, &[key("a")], &[&output])
        .await
        .unwrap();
    table.append(&[data_entry("e", None)]);
    let second = replace(&mut table, &mut writer, &[key("a")], &[&output])
        .await
        .unwrap();
    assert_eq!(writer.all_files().len(), 4);
    let superseded = writer.superseded_files();
    assert_eq!(superseded.len(), 1);
    assert_eq!(superseded[0].to_string(), first.manifest_list);
    assert_eq!(second.sequence_number, Some(4));
    assert_eq!(second.first_row_id, Some(60));

    let third = replace(&mut table, &mut writer, &[key("b")], &[])
        .await
        .unwrap();
    assert_eq!(writer.superseded_files().len(), 4);
    table.commit(third);
    let live = table.live_entries();
    assert_eq!(
        Vec::from_iter(live.keys()),
        ["/data/a", "/data/c", "/data/d", "/data/e"]
    );
}

#[tokio::test]
async fn a_replacement_that_could_lose_or_double_anything_is_refused() {
    let mut table = four_files(2);
    table.append(&[data_entry("d", Some(2))]);
    table.extra_fields.push(field(777, "novel", json!("int")));
    table.append(&[data_entry("e", Some(2))]);
    for file in read(&mut table, None).await.unwrap().files() {
        assert_eq!(file.is_removable, file.path != "/data/e");
    }
    let large = new_file("large", 11, vec![None]);
    let live = new_file("b", 1, vec![None]);
    for (removed, added, expected) in [
        ("gone", vec![], "not a live file"),
        ("d", vec![], "more than once"),
        ("e", vec![], "the field novel"),
        ("a", vec![&large], "11 rows"),
        ("a", vec![&live], "twice"),
    ] {
        let mut writer = writer(&table);
        let result = replace(&mut table, &mut writer, &[key(removed)], &added).await;
        let message = result.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[tokio::test]
async fn a_writer_recognises_its_own_snapshot() {
    let mut table = four_files(2);
    let mut writer = writer(&table);
    let written = replace(&mut table, &mut writer, &[key("a")], &[]).await;
    assert!(writer.check_not_landed(&table.save().0).is_ok());
    table.commit(written.unwrap());
    let error = writer.check_not_landed(&table.save().0).unwrap_err();
    assert_eq!(error.kind, ErrorKind::CommitStateUnknown);
}

#[tokio::test]
async fn a_truncated_manifest_and_an_existing_entry_without_a_number_are_errors() {
    let mut table = four_files(2);
    table.list[0]["manifest_length"] = 1_000_000.into();
    table.append(&[data_entry("e", None)]);
    let error = read(&mut table, None).await.err().unwrap();
    assert_eq!(error.file().unwrap().name(), "m1.avro");

    let mut table = TestTable::new(2);
    let mut entry = data_entry("a", None);
    entry["status"] = 0.into();
    table.append(&[entry]);
    let error = read(&mut table, None).await.err().unwrap();
    assert_eq!(error.kind, ErrorKind::ReadFailed);
}

#[tokio::test]
async fn unchanged_manifests_are_shared_unless_a_type_was_promoted() {
    let mut table = four_files(2);
    let first = read(&mut table, None).await.unwrap();
    table.append(&[data_entry("e", None)]);
    let second = read(&mut table, Some(&first)).await.unwrap();
    assert!(
        first
            .files()
            .zip(second.files())
            .all(|(old, new)| Arc::ptr_eq(old, new))
    );
    table.json["schemas"][0]["fields"][0]["type"] = "long".into();
    let third = read(&mut table, Some(&second)).await.unwrap();
    let file = third.files().next().unwrap();
    assert!(matches!(file.partition[..], [Some(Value::Long(1))]));
    assert_eq!(file.column_bytes, Some(42));
}

fn child<'a>(record: &'a Avro, name: &str) -> &'a Avro {
    let Avro::Record(fields) = record else {
        panic!("{record:?} is not a record");
    };
    match &fields.iter().find(|(found, _)| found == name).unwrap().1 {
        Avro::Union(_, value) => value,
        value => value,
    }
}

#[tokio::test]
async fn every_partition_type_is_written_as_avro_defines_it() {
    let id = Uuid::from_u128(0xfedc << 112);
    for (column_type, value, expected) in [
        ("boolean", Value::Boolean(true), Avro::Boolean(true)),
        ("long", Value::Long(i64::MIN), Avro::Long(i64::MIN)),
        ("float", Value::Float(-1.5), Avro::Float(-1.5)),
        ("double", Value::Double(f64::NAN), Avro::Double(f64::NAN)),
        ("date", Value::Int(-1), Avro::Date(-1)),
        ("time", Value::Long(5), Avro::TimeMicros(5)),
        ("timestamptz", Value::Long(-5), Avro::TimestampMicros(-5)),
        ("timestamp_ns", Value::Long(5), Avro::TimestampNanos(5)),
        (
            "string",
            Value::String("é".into()),
            Avro::String("é".into()),
        ),
        ("binary", Value::Bytes(Vec::new()), Avro::Bytes(Vec::new())),
        (
            "fixed[2]",
            Value::Bytes(vec![1, 2]),
            Avro::Fixed(2, vec![1, 2]),
        ),
        ("uuid", Value::Bytes(id.as_bytes().to_vec()), Avro::Uuid(id)),
        (
            "decimal(5,2)",
            Value::Decimal(-2),
            Avro::Decimal(Decimal::new([255_u8, 255, 254]).unwrap()),
        ),
    ] {
        let mut table = TestTable::new(3);
        table.append(&[data_entry("a", None)]);
        table.json["schemas"][0]["fields"][0]["type"] = column_type.into();
        table.json["partition-specs"][0]["fields"][0]["name"] = "1 k.é".into();
        let partition = vec![Some(value)];
        let stored = serde_json::to_string(&new_file("new", 1, partition.clone())).unwrap();
        commit(
            &mut table,
            &[key("a")],
            &[&serde_json::from_str(&stored).unwrap()],
        )
        .await;

        let manifest = &table.manifests()[0];
        let entries = read_avro(&manifest["manifest_path"]);
        let tuple = child(child(&entries[0], "data_file"), "partition");
        assert_eq!(
            format!("{:?}", child(tuple, "_1_x20k_x2E_xE9")),
            format!("{expected:?}")
        );
        let is_nan = column_type == "double";
        assert_eq!(manifest["partitions"][0]["contains_nan"], is_nan);
        assert_eq!(manifest["partitions"][0]["lower_bound"].is_null(), is_nan);
        let files = read(&mut table, None).await.unwrap();
        assert_eq!(*files.files().next().unwrap().partition, partition);
    }
}

#[tokio::test]
async fn a_range_of_uuids_is_not_summarised() {
    let mut table = TestTable::new(2);
    table.append(&[data_entry("a", None)]);
    table.json["schemas"][0]["fields"][0]["type"] = "uuid".into();
    let low = new_file("low", 1, vec![Some(Value::Bytes(vec![0x10; 16]))]);
    let high = new_file("high", 1, vec![Some(Value::Bytes(vec![0x90; 16]))]);
    commit(&mut table, &[key("a")], &[&low, &high]).await;
    let manifests = table.manifests();
    assert!(manifests[0]["partitions"].is_null());
    assert_eq!(manifests[1]["partitions"][0]["contains_null"], true);
}

#[test]
fn a_new_file_has_a_stable_stored_form() {
    let stored = json!({
        "path": "/data/x", "specId": 0, "recordCount": 3, "sizeBytes": 77,
        "partition": [null, "AQAAAA=="], "sortOrderId": 0, "splitOffsets": "AggA",
        "metrics": ["AA==", "AgIOAA==", "AA==", "AA==", "AA==", "AgIIAgEAAAA="],
    });
    let file = new_file("x", 3, vec![None, Some(Value::Int(1))]);
    assert_eq!(serde_json::to_value(&file).unwrap(), stored);
}

#[tokio::test]
async fn a_commit_to_a_branch_keeps_its_retention_and_leaves_main_alone() {
    let mut table = four_files(3);
    let future_ms = 1_i64 << 50;
    table.json["last-updated-ms"] = future_ms.into();
    table.json["refs"] = json!({
        "audit": {"snapshot-id": 102, "type": "branch", "min-snapshots-to-keep": 7},
    });
    let mut writer = writer(&table);
    let mut snapshot = replace(&mut table, &mut writer, &[key("a")], &[])
        .await
        .unwrap();
    snapshot.branch = "audit".to_owned();
    assert!(snapshot.timestamp_ms > future_ms);
    let change = Change {
        added: Some(snapshot.clone()),
        ..Change::default()
    };
    let before = table.json.clone();
    let base = table.save().0.metadata;
    let request = change.rest_request(&base, "marker");
    let requirements = request["requirements"].as_array().unwrap();
    let refs: Vec<&str> = requirements
        .iter()
        .filter_map(|item| item["ref"].as_str())
        .collect();
    assert_eq!(refs, ["audit"]);
    assert_eq!(request["updates"][1]["min-snapshots-to-keep"], 7);
    assert!(!adds_stale_snapshot(&request, &base));

    table.commit(snapshot);
    assert_eq!(&request["updates"][0]["snapshot"], table.last_snapshot());
    assert_eq!(table.json["refs"]["audit"]["min-snapshots-to-keep"], 7);
    assert_eq!(table.json["current-snapshot-id"], 102);
    assert!(table.json["snapshot-log"].is_null());
    assert!(!requirements_hold(&request, &table.save().0.metadata));

    // A commit to another branch leaves the requirements intact, but takes the sequence number.
    table.json = before;
    table.append(&[data_entry("e", None)]);
    let (later, _) = table.save();
    assert!(requirements_hold(&request, &later.metadata));
    assert!(adds_stale_snapshot(&request, &later.metadata));
    let text = table.json.to_string();
    assert!(
        change
            .apply(&later.metadata_and_location(), text.as_bytes())
            .is_err()
    );
}
