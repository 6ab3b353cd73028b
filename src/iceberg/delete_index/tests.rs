//! Compares the index with the specification's rules, and builds files for other tests.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value as Json, json};

use super::*;
use crate::data::value::Value;
use crate::iceberg::snapshot::DeleteDetails;
use crate::iceberg::version::Version;

pub const UNPARTITIONED: i32 = 0;
pub const BY_KEY: i32 = 1;
pub const BY_BUCKET: i32 = 2;
pub const ONLY_VOID: i32 = 3;
pub const KEY_FIELD: i32 = 1;
pub const DROPPED_FIELD: i32 = 3;

/// Returns a table with four specs and a dropped column, after `edit` has changed its metadata.
pub fn version(edit: impl FnOnce(&mut Json)) -> Version {
    let field = |id: i32, name| json!({"id": id, "name": name, "required": false, "type": "int"});
    let spec = |id: i32, transform: &str| {
        let field =
            json!({"source-id": 1, "field-id": 1000 + id, "name": "p", "transform": transform});
        json!({"spec-id": id, "fields": [field]})
    };
    let mut json = json!({
        "format-version": 2, "table-uuid": "u", "location": "/t", "last-updated-ms": 1,
        "last-sequence-number": 9, "last-column-id": 3, "current-schema-id": 1,
        "schemas": [
            {"schema-id": 0, "type": "struct", "fields": [field(1, "k"), field(3, "dropped")]},
            {"schema-id": 1, "type": "struct", "fields": [field(1, "k"), field(2, "v")]},
        ],
        "default-spec-id": BY_KEY,
        "partition-specs": [
            {"spec-id": UNPARTITIONED, "fields": []},
            spec(BY_KEY, "identity"), spec(BY_BUCKET, "bucket[4]"), spec(ONLY_VOID, "void"),
        ],
        "properties": {},
    });
    edit(&mut json);
    let file = Location::parse("/t/metadata/v1.metadata.json").unwrap();
    Version::parse(file, json.to_string().into_bytes()).unwrap()
}

pub fn layout() -> Layout {
    Layout::new(&version(|_| {})).unwrap()
}

/// Returns a data file of ten rows, in the partition 0 of the spec [`BY_KEY`].
pub fn data(path: &str, sequence_number: i64) -> LiveFile {
    LiveFile {
        path: path.to_owned(),
        format: FileFormat::Parquet,
        content: FileContent::Data,
        spec_id: BY_KEY,
        partition: Arc::new(vec![Some(Value::Int(0))]),
        record_count: 10,
        size_bytes: 100,
        column_bytes: None,
        snapshot_id: 1,
        data_sequence_number: sequence_number,
        first_row_id: None,
        is_encrypted: false,
        is_removable: true,
        nan_counts: Box::default(),
        delete: None,
    }
}

pub fn in_partition(spec_id: i32, value: i32, file: LiveFile) -> LiveFile {
    let partition = match spec_id {
        UNPARTITIONED => Vec::new(),
        ONLY_VOID => vec![None],
        _ => vec![Some(Value::Int(value))],
    };
    LiveFile {
        spec_id,
        partition: Arc::new(partition),
        ..file
    }
}

pub fn equality(path: &str, sequence_number: i64, key: i32) -> LiveFile {
    LiveFile {
        content: FileContent::EqualityDeletes,
        delete: Some(Box::new(DeleteDetails {
            equality_ids: vec![key],
            ..Default::default()
        })),
        ..data(path, sequence_number)
    }
}

pub fn positions(path: &str, sequence_number: i64, bounds: Option<[&str; 2]>) -> LiveFile {
    LiveFile {
        content: FileContent::PositionDeletes,
        delete: Some(Box::new(DeleteDetails {
            lower_path_bound: bounds.map(|[lower, _]| lower.into()),
            upper_path_bound: bounds.map(|[_, upper]| upper.into()),
            ..Default::default()
        })),
        ..data(path, sequence_number)
    }
}

pub fn vector(path: &str, sequence_number: i64, data_file: &str) -> LiveFile {
    LiveFile {
        content: FileContent::PositionDeletes,
        format: FileFormat::Puffin,
        delete: Some(Box::new(DeleteDetails {
            referenced_data_file: Some(data_file.to_owned()),
            content_offset: Some(4),
            content_size_bytes: Some(40),
            ..Default::default()
        })),
        ..data(path, sequence_number)
    }
}

pub fn shared(files: impl IntoIterator<Item = LiveFile>) -> Vec<Arc<LiveFile>> {
    files.into_iter().map(Arc::new).collect()
}

fn applied(file: &LiveFile, deletes: Vec<LiveFile>) -> Result<Vec<String>, Error> {
    let index = DeleteIndex::from_files(shared(deletes).iter(), &layout())?;
    let deletes = index.deletes_for(file)?;
    Ok(deletes.iter().map(|delete| delete.path.clone()).collect())
}

fn applies_by_the_specification(delete: &LiveFile, file: &LiveFile) -> bool {
    let is_same_partition = delete.spec_id == file.spec_id && delete.partition == file.partition;
    if delete.content == FileContent::EqualityDeletes {
        let is_global = [UNPARTITIONED, ONLY_VOID].contains(&delete.spec_id);
        return file.data_sequence_number < delete.data_sequence_number
            && (is_global || is_same_partition);
    }
    let details = delete.delete.as_ref().unwrap();
    let path = Some(file.path.as_bytes().to_vec());
    let is_in_bounds = details.lower_path_bound.is_none()
        || (details.lower_path_bound <= path && path <= details.upper_path_bound);
    is_same_partition && is_in_bounds && file.data_sequence_number <= delete.data_sequence_number
}

#[test]
fn random_deletes_apply_as_the_specification_says() {
    let mut rng = StdRng::seed_from_u64(1);
    let path = |number: i32| format!("/t/{number:03}");
    let mut deletes = Vec::new();
    for number in 0..1500 {
        let name = format!("/d/{number}");
        let sequence_number = rng.random_range(0..6);
        let lower = rng.random_range(0..100);
        let upper = lower + rng.random_range(1..20);
        let delete = match rng.random_range(0..10) {
            0 => equality(&name, sequence_number, KEY_FIELD),
            1 => positions(&name, sequence_number, None),
            _ => positions(&name, sequence_number, Some([&path(lower), &path(upper)])),
        };
        let spec_id = rng.random_range(0..4);
        deletes.push(in_partition(spec_id, rng.random_range(0..2), delete));
    }
    let deletes = shared(deletes);
    let index = DeleteIndex::from_files(deletes.iter(), &layout()).unwrap();
    for number in 0..120 {
        let file = data(&path(number), rng.random_range(0..6));
        let file = in_partition(rng.random_range(0..4), rng.random_range(0..2), file);
        let found = index.deletes_for(&file).unwrap();
        let mut found: Vec<_> = found.iter().map(|delete| &delete.path).collect();
        let mut expected: Vec<_> = deletes
            .iter()
            .filter(|delete| applies_by_the_specification(delete, &file))
            .map(|delete| &delete.path)
            .collect();
        found.sort();
        expected.sort();
        assert_eq!(found, expected);
    }
}

#[test]
fn truncated_bounds_include_the_paths_that_they_were_cut_from() {
    let deletes = vec![
        positions("/raised", 1, Some(["/t/a", "/t/c"])),
        positions("/only-cut", 1, Some(["/t/a", "/t/b"])),
        positions("/other", 1, Some(["/t/c", "/t/d"])),
    ];
    let found = applied(&data("/t/b-1", 1), deletes).unwrap();
    assert_eq!(found, ["/raised", "/only-cut"]);
}

#[test]
fn a_vector_overrides_position_deletes_but_not_equality_deletes() {
    let file = data("/t/a", 2);
    let mut deletes = vec![
        positions("/own", 2, Some(["/t/a", "/t/a"])),
        positions("/too-old", 1, Some(["/t/a", "/t/a"])),
        positions("/wide", 2, None),
        equality("/keys", 3, KEY_FIELD),
        vector("/of-another", 3, "/t/b"),
    ];
    let found = applied(&file, deletes.clone()).unwrap();
    assert_eq!(found, ["/keys", "/own", "/wide"]);
    deletes.push(vector("/vector", 2, "/t/a"));
    assert_eq!(applied(&file, deletes).unwrap(), ["/keys", "/vector"]);
}

#[test]
fn a_file_on_whose_rows_engines_disagree_is_not_rewritable() {
    let own = positions("/d", 2, Some(["/t/a", "/t/a"]));
    for deletes in [
        vec![vector("/d", 2, "/t/a"), vector("/e", 3, "/t/a")],
        vec![vector("/d", 1, "/t/a")],
        vec![in_partition(BY_KEY, 1, vector("/d", 2, "/t/a"))],
        vec![in_partition(BY_BUCKET, 0, own)],
    ] {
        let error = applied(&data("/t/a", 2), deletes).unwrap_err();
        assert!(matches!(error.kind, ErrorKind::NotRewritable(_)), "{error}");
        assert_eq!(error.file().unwrap().path(), "/t/a");
    }
}
